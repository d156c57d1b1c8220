{{/*
Where the certificates come from, as JSON:
  server: none, generated, inline, existing or certManager
  serverSecret: the Secret to mount
  caSecret: the Secret of the CA that the issuer or cert-manager issues from
  client: none, generated, certManager, or joined (cert-manager's, with the ca.crt of the server's own issuer)
  hasIssuer: whether any of these need Usher's issuer
  clientCAs: the sources of the projected volume of trusted certificates
*/}}
{{- define "usher.tls" -}}
{{- $a := .Values.allocator -}}
{{- $name := include "usher.allocator" . -}}
{{- $tls := dict "server" "none" "serverSecret" (printf "%s-tls" $name) "caSecret" ($a.tls.existingCASecret | default (printf "%s-ca" $name)) "client" "none" -}}
{{- if and $a.tls.certManager.enabled $a.tls.existingSecret -}}
{{- fail "allocator.tls.certManager.enabled and allocator.tls.existingSecret both supply the server certificate. Choose one." -}}
{{- end -}}
{{- if $a.disableTLS -}}
{{- else if $a.tls.certManager.enabled -}}
{{- $_ := set $tls "server" "certManager" -}}
{{- else if or $a.tls.existingSecret $a.disableSecretCreation -}}
{{- $_ := set (set $tls "server" "existing") "serverSecret" ($a.tls.existingSecret | default "allocator-tls") -}}
{{- else if $a.generateTLS -}}
{{- if or $a.tlsCert $a.tlsKey }}{{ fail "allocator.tlsCert and tlsKey are set, so allocator.generateTLS must be false." }}{{ end -}}
{{- $_ := set $tls "server" "generated" -}}
{{- else if and $a.tlsCert $a.tlsKey -}}
{{- range list "tlsCert" "tlsKey" }}{{ include "usher.requirePem" (list . (get $a .)) }}{{ end -}}
{{- if not (and (contains "BEGIN CERTIFICATE" $a.tlsCert) (contains "PRIVATE KEY" $a.tlsKey)) -}}
{{- fail "allocator.tlsCert must hold a certificate, and allocator.tlsKey a private key. They may be swapped." -}}
{{- end -}}
{{- /* Helm could not take the usual name over from the issuer. */ -}}
{{- $_ := set (set $tls "server" "inline") "serverSecret" (printf "%s-inline-tls" $name) -}}
{{- else -}}
{{- fail "allocator.generateTLS is false, so set allocator.tlsCert and tlsKey, allocator.tls.existingSecret or allocator.tls.certManager.enabled." -}}
{{- end -}}

{{- if and $a.tls.existingCASecret (has $tls.server (list "none" "existing")) -}}
{{- fail "allocator.tls.existingCASecret is set, but with these values nothing is issued from it." -}}
{{- end -}}

{{- $sources := list -}}
{{- if not (or $a.disableTLS $a.disableMTLS) -}}
{{- if and $a.generateClientTLS (ne $tls.server "existing") -}}
{{- $managed := empty $a.tls.certManager.issuerRef | ternary "certManager" "joined" -}}
{{- $_ := set $tls "client" (eq $tls.server "certManager" | ternary $managed "generated") -}}
{{- /* The issuer's copy of the CA, where there is one, since it takes up a new CA only with an overlap. Never the key. */ -}}
{{- $copies := dict "generated" (list $tls.serverSecret "ca.crt") "inline" (list (printf "%s-client" $name) "client-ca.crt") -}}
{{- $from := get $copies $tls.server | default (list $tls.caSecret "tls.crt") -}}
{{- $sources = append $sources (dict "secret" (dict "name" (first $from) "items" (list (dict "key" (last $from) "path" "usher-chart-ca.crt")))) -}}
{{- end -}}
{{- if $a.clientCAs -}}
{{- $sources = append $sources (dict "configMap" (dict "name" (printf "%s-client-cas" $name))) -}}
{{- end -}}
{{- if $a.tls.existingClientCASecret -}}
{{- $sources = append $sources (dict "secret" (dict "name" $a.tls.existingClientCASecret)) -}}
{{- else if $a.disableSecretCreation -}}
{{- $sources = append $sources (dict "secret" (dict "name" "allocator-client-ca" "optional" (not (empty $sources)))) -}}
{{- end -}}
{{- if not $sources -}}
{{- fail "No client would be trusted, because with these values the chart issues no client certificate. Set allocator.tls.existingClientCASecret or allocator.clientCAs, or turn mTLS off with allocator.disableMTLS." -}}
{{- end -}}
{{- end -}}

