{{- if and .Values.allocator.install .Values.monitoring.alerts.enabled }}
{{- $scope := printf "job=%q,namespace=%q" (include "usher.metricsServiceName" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "usher.metadata" (dict "root" . "name" (include "usher.allocator" .) "labels" .Values.monitoring.alerts.labels) }}
{{- $spec := .Files.Get "files/alerts.yaml" | replace "job!=\"\"" $scope | fromYaml }}
{{- $docs := .Values.monitoring.alerts.docsUrl | default "docs" | trimSuffix "/" }}
{{- range (first $spec.groups).rules }}
{{- $_ := set .annotations "runbook_url" (print $docs (trimPrefix "docs" .annotations.runbook_url)) }}
{{- end }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
