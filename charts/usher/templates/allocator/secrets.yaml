{{- if .Values.allocator.install }}
{{- $a := .Values.allocator }}
{{- $name := include "usher.allocator" . }}
{{- $tls := include "usher.tls" . | fromJson }}
{{- if eq $tls.server "inline" }}
{{- include "usher.tlsSecret" (dict "root" . "name" $tls.serverSecret "data" (dict "tls.crt" (b64enc $a.tlsCert) "tls.key" (b64enc $a.tlsKey))) }}
{{- end }}

{{- /*
The issuer's Secrets are not rendered. But Helm deletes what the last revision had and this one lacks, unless it is
marked to be kept. So a Secret that Helm still owns is rendered once more, as it stands, with that mark.
*/}}
{{- $places := list (list .Release.Namespace (printf "%s-ca" $name)) (list .Release.Namespace (printf "%s-tls" $name)) }}
{{- range prepend ($a.tls.clientSecretNamespaces | default list) .Release.Namespace | uniq }}
{{- $places = append $places (list . (printf "%s-client" $name)) }}
{{- end }}
{{- range $places }}
{{- $live := lookup "v1" "Secret" (first .) (last .) }}
{{- $marks := dig "metadata" "annotations" dict $live }}
{{- $isIssued := or (hasKey $marks "usher.dev/issued-for") (hasSuffix "-ca" (last .)) }}
{{- if and $isIssued (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (not (hasKey $marks "helm.sh/resource-policy")) }}
{{- $annotations := set (pick $marks "usher.dev/issued-for") "helm.sh/resource-policy" "keep" }}
{{- include "usher.tlsSecret" (dict "root" $ "name" (last .) "namespace" (first .) "data" $live.data "annotations" $annotations) }}
{{- end }}
{{- end }}
{{- end }}
