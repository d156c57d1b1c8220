{{- if and .Values.agent.enabled .Values.monitoring.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "usher.metadata" (dict "root" . "component" "agent" "name" (include "usher.agent" .) "labels" .Values.monitoring.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "usher.selector" (list . "agent") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.monitoring.serviceMonitor.interval }}
{{- end }}
