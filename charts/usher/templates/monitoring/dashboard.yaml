{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "usher.metadata" (dict "root" . "name" (printf "%s-dashboard" (include "usher.fullname" .)) "labels" .Values.monitoring.dashboard.labels) }}
data:
  usher.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
