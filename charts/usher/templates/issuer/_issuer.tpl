{{- define "usher.issuer" -}}
{{ include "usher.fullname" . }}-issuer
{{- end -}}

{{/* Empty if it does not run. */}}
{{- define "usher.hasIssuer" -}}
{{- if or (include "usher.tls" . | fromJson).hasIssuer (include "usher.controlPlane" . | fromJson) }}true{{ end -}}
{{- end -}}

{{/* The issuer's settings, as JSON. docs/access.md says what it does. */}}
{{- define "usher.issuerSettings" -}}
{{- $a := .Values.allocator -}}
{{- $name := include "usher.allocator" . -}}
{{- $tls := include "usher.tls" . | fromJson -}}
{{- $settings := dict "POD_NAMESPACE" .Release.Namespace "LOG_LEVEL" $a.logLevel -}}
{{- if $tls.hasIssuer -}}
{{- $_ := set $settings "SERVER_SECRET" $tls.serverSecret -}}
{{- if eq $tls.client "joined" -}}
{{- $_ := set $settings "CLIENT_SOURCE_SECRET" (printf "%s-client-key" $name) -}}
{{- else -}}
{{- $_ := set (set $settings "CA_SECRET" $tls.caSecret) "OWNS_CA" (empty $a.tls.existingCASecret) -}}
{{- end -}}
{{- if eq $tls.server "generated" -}}
{{- $names := include "usher.serverNames" . | fromJson -}}
{{- $_ := set $settings "SERVER_NAMES" (concat $names.dns $names.ips | join ",") -}}
{{- end -}}
{{- if ne $tls.client "none" }}{{ $_ := set $settings "CLIENT_SECRET" (printf "%s-client" $name) }}{{ end -}}
{{- $peer := include "usher.peer" . | fromJson -}}
{{- if eq ($peer.issuedBy | default "") "generated" -}}
{{- $_ := set (set $settings "PEER_SECRET" $peer.secret) "PEER_NAME" (include "usher.clusterSet" . | fromJson).peerName -}}
{{- end -}}
{{- with without ($a.tls.clientSecretNamespaces | default list) .Release.Namespace -}}
{{- $_ := set $settings "COPY_NAMESPACES" (join "," .) -}}
{{- end -}}
{{- $further := list -}}
{{- range $client, $namespaces := (include "usher.clients" . | fromJson).further -}}
{{- $further = append $further (prepend $namespaces $client | join ":") -}}
{{- end -}}
{{- with $further }}{{ $_ := set $settings "FURTHER_CLIENTS" (join "," .) }}{{ end -}}
{{- if and .Values.rbac.create (include "usher.copies" . | fromJson) -}}
{{- $_ := set $settings "COPY_OWNER_ROLE" (printf "%s-%s" (include "usher.issuer" $) $.Release.Namespace) -}}
{{- end -}}
{{- end -}}

{{- with include "usher.controlPlane" . | fromJson -}}
{{- $_ := merge $settings (dict "CONTROL_PLANE_NAMES" (join "," .names) "CONTROL_PLANE_SECRET" .secret "CONTROL_PLANE_CA_SECRET" .caSecret) -}}
{{- if include "usher.hasApiService" $ -}}
{{- $owner := printf "%s-%s" (include "usher.apiServiceRole" $) $.Release.Namespace -}}
{{- $_ := merge $settings (dict "APISERVICE_BACKEND" .service "APISERVICE_DEPLOYMENT" $name "APISERVICE_OWNER_ROLE" $owner) -}}
{{- end -}}
{{- end -}}
{{ toJson $settings }}
{{- end -}}
