{{- /* Without these, matchmakers, Usher, the Agones controller and the sidecars all share the level workload-low. */}}
{{- if include "usher.hasFlowControl" . }}
{{- $shares := dig "flowControl" "shares" 30 .Values.allocator | int }}
{{- $everywhere := dict "namespaces" (list "*") "clusterScope" true }}

{{- $account := dict "name" (include "usher.serviceAccountName" .) "namespace" .Release.Namespace }}
{{- $all := merge (dict "apiGroups" (list "*") "resources" (list "*") "verbs" (list "*")) $everywhere }}
{{- $queuing := dict "queues" 16 "handSize" 4 "queueLengthLimit" 250 }}
{{- /* Its precedence puts it before the stock schemas for ServiceAccounts, at 900 and 9000. */}}
{{- include "usher.flow" (dict "root" . "name" (include "usher.allocator" .) "precedence" 850
  "limited" (dict "nominalConcurrencyShares" $shares "lendablePercent" 50 "limitResponse" (dict "type" "Queue" "queuing" $queuing))
  "rule" (dict "subjects" (list (dict "kind" "ServiceAccount" "serviceAccount" $account)) "resourceRules" (list $all))) }}

{{- if include "usher.hasApiService" . }}
{{- $create := merge (dict "apiGroups" (list "allocation.agones.dev") "resources" (list "gameserverallocations") "verbs" (list "create")) $everywhere }}
{{- /* One matchmaker's burst can have 4,000 calls in the queues. */}}
{{- $queuing = dict "queues" 16 "handSize" 4 "queueLengthLimit" 1000 }}
{{- include "usher.flow" (dict "root" . "name" (printf "%s-allocations" (include "usher.fullname" .)) "precedence" 840
  "limited" (dict "nominalConcurrencyShares" $shares "lendablePercent" 25 "borrowingLimitPercent" 100 "limitResponse" (dict "type" "Queue" "queuing" $queuing))
  "rule" (dict "subjects" (list (dict "kind" "Group" "group" (dict "name" "system:authenticated"))) "resourceRules" (list $create))) }}
{{- end }}
{{- end }}
