{{- if and .Values.allocator.install .Values.allocator.serviceExport.enabled }}
{{- $export := .Values.allocator.serviceExport }}
{{- $a := .Values.allocator }}
{{- $tls := include "usher.tls" . | fromJson }}
{{- $host := include "usher.clustersetHost" . }}

{{- /* The exported name leads to every cluster's Pods, so a CA that each cluster makes for itself fails most calls. */}}
{{- $share := "Give all clusters one CA, with allocator.tls.existingCASecret. docs/multi-cluster.md has the steps." }}
{{- if not $a.tls.existingCASecret }}
{{- if or (eq $tls.server "generated") (and (eq $tls.server "certManager") (not $a.tls.certManager.issuerRef)) }}
{{- fail (printf "allocator.serviceExport.enabled: each cluster would make a CA of its own, so clients could not verify %s. %s" $host $share) }}
{{- else if and (ne $tls.client "none") (eq (len $tls.clientCAs) 1) }}
{{- fail (printf "allocator.serviceExport.enabled: each cluster would trust only its own clients. %s" $share) }}
{{- end }}
{{- end }}

{{- $given := eq $tls.server "inline" | ternary $a.tlsCert "" }}
{{- if eq $tls.server "existing" }}
{{- $given = lookup "v1" "Secret" .Release.Namespace $tls.serverSecret | dig "data" "tls.crt" "" | b64dec }}
{{- end }}
{{- with regexFind "BEGIN CERTIFICATE-----[^-]+" (toString $given) }}
{{- /* Helm cannot parse a certificate, but its names stand in it as plain text. */}}
{{- $bytes := trimPrefix "BEGIN CERTIFICATE-----" . | nospace | b64dec }}
{{- if not (or (contains $host $bytes) (contains (printf "*.%s.svc.clusterset.local" $.Release.Namespace) $bytes)) }}
{{- fail (printf "allocator.serviceExport.enabled: the server certificate does not cover %s, so clients could not verify it. Issue it again with that name." $host) }}
{{- end }}
{{- end }}
apiVersion: {{ $export.apiGroup }}/{{ $export.version | default (eq $export.apiGroup "net.gke.io" | ternary "v1" "v1alpha1") }}
kind: ServiceExport
{{ include "usher.metadata" (dict "root" . "name" (include "usher.serviceName" .)) }}
{{- end }}
