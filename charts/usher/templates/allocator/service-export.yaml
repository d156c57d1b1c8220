{{- if and .Values.allocator.install .Values.allocator.serviceExport.enabled }}
{{- $export := .Values.allocator.serviceExport }}
{{- $a := .Values.allocator }}
{{- $tls := include "usher.tls" . | fromJson }}
{{- $host := include "usher.clustersetHost" . }}

{{- /* The exported name leads to every cluster's Pods, so a CA that each cluster makes for itself fails most calls. */}}
{{- $share := "Give all clusters one CA, with allocator.tls.existingCASecret. docs/clusters.md has the steps." }}
{{- if not $a.tls.existingCASecret }}
{{- if or (eq $tls.server "generated") (and (eq $tls.server "certManager") (not $a.tls.certManager.issuerRef)) }}
{{- fail (printf "allocator.serviceExport.enabled: each cluster would make a CA of its own, so clients could not verify %s. %s" $host $share) }}
{{- else if and (ne $tls.client "none") (eq (len $tls.clientCAs) 1) }}
{{- fail (printf "allocator.serviceExport.enabled: each cluster would trust only its own clients. %s" $share) }}
{{- end }}
{{- end }}

{{- if include "usher.lacksNames" (list . (list $host)) }}
{{- fail (printf "allocator.serviceExport.enabled: the server certificate does not cover %s, so clients could not verify it. Issue it again with that name." $host) }}
{{- end }}
apiVersion: {{ $export.apiGroup }}/{{ $export.version | default (eq $export.apiGroup "net.gke.io" | ternary "v1" "v1alpha1") }}
kind: ServiceExport
{{ include "usher.metadata" (dict "root" . "name" (include "usher.serviceName" .)) }}
{{- end }}
