{{- if and .Values.allocator.install (include "usher.hasIssuer" .) }}
{{- $name := include "usher.issuer" . }}
{{- $settings := include "usher.issuerSettings" . | fromJson }}
apiVersion: v1
kind: ServiceAccount
{{ include "usher.metadata" (dict "root" . "component" "issuer" "name" $name) }}
{{- if .Values.rbac.create }}
{{- $grant := dict "root" . "component" "issuer" "name" $name "account" $name }}
{{- $secrets := dict "apiGroups" (list "") "resources" (list "secrets") }}
{{- $written := compact (list (and $settings.OWNS_CA $settings.CA_SECRET) (and $settings.SERVER_NAMES $settings.SERVER_SECRET) $settings.CLIENT_SECRET $settings.PEER_SECRET) }}
{{- $read := compact (list $settings.CA_SECRET $settings.SERVER_SECRET $settings.CLIENT_SECRET $settings.CLIENT_SOURCE_SECRET $settings.PEER_SECRET) }}
{{- if $settings.FURTHER_CLIENTS }}
{{- range $client, $_ := (include "usher.clients" . | fromJson).further }}
{{- $written = append $written (printf "%s-%s" $settings.CLIENT_SECRET $client) }}
{{- range compact (list $settings.CLIENT_SECRET $settings.CLIENT_SOURCE_SECRET) }}{{ $read = append $read (printf "%s-%s" . $client) }}{{ end }}
{{- end }}
{{- end }}
{{- $own := compact (list $settings.CONTROL_PLANE_CA_SECRET $settings.CONTROL_PLANE_SECRET) }}
{{- $rules := list
  (merge (dict "verbs" (list "get") "resourceNames" (concat $read $own)) $secrets)
  (merge (dict "verbs" (list "create" "patch") "resourceNames" (concat $written $own)) $secrets) }}
{{- with $settings.APISERVICE_BACKEND }}
{{- /* To see that the Pods are ready, and that the API server can reach them. */}}
{{- $rules = concat $rules (list
  (set (include "usher.rule" (list "apps" "deployments" "get") | fromJson) "resourceNames" (list $settings.APISERVICE_DEPLOYMENT))
  (set (include "usher.rule" (list "" "services/proxy" "get") | fromJson) "resourceNames" (list (printf "https:%s:443" .)))) }}
{{- end }}
{{- include "usher.grant" (merge (dict "rules" $rules "namespace" .Release.Namespace) $grant) }}

{{- range $namespace, $copies := include "usher.copies" . | fromJson }}
{{- /* Some clusters let only those who may delete an object give it an owner. */}}
{{- $rules := list
  (merge (dict "verbs" (list "get" "create" "patch" "delete") "resourceNames" $copies) $secrets)
  (set (include "usher.rule" (list "rbac.authorization.k8s.io" "roles" "get") | fromJson) "resourceNames" (list $settings.COPY_OWNER_ROLE)) }}
{{- include "usher.grant" (merge (dict "rules" $rules "namespace" $namespace) $grant) }}
{{- end }}
{{- end }}
{{- end }}
