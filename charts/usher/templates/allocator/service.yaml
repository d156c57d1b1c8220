{{- if .Values.allocator.install }}
{{- $service := .Values.allocator.service }}
{{- $name := include "usher.serviceName" . }}
{{- $type := include "usher.serviceType" . }}
{{- $isHeadless := eq ($service.clusterIP | default "") "None" }}
{{- $live := dig "spec" "clusterIP" "" (lookup "v1" "Service" .Release.Namespace $name) }}
{{- if and $live (ne $live ($service.clusterIP | default $live) | or (and (eq $live "None") (not $isHeadless))) }}
{{- fail (printf "Service %s has clusterIP %s, and Kubernetes cannot change that to allocator.service.clusterIP=%q. Set another allocator.service.name, or delete the Service first." $name $live ($service.clusterIP | default "")) }}
{{- end }}
apiVersion: v1
kind: Service
{{ include "usher.metadata" (dict "root" . "name" $name "annotations" $service.annotations) }}
spec:
  type: {{ $type }}
  {{- $keys := list "clusterIP" "ipFamilyPolicy" "ipFamilies" }}
  {{- if not $isHeadless }}{{ $keys = append $keys "internalTrafficPolicy" }}{{ end }}
  {{- if ne $type "ClusterIP" }}{{ $keys = append $keys "externalTrafficPolicy" }}{{ end }}
  {{- if eq $type "LoadBalancer" }}{{ $keys = concat $keys (list "loadBalancerIP" "loadBalancerSourceRanges") }}{{ end }}
  {{- range $key := $keys }}
  {{- with get $service $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  selector: {{- include "usher.selector" (list . "allocator") | nindent 4 }}
  ports:
    {{- range include "usher.servicePorts" . | fromJsonArray }}
    - name: {{ .portName | quote }}
      protocol: TCP
      port: {{ int .port }}
      targetPort: {{ int .targetPort }}
      {{- if and .nodePort (ne $type "ClusterIP") }}
      nodePort: {{ int .nodePort }}
      {{- end }}
      {{- with .appProtocol }}
      appProtocol: {{ quote . }}
      {{- end }}
    {{- end }}
    {{- with (include "usher.clusterSet" . | fromJson).peerPort }}
    - name: peers
      protocol: TCP
      port: {{ int . }}
      targetPort: {{ int . }}
    {{- end }}
{{- end }}
