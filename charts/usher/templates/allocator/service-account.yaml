{{- if and .Values.allocator.install .Values.allocator.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "usher.metadata" (dict "root" . "name" (include "usher.serviceAccountName" .) "annotations" .Values.allocator.serviceAccount.annotations) }}
{{- end }}
