{{- if and .Values.allocator.install (include "usher.hasIssuer" .) }}
{{- $a := .Values.allocator }}
{{- $issuer := $a.tls.issuer | default dict }}
{{- $name := include "usher.issuer" . }}
apiVersion: apps/v1
kind: Deployment
{{ include "usher.metadata" (dict "root" . "component" "issuer" "name" $name) }}
spec:
  replicas: 1
  # No call waits for this Pod, and an old one would undo the names that a new one adds.
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector:
    matchLabels: {{- include "usher.selector" (list . "issuer") | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "usher.labels" (list . "issuer") | fromYaml) ($issuer.labels | default dict) | toYaml | nindent 8 }}
      {{- with $issuer.annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext: {{- toYaml $a.podSecurityContext | nindent 8 }}
      {{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $a $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      affinity: {{- pick (include "usher.placement" . | fromJson).affinity "nodeAffinity" | toYaml | nindent 8 }}
      {{- include "usher.pullSecrets" . | nindent 6 }}
      containers:
        - name: issuer
          image: {{ include "usher.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [issuer]
          env: {{- include "usher.env" (list (include "usher.issuerSettings" . | fromJson) $issuer.env) | nindent 12 }}
          ports:
            - { name: metrics, containerPort: 8080 }
          {{- include "usher.startupProbe" . | nindent 10 }}
          livenessProbe:
            httpGet: { path: /live, port: metrics }
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /ready, port: metrics }
            periodSeconds: 3
            timeoutSeconds: 3
          {{- $defaults := dict "requests" (dict "cpu" "10m" "memory" "96Mi") "limits" (dict "memory" "256Mi") }}
          resources: {{- include "usher.resources" (list (dig "resources" $defaults $issuer) $defaults) | nindent 12 }}
          securityContext: {{- include "usher.containerSecurity" . | nindent 12 }}
{{- end }}
