{{- if and .Values.allocator.install .Values.monitoring.alerts.enabled }}
{{- $scope := printf "job=%q,namespace=%q" (include "usher.metricsServiceName" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "usher.metadata" (dict "root" . "name" (include "usher.allocator" .) "labels" .Values.monitoring.alerts.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "SCOPE" $scope | fromYaml | toYaml | nindent 2 }}
{{- end }}
