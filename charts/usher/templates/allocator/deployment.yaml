{{- if .Values.allocator.install }}
{{- $a := .Values.allocator }}
{{- $name := include "usher.allocator" . }}
{{- $selector := include "usher.selector" (list . "allocator") | fromYaml }}
{{- $tls := include "usher.tls" . | fromJson }}
{{- $rollout := include "usher.rollout" . | fromJson }}
{{- $http := $a.service.http.enabled | ternary (int $a.service.http.targetPort) -1 }}
{{- $grpc := $a.service.grpc.enabled | ternary (int $a.service.grpc.targetPort) -1 }}
{{- $settings := dict
  "GRPC_PORT" $grpc
  "HTTP_PORT" $http
  "METRICS_PORT" (int $a.serviceMetrics.http.targetPort)
  "HTTP_UNALLOCATED_STATUS_CODE" (int $a.service.http.unallocatedStatusCode)
  "DISABLE_TLS" $a.disableTLS
  "DISABLE_MTLS" $a.disableMTLS
  "DISABLE_MULTI_CLUSTER" (not $a.multiCluster.enabled)
  "REMOTE_ALLOCATION_TIMEOUT" $a.remoteAllocationTimeout
  "TOTAL_REMOTE_ALLOCATION_TIMEOUT" $a.totalRemoteAllocationTimeout
  "API_SERVER_QPS" (int $a.apiServerQPS)
  "API_SERVER_QPS_BURST" (int $a.apiServerQPSBurst)
  "LOG_LEVEL" $a.logLevel
  "POD_NAME" (dict "fieldPath" "metadata.name")
  "POD_NAMESPACE" (dict "fieldPath" "metadata.namespace") }}
{{- $_ := merge $settings $rollout.settings }}
{{- $controlPlane := include "usher.controlPlane" . | fromJson }}
{{- range $port := $controlPlane.ports }}
{{- $_ := set $settings .setting (int .targetPort) }}
{{- range $a.env }}
{{- if eq .name $port.setting }}
{{- fail (printf "allocator.env: %s would move a port away from its Service. Set %s." .name $port.value) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $a.env }}
{{- /* The Service and the probes would go on using the chart's ports. */}}
{{- if and (has .name (list "GRPC_PORT" "HTTP_PORT" "METRICS_PORT")) (ne (toString .value) (toString (get $settings .name))) }}
{{- fail (printf "allocator.env: %s would move a port away from its Service. Set targetPort under allocator.service or allocator.serviceMetrics." .name) }}
{{- end }}
{{- end }}
{{- with include "usher.fleetAutoscaler" . | fromJson }}
{{- $_ := set $settings "DEMAND_ADDRESSES" (printf "%s.%s.svc.%s" .replicasService $.Release.Namespace $.Values.clusterDomain) }}
{{- end }}
{{- if include "usher.hasApiService" . }}
{{- $_ := set $settings "APISERVICE_MAX_WAITING" (include "usher.mostWaiting" .) }}
{{- end }}
{{- with $a.clusterName }}{{ $_ := set $settings "CLUSTER_NAME" . }}{{ end }}
{{- with $a.clusterRegion }}{{ $_ := set $settings "CLUSTER_REGION" . }}{{ end }}
{{- with $a.clusterPriority }}{{ $_ := set $settings "CLUSTER_PRIORITY" (int .) }}{{ end }}
{{- with $a.namespaces }}{{ $_ := set $settings "NAMESPACES" (join "," .) }}{{ end }}
{{- if eq (toString $a.unknownFields) "ignore" }}{{ $_ := set $settings "REST_UNKNOWN_FIELDS" "ignore" }}{{ end }}
{{- if $a.logListValues }}{{ $_ := set $settings "LOG_LIST_VALUES" true }}{{ end }}
{{- if $a.drain }}{{ $_ := set $settings "DRAIN" true }}{{ end }}
{{- with include "usher.clusterSet" . | fromJson }}
{{- $_ := set (set $settings "CLUSTER_SET" (join "," .addresses)) "CLUSTER_SET_PEER_NAME" .peerName }}
{{- with .peerPort }}{{ $_ := set $settings "CLUSTER_SET_PEER_PORT" (int .) }}{{ end }}
{{- with dig "clusterSet" "removed" list $a }}{{ $_ := set $settings "CLUSTER_SET_REMOVED" (join "," .) }}{{ end }}
{{- /* While the chart's CA is being replaced, its file holds both, and other clusters' peers may be from either. */}}
{{- $chartCa := (include "usher.peer" $ | fromJson).issuedBy | empty | ternary list (list "usher-chart-ca.crt") }}
{{- with concat $chartCa (dig "clusterSet" "peerCAs" list $a | default list) }}
{{- $_ := set $settings "CLUSTER_SET_PEER_CAS" (join "," .) }}
{{- end }}
{{- end }}

