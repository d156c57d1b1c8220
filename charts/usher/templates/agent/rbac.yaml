{{- if .Values.agent.enabled }}
{{- $name := include "usher.agent" . }}
apiVersion: v1
kind: ServiceAccount
{{ include "usher.metadata" (dict "root" . "component" "agent" "name" $name) }}
{{- if .Values.rbac.create }}
{{- $rules := list
  (include "usher.rule" (list "agones.dev" "gameservers" "get" "list" "watch" "patch") | fromJson)
  (include "usher.rule" (list "" "pods" "get" "list" "watch") | fromJson)
  (include "usher.rule" (list "" "nodes" "list" "watch") | fromJson)
  (include "usher.rule" (list "" "events" "create") | fromJson)
  (include "usher.rule" (list "authentication.k8s.io" "tokenreviews" "create") | fromJson) }}
{{- include "usher.grant" (dict "root" . "component" "agent" "name" $name "account" $name "rules" $rules) }}
{{- end }}
{{- end }}
