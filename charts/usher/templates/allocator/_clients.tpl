{{/*
Who may call, as JSON:
  hasPolicy, rules: the client policy
  further: the clients besides the matchmaker that the chart issues certificates for, each with the namespaces of its copies
*/}}
{{- define "usher.clients" -}}
{{- $a := .Values.allocator -}}
{{- $tls := include "usher.tls" . | fromJson -}}
{{- $given := $a.clientPolicy -}}
{{- $named := $a.clients | default dict -}}
{{- $set := include "usher.clusterSet" . | fromJson -}}
{{- $issues := ne $tls.client "none" -}}
{{- /* Rules count unless `enabled` is false, so that forgetting it cannot leave everything open. */ -}}
{{- $hasOwnPolicy := kindIs "bool" $given.enabled | ternary $given.enabled (not (empty $given.clients)) -}}
{{- $rules := $hasOwnPolicy | ternary ($given.clients | default list) list -}}
{{- $further := dict -}}

{{- if and $named (not $hasOwnPolicy) -}}
{{- if kindIs "bool" $given.enabled -}}
{{- fail "allocator.clients needs the client policy, but allocator.clientPolicy.enabled is false." -}}
{{- end -}}
{{- if gt (len $tls.clientCAs) ($issues | ternary 1 0) -}}
{{- fail "allocator.clients turns the client policy on, which would refuse the clients of your own CAs. Give those rules in allocator.clientPolicy.clients, and name matchmaker and operator in allocator.clients if you use them." -}}
{{- end -}}
{{- range $issues | ternary (list "matchmaker" "operator") list -}}
{{- if not (or (hasKey $named .) (eq . ($set.peerName | default ""))) }}{{ $rules = append $rules (dict "commonName" . "namespaces" (list "*")) }}{{ end -}}
{{- end -}}
{{- end -}}

{{- range $name, $client := $named -}}
{{- $rule := pick $client "namespaces" "tokenSha256" -}}
{{- if not (has "*" $client.calls) }}{{ $_ := set $rule "calls" $client.calls }}{{ end -}}
{{- $rules = append $rules (set $rule ($client.tokenSha256 | empty | ternary "commonName" "name") $name) -}}
{{- if $client.tokenSha256 -}}
{{- if $client.secretNamespaces }}{{ fail (printf "allocator.clients.%s has a token, so it has no Secret for secretNamespaces." $name) }}{{ end -}}
{{- else if not $issues -}}
{{- fail (printf "allocator.clients.%s needs a certificate, and with these values the chart issues none. Give it a tokenSha256, or name your own certificate in allocator.clientPolicy.clients." $name) -}}
{{- else if or (eq $name ($set.peerName | default "usher-peer")) (regexMatch "^key(-|$)" $name) -}}
{{- fail (printf "allocator.clients.%s: the chart has another use for that name." $name) -}}
{{- else if and $client.secretNamespaces (eq $name "matchmaker") -}}
{{- fail "The matchmaker's copies are in allocator.tls.clientSecretNamespaces." -}}
{{- else if and $client.secretNamespaces (eq $tls.client "certManager") -}}
{{- fail (printf "allocator.clients.%s.secretNamespaces is set, but cert-manager makes no copies." $name) -}}
{{- else if ne $name "matchmaker" -}}
{{- $_ := set $further $name (without ($client.secretNamespaces | default list) $.Release.Namespace) -}}
{{- end -}}
{{- end -}}

{{- /* The command line gets its own certificate only if that would be let in. */ -}}
{{- $hasPolicy := or $hasOwnPolicy (not (empty $named)) -}}
{{- $admitsOperator := not $hasPolicy -}}
{{- range $rules -}}
{{- $admitsOperator = or $admitsOperator (eq (.commonName | default "") "operator") -}}
{{- if and (not .tokenSha256) (or $a.disableTLS $a.disableMTLS) -}}
{{- fail "allocator.clientPolicy needs mTLS, but allocator.disableTLS or allocator.disableMTLS is true. Without mTLS, only tokens tell clients apart." -}}
{{- end -}}
{{- end -}}
{{- if and $hasPolicy $set (or $a.disableTLS $a.disableMTLS) -}}
{{- fail "In a cluster set, tokens need mTLS beside them, to tell who is a peer. Turn off allocator.disableTLS and allocator.disableMTLS." -}}
{{- end -}}
{{- if and $issues $admitsOperator (not (hasKey $further "operator")) (ne ($set.peerName | default "") "operator") -}}
{{- $_ := set $further "operator" list -}}
{{- end -}}
{{ dict "hasPolicy" $hasPolicy "rules" $rules "further" $further | toJson }}
{{- end -}}

{{/* Empty if not. */}}
{{- define "usher.hasClientPolicy" -}}
{{- if (include "usher.clients" . | fromJson).hasPolicy }}true{{ end -}}
{{- end -}}

{{/* The names of the client Secrets that each other namespace gets a copy of, as JSON. */}}
{{- define "usher.copies" -}}
{{- $secret := printf "%s-client" (include "usher.allocator" .) -}}
{{- $copies := dict -}}
{{- range without (.Values.allocator.tls.clientSecretNamespaces | default list) .Release.Namespace -}}
{{- $_ := set $copies . (list $secret) -}}
{{- end -}}
{{- range $name, $namespaces := (include "usher.clients" . | fromJson).further -}}
{{- range $namespaces }}{{ $_ := set $copies . (append (get $copies . | default list) (printf "%s-%s" $secret $name)) }}{{ end -}}
{{- end -}}
{{ toJson $copies }}
{{- end -}}
