{{- /* This renders nothing. It refuses values that would let more in, or take a part away, by an oversight. */}}
{{- $a := .Values.allocator }}

{{- /* Helm drops a key that is left blank. For these lists, that would lift the limit. */}}
{{- range list (list "namespaces" $a) (list "clientPolicy.clients" $a.clientPolicy) (list "multiCluster.secretNames" $a.multiCluster) (list "service.loadBalancerSourceRanges" $a.service) }}
{{- if and (kindIs "map" (last .)) (not (kindIs "slice" (get (last . | default dict) (splitList "." (first .) | last)))) }}
{{- fail (printf "allocator.%s is blank. Fill the list, or leave the line out to have no limit." (first .)) }}
{{- end }}
{{- end }}

{{- /* An older values file lacks what was turned on since. `helm template` sees no cluster, and cannot tell. */}}
{{- if .Release.IsUpgrade }}
{{- $live := dict }}
{{- range lookup "apps/v1" "Deployment" .Release.Namespace (include "usher.allocator" .) | dig "spec" "template" "spec" "containers" list }}
{{- range .env }}{{ $_ := set $live .name true }}{{ end }}
{{- end }}
{{- $losses := dict }}
{{- if and $live.APISERVICE_PORT (not (include "usher.hasApiService" .)) }}
{{- $service := lookup "apiregistration.k8s.io/v1" "APIService" "" "v1.allocation.agones.dev" | dig "spec" "service" dict | default dict }}
{{- if eq (printf "%v/%v" $service.namespace $service.name) (printf "%s/%s" .Release.Namespace (include "usher.controlPlaneService" .)) }}
{{- $_ := set $losses "apiService" "delete the APIService, so that every GameServerAllocation fails. To keep it, set allocator.apiService.enabled=true. To give it to Agones, follow the way back in docs/migrating.md" }}
{{- end }}
{{- end }}
{{- range $a.env }}{{ $_ := unset $live .name }}{{ end }}
{{- if and $a.install $live.CLIENT_POLICY_FILE (kindIs "invalid" ($a.clientPolicy | default dict).enabled) (not (include "usher.hasClientPolicy" .)) }}
{{- $_ := set $losses "clientPolicy" "let every client make every call, since allocator.clientPolicy.clients is empty. To admit nobody, set allocator.clientPolicy.enabled=true" }}
{{- end }}
{{- if and $a.install $live.NAMESPACES (not $a.namespaces) }}
{{- $_ := set $losses "namespaces" "give Usher every namespace, since allocator.namespaces is empty" }}
{{- end }}
{{- if and (not .Values.agent.enabled) (lookup "apps/v1" "DaemonSet" .Release.Namespace (include "usher.agent" .)) }}
{{- $_ := set $losses "agent" "delete the node agent, so that games with the relay lose their SDK. To keep it, set agent.enabled=true" }}
{{- end }}
{{- range $part, $loss := $losses }}
{{- if not (has $part ($.Values.remove | default list)) }}
{{- fail (printf "This upgrade would %s. If you mean it, add --set 'remove={%s}'." $loss (keys $losses | sortAlpha | join ",")) }}
{{- end }}
{{- end }}
{{- end }}