{{- $writesClient := has $tls.client (list "generated" "joined") -}}
{{- if and $a.tls.clientSecretNamespaces (not $writesClient) -}}
{{- fail "allocator.tls.clientSecretNamespaces is set, but with these values the chart issues no client certificate to copy." -}}
{{- end -}}
{{- $_ := set $tls "hasIssuer" (or $writesClient (eq $tls.server "generated")) -}}
{{ set $tls "clientCAs" $sources | toJson }}
{{- end -}}

{{/* Takes (list name text). */}}
{{- define "usher.requirePem" -}}
{{- if not (contains "-----BEGIN " (last .)) -}}
{{- fail (printf "allocator.%s is not PEM text. For a file, use --set-file." (first .)) -}}
{{- end -}}
{{- end -}}

{{/* What the server certificate covers, as JSON with dns and ips. */}}
{{- define "usher.serverNames" -}}
{{- $a := .Values.allocator -}}
{{- $own := include "usher.serviceHosts" . | fromJsonArray -}}
{{- $_ := include "usher.serviceType" . -}}
{{- range $a.tls.extraIPs -}}
{{- if not (regexMatch "^[0-9.]+$|:" .) }}{{ fail (printf "allocator.tls.extraIPs: %s is not an IP address. Names go in extraDNSNames." .) }}{{ end -}}
{{- end -}}
{{- $ips := without (list $a.service.loadBalancerIP $a.service.clusterIP | compact) "None" -}}
{{- range $a.tls.extraDNSNames -}}
{{- if or (regexMatch "^[0-9.]+$" .) (not (regexMatch "^(\\*\\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\\.?$" (lower .))) -}}
{{- fail (printf "allocator.tls.extraDNSNames: %q is not a DNS name. IP addresses go in extraIPs." .) -}}
{{- end -}}
{{- $own = append $own (lower . | trimSuffix ".") -}}
{{- end -}}
{{- with include "usher.clusterSet" . | fromJson }}{{ $own = concat $own .dns }}{{ $ips = concat $ips .ips }}{{ end -}}
{{ dict "dns" (uniq $own) "ips" (concat $ips ($a.tls.extraIPs | default list) | uniq) | toJson }}
{{- end -}}

{{/* Takes (list $ names). Not empty if the server certificate is the user's, can be read, and covers none of them. */}}
{{- define "usher.lacksNames" -}}
{{- $root := first . -}}
{{- $names := last . -}}
{{- $tls := include "usher.tls" $root | fromJson -}}
{{- $given := eq $tls.server "inline" | ternary $root.Values.allocator.tlsCert "" -}}
{{- if eq $tls.server "existing" -}}
{{- $given = lookup "v1" "Secret" $root.Release.Namespace $tls.serverSecret | dig "data" "tls.crt" "" | b64dec -}}
{{- end -}}
{{- with regexFind "BEGIN CERTIFICATE-----[^-]+" (toString $given) -}}
{{- /* Helm cannot parse a certificate, but its names stand in it as plain text. */ -}}
{{- $bytes := trimPrefix "BEGIN CERTIFICATE-----" . | nospace | b64dec -}}
{{- $isCovered := false -}}
{{- range $names -}}
{{- $isCovered = or $isCovered (contains . $bytes) (contains (regexReplaceAll "^[^.]+\\." . "*.") $bytes) -}}
{{- end -}}
{{- if not $isCovered }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* Takes root, name, data (already in base64), and optionally namespace and annotations. */}}
{{- define "usher.tlsSecret" }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
{{ include "usher.metadata" . }}
data: {{- toYaml .data | nindent 2 }}
{{- end -}}
