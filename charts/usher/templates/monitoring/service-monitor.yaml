{{- if and .Values.allocator.install .Values.monitoring.serviceMonitor.enabled }}
{{- if not .Values.allocator.serviceMetrics.http.enabled }}
{{- fail "monitoring.serviceMonitor.enabled needs allocator.serviceMetrics.http.enabled." }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "usher.metadata" (dict "root" . "name" (include "usher.allocator" .) "labels" .Values.monitoring.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "usher.selector" (list . "allocator") | nindent 6 }}
      usher.dev/metrics: "true"
  endpoints:
    - port: {{ .Values.allocator.serviceMetrics.http.portName | quote }}
      path: /metrics
      interval: {{ .Values.monitoring.serviceMonitor.interval }}
{{- end }}
