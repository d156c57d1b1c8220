{{- define "usher.agent" -}}
{{ include "usher.fullname" . }}-agent
{{- end -}}

{{- define "usher.agentServiceName" -}}
{{ .Values.agent.service.name | default (include "usher.agent" .) }}
{{- end -}}

{{/* The name of the chart's own PriorityClass, or nothing if it makes none. */}}
{{- define "usher.agentPriorityClass" -}}
{{- if and (not .Values.agent.priorityClassName) (dig "createPriorityClass" true .Values.agent) -}}
{{ include "usher.agent" . }}-non-preempting-{{ .Release.Namespace }}
{{- end -}}
{{- end -}}
