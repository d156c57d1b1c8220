{{- /* These share one file because they must share one CA, which is random on the first install. */ -}}
{{- if .Values.allocator.install }}
{{- $a := .Values.allocator }}
{{- $name := include "usher.allocator" . }}
{{- $tls := include "usher.tls" . | fromJson }}
{{- $days := 3650 }}
{{- $ca := dict }}
{{- $caCert := "" }}

{{- if or (eq $tls.server "generated") $tls.issuesClient }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace $tls.caSecret).data | default dict }}
{{- if and (get $stored "tls.crt") (get $stored "tls.key") }}
{{- $ca = buildCustomCert (get $stored "tls.crt") (get $stored "tls.key") }}
{{- else if $a.tls.existingCASecret }}
{{- fail (printf "allocator.tls.existingCASecret: namespace %s has no Secret %s with tls.crt and tls.key. Create it first. helm template cannot read it; use cert-manager there." .Release.Namespace $tls.caSecret) }}
{{- else }}
{{- $ca = genCA (printf "%s CA" $name) $days }}
{{- end }}
{{- $caCert = b64enc $ca.Cert }}
{{- if not $a.tls.existingCASecret }}
{{- include "usher.tlsSecret" (dict "root" . "name" $tls.caSecret "data" (dict "tls.crt" $caCert "tls.key" (b64enc $ca.Key))) }}
{{- end }}
{{- end }}
{{- $issuedBy := sha256sum $caCert }}

{{- if eq $tls.server "inline" }}
{{- include "usher.tlsSecret" (dict "root" . "name" $tls.serverSecret "data" (dict "tls.crt" (b64enc $a.tlsCert) "tls.key" (b64enc $a.tlsKey))) }}
{{- else if eq $tls.server "generated" }}
{{- /* Issued again only when its names or its CA change. */}}
{{- $names := include "usher.serverNames" . | fromJson }}
{{- $order := sha256sum (print $issuedBy (toJson $names)) }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $tls.serverSecret }}
{{- $data := $old.data }}
{{- if ne (dig "metadata" "annotations" "usher.dev/issued-for" "" $old) $order }}
{{- $new := genSignedCert (include "usher.serviceName" .) $names.ips $names.dns $days $ca }}
{{- $data = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) "ca.crt" $caCert }}
{{- end }}
{{- include "usher.tlsSecret" (dict "root" . "name" $tls.serverSecret "data" $data "annotations" (dict "usher.dev/issued-for" $order)) }}
{{- end }}

{{- if and $a.tls.clientSecretNamespaces (not $tls.issuesClient) }}
{{- fail "allocator.tls.clientSecretNamespaces is set, but with these values the chart issues no client certificate to copy." }}
{{- else if $tls.issuesClient }}
{{- $secret := printf "%s-client" $name }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $secret }}
{{- $data := pick ($old.data | default dict) "tls.crt" "tls.key" }}
{{- if ne (dig "metadata" "annotations" "usher.dev/issued-for" "" $old) $issuedBy }}
{{- $new := genSignedCert "matchmaker" nil nil $days $ca }}
{{- $data = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
{{- end }}
{{- /* ca.crt is what verifies the server. */}}
{{- $_ := set $data "ca.crt" (eq $tls.server "inline" | ternary (toString $a.tlsCert | b64enc) $caCert) }}
{{- range prepend $a.tls.clientSecretNamespaces .Release.Namespace | uniq }}
{{- include "usher.tlsSecret" (dict "root" $ "name" $secret "namespace" . "data" $data "annotations" (dict "usher.dev/issued-for" $issuedBy)) }}
{{- end }}
{{- end }}
{{- end }}
