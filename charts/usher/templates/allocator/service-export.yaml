{{- if and .Values.allocator.install .Values.allocator.serviceExport.enabled }}
{{- $export := .Values.allocator.serviceExport }}
apiVersion: {{ $export.apiGroup }}/{{ $export.version | default (eq $export.apiGroup "net.gke.io" | ternary "v1" "v1alpha1") }}
kind: ServiceExport
{{ include "usher.metadata" (dict "root" . "name" (include "usher.serviceName" .)) }}
{{- end }}
