{{- /*
This renders nothing. An older values file lacks what was turned on since, so an upgrade takes a part or a limit away
only if `remove` names it. `helm template` sees no cluster, and cannot tell.
*/}}
{{- $a := .Values.allocator }}
{{- $losses := dict }}
{{- $apiService := dict }}
{{- $deployment := include "usher.live" (list . "apps/v1" "Deployment" "allocator") | fromJson }}
{{- $pod := dig "spec" "template" "spec" dict $deployment }}
{{- $settings := dict }}
{{- range $pod.containers }}{{ range .env }}{{ $_ := set $settings .name true }}{{ end }}{{ end }}

{{- if or $settings.APISERVICE_PORT (include "usher.hasApiService" .) }}
{{- $apiService = lookup "apiregistration.k8s.io/v1" "APIService" "" "v1.allocation.agones.dev" | dig "spec" "service" dict | default dict }}
{{- end }}
{{- $ownService := dig "metadata" "name" "" $deployment | trimSuffix "-allocator" | printf "%s/%s-control-plane" .Release.Namespace }}
{{- $isOwn := eq (printf "%v/%v" $apiService.namespace $apiService.name) $ownService }}
{{- if not (include "usher.hasApiService" .) }}
{{- if $isOwn }}
{{- $_ := set $losses "apiService" "delete the APIService, so that every GameServerAllocation fails. To keep it, set allocator.apiService.enabled=true. To give it to Agones, follow the way back in docs/migrating.md" }}
{{- end }}
{{- else if and $apiService (not $isOwn) $a.namespaces (.Capabilities.APIVersions.Has "agones.dev/v1/Fleet") }}
{{- range (lookup "agones.dev/v1" "Fleet" "" "").items }}
{{- if not (has .metadata.namespace $a.namespaces) }}
{{- $_ := set $losses "otherNamespaces" (printf "take every GameServerAllocation over, and refuse those for the Fleets in %s. To serve them, add that namespace to allocator.namespaces" .metadata.namespace) }}
{{- end }}
{{- end }}
{{- end }}

{{- if and (not .Values.agent.enabled) (include "usher.live" (list . "apps/v1" "DaemonSet" "agent") | fromJson) }}
{{- $_ := set $losses "agent" "delete the node agent, so that games with the relay lose their SDK. To keep it, set agent.enabled=true" }}
{{- end }}

{{- if and $a.install $deployment }}
{{- range $a.env }}{{ $_ := unset $settings .name }}{{ end }}
{{- if and $settings.CLIENT_POLICY_FILE (kindIs "invalid" $a.clientPolicy.enabled) (not (include "usher.hasClientPolicy" .)) }}
{{- $_ := set $losses "clientPolicy" "let every client make every call, since allocator.clients and allocator.clientPolicy.clients are empty. To admit nobody, set allocator.clientPolicy.enabled=true" }}
{{- end }}
{{- if and $settings.NAMESPACES (not $a.namespaces) }}
{{- $_ := set $losses "namespaces" "give Usher every namespace, since allocator.namespaces is empty" }}
{{- end }}
{{- if not $a.networkPolicy.enabled }}
{{- /* The first rule is the API's. */}}
{{- $rule := include "usher.live" (list . "networking.k8s.io/v1" "NetworkPolicy" "allocator") | fromJson | dig "spec" "ingress" (list dict) | first }}
{{- if $rule.from }}
{{- $_ := set $losses "networkPolicy" "delete the NetworkPolicy that limits who may call. To keep it, set allocator.networkPolicy.enabled=true" }}
{{- end }}
{{- end }}
{{- if and (eq (include "usher.serviceType" .) "LoadBalancer") (not $a.service.loadBalancerSourceRanges) }}
{{- $service := lookup "v1" "Service" .Release.Namespace (include "usher.serviceName" .) | dig "spec" dict }}
{{- if or $service.loadBalancerSourceRanges (and $service (ne $service.type "LoadBalancer") (not $a.service.serviceType)) }}
{{- $_ := set $losses "serviceLimits" "open the Service to every address, as a LoadBalancer with no loadBalancerSourceRanges. Check allocator.service" }}
{{- end }}
{{- end }}
{{- $tls := include "usher.tls" . | fromJson }}
{{- range $pod.volumes }}
{{- if and (eq .name "tls") (ne $tls.server "none") (ne .secret.secretName $tls.serverSecret) }}
{{- $_ := set $losses "serverCertificate" (printf "replace the server's certificate in %s by that in %s. Clients that do not already trust its CA would fail every call" .secret.secretName $tls.serverSecret) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* --reuse-values carries `remove` over, and it must count once. */}}
{{- $used := dig "metadata" "annotations" "usher.dev/removed" "" $deployment | splitList "," }}
{{- range $part, $loss := $losses }}
{{- if has $part $used }}
{{- fail (printf "This upgrade would %s. The last one already had %s in remove, which counts once. If you mean it, first upgrade with --set-json 'remove=[]' and no other change." $loss $part) }}
{{- else if not (has $part ($.Values.remove | default list)) }}
{{- fail (printf "This upgrade would %s. If you mean it, add --set 'remove={%s}'." $loss (keys $losses | sortAlpha | join ",")) }}
{{- end }}
{{- end }}
