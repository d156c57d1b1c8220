{{- if .Values.agent.enabled }}
{{- $a := .Values.agent }}
{{- $images := dict "linux" (include "usher.image" .) }}
{{- if $a.windows.enabled }}
{{- $own := $a.windows.image }}
{{- $_ := set $images "windows" ($own.repository | empty | ternary $images.linux (printf "%s:%s" $own.repository (include "usher.tag" (list . $own.tag)))) }}
{{- end }}
{{- $settings := dict
  "NODE_NAME" (dict "fieldPath" "spec.nodeName")
  "STANDALONE" $a.standalone
  "CALLS_PER_SECOND" (int $a.callsPerSecond)
  "CALLS_BURST" (int $a.callsBurst)
  "LOG_LEVEL" $a.logLevel }}

{{- range $os, $image := $images }}
{{- $isLinux := eq $os "linux" }}
{{- $own := dict "usher.dev/os" $os }}
---
apiVersion: apps/v1
kind: DaemonSet
{{ include "usher.metadata" (dict "root" $ "component" "agent" "name" (print (include "usher.agent" $) ($isLinux | ternary "" "-windows"))) }}
spec:
  # No surge: two agents on a node would each miss the pings that the other gets.
  updateStrategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: {{ toJson $a.maxUnavailable }}
  selector:
    matchLabels: {{- merge (include "usher.selector" (list $ "agent") | fromYaml) $own | toYaml | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "usher.labels" (list $ "agent") | fromYaml) $own $a.labels | toYaml | nindent 8 }}
      {{- with $a.annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      os:
        name: {{ $os }}
      serviceAccountName: {{ include "usher.agent" $ }}
      enableServiceLinks: false
      nodeSelector: {{- merge (dict "kubernetes.io/os" $os) $a.nodeSelector | toYaml | nindent 8 }}
      {{- range $key := list "affinity" "tolerations" }}
      {{- with get $a $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with include "usher.agentPriorityClass" $ | default $a.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if $isLinux }}
      securityContext: {{- toYaml $a.podSecurityContext | nindent 8 }}
      {{- else }}
      securityContext:
        runAsNonRoot: true
        windowsOptions:
          runAsUserName: ContainerUser
      {{- end }}
      {{- include "usher.pullSecrets" $ | nindent 6 }}
      containers:
        - name: agent
          image: {{ quote $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [agent]
          env: {{- include "usher.env" (list $settings $a.env) | nindent 12 }}
          ports:
            {{- range $name, $port := dict "grpc" 9357 "http" 9358 }}
            - name: {{ $name }}
              containerPort: {{ $port }}
              {{- if $a.hostPort.enabled }}
              hostPort: {{ int (get $a.hostPort $name) }}
              {{- end }}
            {{- end }}
            - name: metrics
              containerPort: 8080
          {{- include "usher.startupProbe" $ | nindent 10 }}
          livenessProbe:
            httpGet: { path: /live, port: metrics }
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /ready, port: metrics }
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 10
          resources: {{- toYaml $a.resources | nindent 12 }}
          {{- if $isLinux }}
          securityContext: {{- include "usher.containerSecurity" $ | nindent 12 }}
          {{- end }}
{{- end }}
{{- end }}
