{{- if and .Values.allocator.install .Values.rbac.create }}
{{- $a := .Values.allocator }}
{{- $grant := dict "root" . "name" (include "usher.allocator" .) "account" (include "usher.serviceAccountName" .) }}
{{- $rules := list
  (include "usher.rule" (list "agones.dev" "gameservers" "get" "list" "watch" "patch") | fromJson)
  (include "usher.rule" (list "agones.dev" "fleets" "list" "watch") | fromJson)
  (include "usher.rule" (list "agones.dev" "gameserversets" "list" "watch") | fromJson)
  (include "usher.rule" (list "" "events" "create") | fromJson) }}
{{- if $a.multiCluster.enabled }}
{{- if not (or $a.multiCluster.secretNames $a.namespaces) }}
{{- fail "allocator.multiCluster.enabled would let Usher read every Secret in the cluster. List the Secrets that your policies name in allocator.multiCluster.secretNames, or set allocator.namespaces." }}
{{- end }}
{{- $secrets := include "usher.rule" (list "" "secrets" "list" "watch") | fromJson }}
{{- with $a.multiCluster.secretNames }}{{ $_ := set $secrets "resourceNames" . }}{{ end }}
{{- $rules = concat $rules (list $secrets (include "usher.rule" (list "multicluster.agones.dev" "gameserverallocationpolicies" "list" "watch") | fromJson)) }}
{{- end }}

{{- $clusterRules := empty $a.namespaces | ternary $rules list }}
{{- if ne (toString $a.readNodes) "false" }}
{{- $clusterRules = append $clusterRules (include "usher.rule" (list "" "nodes" "list" "watch") | fromJson) }}
{{- $clusterRules = append $clusterRules (include "usher.rule" (list "coordination.k8s.io" "leases" "list" "watch") | fromJson) }}
{{- end }}
{{- with $clusterRules }}
{{- include "usher.grant" (merge (dict "rules" .) $grant) }}
{{- end }}
{{- range $a.namespaces }}
{{- include "usher.grant" (merge (dict "rules" $rules "namespace" .) $grant) }}
{{- end }}
{{- end }}
