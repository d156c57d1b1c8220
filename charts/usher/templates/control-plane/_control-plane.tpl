{{/* Empty if not. With --reuse-values, a release from before this switch has none of its values. */}}
{{- define "usher.hasApiService" -}}
{{- if and .Values.allocator.install (dig "apiService" "enabled" false .Values.allocator) }}true{{ end -}}
{{- end -}}

{{/* The autoscaler webhook's values as JSON, which is empty if it is off. The defaults are for --reuse-values. */}}
{{- define "usher.fleetAutoscaler" -}}
{{- $given := .Values.allocator.fleetAutoscaler | default dict -}}
{{- $values := dict "targetPort" 8445 "demandPort" 8446 "agonesNamespace" "agones-system" -}}
{{- range $key, $value := $given }}{{ $_ := set $values $key $value }}{{ end -}}
{{- $_ := merge $values (dict "port" 8000 "replicasService" (printf "%s-replicas" (include "usher.fullname" .))) -}}
{{ and .Values.allocator.install $given.enabled | empty | ternary dict $values | toJson }}
{{- end -}}

{{- define "usher.controlPlaneService" -}}
{{ include "usher.fullname" . }}-control-plane
{{- end -}}

{{- define "usher.apiServiceRole" -}}
{{ include "usher.fullname" . }}-api-service
{{- end -}}

{{/*
The allocator's ports for the API server, the Agones controller and the other replicas, as JSON, which is empty if there
are none. They share one certificate, which the issuer keeps in every TLS mode:
  service, names: the Service, and what the certificate covers
  secret, caSecret: where the certificate and its CA are
  ports: each with name, targetPort, the setting and the value that give it, from for a NetworkPolicy, and port if it is
    on that Service
*/}}
{{- define "usher.controlPlane" -}}
{{- $a := .Values.allocator -}}
{{- $ports := list -}}
{{- if include "usher.hasApiService" . -}}
{{- $ports = append $ports (dict "name" "apiservice" "port" 443 "targetPort" ($a.apiService.targetPort | default 8444)
  "setting" "APISERVICE_PORT" "value" "allocator.apiService.targetPort" "from" $a.networkPolicy.apiServerFrom) -}}
{{- end -}}
{{- with include "usher.fleetAutoscaler" . | fromJson -}}
{{- $controller := dict
  "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .agonesNamespace))
  "podSelector" (dict "matchLabels" (dict "agones.dev/role" "controller")) -}}
{{- $replicas := dict "podSelector" (dict "matchLabels" (include "usher.selector" (list $ "allocator") | fromYaml)) -}}
{{- $ports = concat $ports (list
  (dict "name" "autoscaler" "port" .port "targetPort" .targetPort
    "setting" "AUTOSCALER_PORT" "value" "allocator.fleetAutoscaler.targetPort" "from" (list $controller))
  (dict "name" "demand" "targetPort" .demandPort
    "setting" "DEMAND_PORT" "value" "allocator.fleetAutoscaler.demandPort" "from" (list $replicas))) -}}
{{- end -}}

{{- $taken := list (int $a.serviceMetrics.http.targetPort) -}}
{{- range list $a.service.http $a.service.grpc }}{{ if .enabled }}{{ $taken = append $taken (int .targetPort) }}{{ end }}{{ end -}}
{{- $peers := list -}}
{{- with (include "usher.clusterSet" . | fromJson).peerPort }}{{ $peers = list (dict "targetPort" . "value" "allocator.clusterSet.peerPort") }}{{ end -}}
{{- range concat $ports $peers -}}
{{- if has (int .targetPort) $taken -}}
{{- fail (printf "%s=%d is already another targetPort of the allocator." .value (int .targetPort)) -}}
{{- end -}}
{{- $taken = append $taken (int .targetPort) -}}
{{- end -}}

{{- $service := include "usher.controlPlaneService" . -}}
{{- $host := printf "%s.%s.svc" $service .Release.Namespace -}}
{{- $names := list $service $host (printf "%s.%s" $host .Values.clusterDomain) -}}
{{- $all := dict "service" $service "names" $names "secret" (printf "%s-tls" $service) "caSecret" (printf "%s-ca" $service) "ports" $ports -}}
{{ empty $ports | ternary dict $all | toJson }}
{{- end -}}