{{- /* Each volume is mounted at /home/allocator/<its name>. */}}
{{- $volumes := list }}
{{- if ne $tls.server "none" }}
{{- $volumes = append $volumes (dict "name" "tls" "secret" (dict "secretName" $tls.serverSecret)) }}
{{- end }}
{{- with $tls.clientCAs }}
{{- $volumes = append $volumes (dict "name" "client-ca" "projected" (dict "sources" .)) }}
{{- end }}
{{- with (include "usher.peer" . | fromJson).volume }}
{{- $volumes = append $volumes (set . "name" "peer") }}
{{- end }}
{{- with $controlPlane }}
{{- $volumes = append $volumes (dict "name" "control-plane-tls" "secret" (dict "secretName" .secret)) }}
{{- $_ := set $settings "CONTROL_PLANE_TLS_DIR" "/home/allocator/control-plane-tls" }}
{{- end }}
{{- if include "usher.hasClientPolicy" . }}
{{- $volumes = append $volumes (dict "name" "client-policy" "configMap" (dict "name" (printf "%s-client-policy" $name))) }}
{{- $_ := set $settings "CLIENT_POLICY_FILE" "/home/allocator/client-policy/policy.json" }}
{{- end }}

{{- $annotations := $a.annotations | default dict | deepCopy }}
{{- if hasKey (include "usher.clients" . | fromJson).further "operator" }}
{{- $_ := set $annotations "usher.dev/operator-secret" (printf "%s-client-operator" $name) }}
{{- end }}
{{- if dig "scrapeAnnotations" true .Values.monitoring }}
{{- $_ := merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString $settings.METRICS_PORT) "prometheus.io/path" "/metrics") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "usher.metadata" (dict "root" . "name" $name "annotations" (and .Values.remove (dict "usher.dev/removed" (join "," .Values.remove)))) }}
spec:
  {{- with include "usher.replicas" . }}
  replicas: {{ . }}
  {{- end }}
  strategy: {{- toYaml $rollout.strategy | nindent 4 }}
  minReadySeconds: {{ int $rollout.minReadySeconds }}
  progressDeadlineSeconds: {{ add 600 $rollout.minReadySeconds }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "usher.labels" (list . "allocator") | fromYaml) ($a.labels | default dict) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "usher.serviceAccountName" . | quote }}
      # A Service named "grpc" or "metrics" would otherwise inject a GRPC_PORT or METRICS_PORT.
      enableServiceLinks: false
      {{- if $a.hostNetwork }}
      {{- if or $a.disableTLS $a.disableMTLS }}
      {{- fail "allocator.hostNetwork needs mTLS. No mesh or NetworkPolicy guards a node's own ports, so anyone who reaches the node could call." }}
      {{- end }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      # The drain, then SHUTDOWN_TIMEOUT.
      terminationGracePeriodSeconds: {{ int $rollout.graceSeconds }}
      securityContext: {{- toYaml $a.podSecurityContext | nindent 8 }}
      {{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $a $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- include "usher.placement" . | fromJson | toYaml | nindent 6 }}
      {{- include "usher.pullSecrets" . | nindent 6 }}
      containers:
        - name: allocator
          image: {{ include "usher.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env: {{- include "usher.env" (list $settings $a.env) | nindent 12 }}
          ports:
            {{- if gt $grpc 0 }}
            - { name: grpc, containerPort: {{ $grpc }} }
            {{- end }}
            {{- if and (gt $http 0) (ne $http $grpc) }}
            - { name: rest, containerPort: {{ $http }} }
            {{- end }}
            {{- with $settings.CLUSTER_SET_PEER_PORT }}
            - { name: peers, containerPort: {{ . }} }
            {{- end }}
            {{- range $controlPlane.ports }}
            - { name: {{ .name }}, containerPort: {{ int .targetPort }} }
            {{- end }}
            - { name: metrics, containerPort: {{ $settings.METRICS_PORT }} }
          {{- include "usher.startupProbe" . | nindent 10 }}
          livenessProbe:
            httpGet: { path: /live, port: metrics }
            {{- with $a.healthCheck }}{{ toYaml . | nindent 12 }}{{ end }}
          readinessProbe:
            httpGet: { path: /ready, port: metrics }
            {{- with $a.readiness }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- $defaults := dict "requests" (dict "cpu" "250m" "memory" "256Mi") "limits" (dict "memory" "1Gi") }}
          resources: {{- include "usher.resources" (list $a.resources $defaults) | nindent 12 }}
          securityContext: {{- include "usher.containerSecurity" . | nindent 12 }}
      {{- with $volumes }}
          volumeMounts:
            {{- range . }}
            - { name: {{ .name }}, mountPath: /home/allocator/{{ .name }}, readOnly: true }
            {{- end }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
