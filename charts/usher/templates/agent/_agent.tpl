{{- define "usher.agent" -}}
{{ include "usher.fullname" . }}-agent
{{- end -}}

{{- define "usher.agentServiceName" -}}
{{ .Values.agent.service.name | default (include "usher.agent" .) }}
{{- end -}}
