{{/* Empty if not. With --reuse-values, a release from before this switch has none of its values. */}}
{{- define "usher.hasApiService" -}}
{{- if and .Values.allocator.install (dig "apiService" "enabled" false .Values.allocator) }}true{{ end -}}
{{- end -}}

{{- define "usher.apiServiceRole" -}}
{{ include "usher.fullname" . }}-api-service
{{- end -}}

{{/*
The allocator's ports that the control plane calls, as JSON, which is empty if there are none. They share one Service,
and one certificate that the issuer keeps in every TLS mode:
  service, names: the Service, and what the certificate covers
  secret, caSecret: where the certificate and its CA are
  ports: each with name, port, targetPort, the setting and the value that give targetPort, and from for a NetworkPolicy
*/}}
{{- define "usher.controlPlane" -}}
{{- $a := .Values.allocator -}}
{{- $ports := list -}}
{{- if include "usher.hasApiService" . -}}
{{- $ports = append $ports (dict "name" "apiservice" "port" 443 "targetPort" ($a.apiService.targetPort | default 8444)
  "setting" "APISERVICE_PORT" "value" "allocator.apiService.targetPort" "from" $a.networkPolicy.apiServerFrom) -}}
{{- end -}}

{{- $taken := list (int $a.serviceMetrics.http.targetPort) -}}
{{- range list $a.service.http $a.service.grpc }}{{ if .enabled }}{{ $taken = append $taken (int .targetPort) }}{{ end }}{{ end -}}
{{- range $ports -}}
{{- if has (int .targetPort) $taken -}}
{{- fail (printf "%s=%d is already another targetPort of the allocator." .value (int .targetPort)) -}}
{{- end -}}
{{- $taken = append $taken (int .targetPort) -}}
{{- end -}}

{{- $service := printf "%s-control-plane" (include "usher.fullname" .) -}}
{{- $host := printf "%s.%s.svc" $service .Release.Namespace -}}
{{- $names := list $service $host (printf "%s.%s" $host .Values.clusterDomain) -}}
{{- $all := dict "service" $service "names" $names "secret" (printf "%s-tls" $service) "caSecret" (printf "%s-ca" $service) "ports" $ports -}}
{{ empty $ports | ternary dict $all | toJson }}
{{- end -}}
