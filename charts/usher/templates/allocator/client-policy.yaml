{{- if and .Values.allocator.install (include "usher.hasClientPolicy" .) }}
apiVersion: v1
kind: ConfigMap
{{ include "usher.metadata" (dict "root" . "name" (printf "%s-client-policy" (include "usher.allocator" .))) }}
data:
  policy.json: {{ dict "clients" (include "usher.clients" . | fromJson).rules | toJson | toJson }}
{{- end }}
