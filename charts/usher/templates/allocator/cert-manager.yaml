{{- if and .Values.allocator.install (eq (include "usher.tls" . | fromJson).server "certManager") }}
{{- $a := .Values.allocator }}
{{- $name := include "usher.allocator" . }}
{{- $names := include "usher.serverNames" . | fromJson }}
{{- $wantsClient := and $a.generateClientTLS (not $a.disableMTLS) }}
{{- if $wantsClient }}
{{- /* The allocator trusts the CA's Secret itself, so another Secret would lock every client out at once. */}}
{{- $before := include "usher.live" (list . "apps/v1" "Deployment" "allocator") | fromJson | dig "spec" "template" "spec" "volumes" list }}
{{- $trusted := dict }}
{{- range $before }}
{{- range dig "projected" "sources" list . }}
{{- if contains "usher-chart-ca.crt" (toJson .) }}{{ $trusted = .secret }}{{ end }}
{{- end }}
{{- end }}
{{- with $trusted }}
{{- $caSecret := (include "usher.tls" $ | fromJson).caSecret }}
{{- $old := lookup "v1" "Secret" $.Release.Namespace .name | dig "data" (first .items).key "" | b64dec | nospace }}
{{- $new := lookup "v1" "Secret" $.Release.Namespace $caSecret | dig "data" "tls.crt" "" | b64dec | nospace }}
{{- if not (contains (regexFind "BEGINCERTIFICATE-----[^-]+" $old) $new) }}
{{- fail (printf "The Secret %s lacks the CA in %s, so every running client would be refused. Put both CAs in its tls.crt, and name it in allocator.tls.existingCASecret, as docs/access.md says." $caSecret .name) }}
{{- end }}
{{- end }}
{{- end }}
{{- $privateCa := dict "name" (printf "%s-ca" $name) "kind" "Issuer" }}
{{- if or $wantsClient (not $a.tls.certManager.issuerRef) }}
{{- /* Clients get a CA of their own: a shared issuer would admit everyone it has ever signed for. */}}
{{- if not $a.tls.existingCASecret }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "usher.metadata" (dict "root" . "name" (printf "%s-self-signed" $name)) }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "usher.metadata" (dict "root" . "name" $privateCa.name) }}
spec:
  isCA: true
  commonName: {{ $name }} CA
  secretName: {{ $privateCa.name }}
  duration: 87600h
  privateKey:
    rotationPolicy: Never
  issuerRef:
    name: {{ $name }}-self-signed
    kind: Issuer
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "usher.metadata" (dict "root" . "name" $privateCa.name) }}
spec:
  ca:
    secretName: {{ $a.tls.existingCASecret | default $privateCa.name | quote }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "usher.metadata" (dict "root" . "name" (printf "%s-tls" $name)) }}
spec:
  secretName: {{ $name }}-tls
  duration: {{ $a.tls.certManager.duration }}
  dnsNames: {{- toYaml $names.dns | nindent 4 }}
  {{- with $names.ips }}
  ipAddresses: {{- toYaml . | nindent 4 }}
  {{- end }}
  usages: [digital signature, key encipherment, server auth]
  issuerRef: {{- $a.tls.certManager.issuerRef | default $privateCa | toYaml | nindent 4 }}
{{- if $wantsClient }}
{{- range $client := prepend (keys (include "usher.clients" . | fromJson).further | sortAlpha) "matchmaker" }}
{{- $suffix := eq $client "matchmaker" | ternary "" (printf "-%s" $client) }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "usher.metadata" (dict "root" $ "name" (printf "%s-client%s" $name $suffix)) }}
spec:
  {{- /* cert-manager's ca.crt is the client's own CA. If the server has another, Usher's issuer joins the two. */}}
  secretName: {{ $name }}-client{{ if $a.tls.certManager.issuerRef }}-key{{ end }}{{ $suffix }}
  duration: {{ $a.tls.certManager.duration }}
  commonName: {{ quote $client }}
  usages: [digital signature, key encipherment, client auth]
  issuerRef: {{- toYaml $privateCa | nindent 4 }}
{{- end }}
{{- end }}
{{- with (include "usher.peer" . | fromJson).secret }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "usher.metadata" (dict "root" $ "name" .) }}
spec:
  secretName: {{ . }}
  duration: {{ $a.tls.certManager.duration }}
  commonName: {{ (include "usher.clusterSet" $ | fromJson).peerName | quote }}
  usages: [digital signature, key encipherment, client auth]
  issuerRef: {{- toYaml $privateCa | nindent 4 }}
{{- end }}
{{- end }}
