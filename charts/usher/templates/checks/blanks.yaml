{{- /* This renders nothing. Helm drops a key that is left blank, and for these that would lift a limit. */}}
{{- $a := .Values.allocator }}
{{- range list "namespaces" "clientPolicy.clients" "multiCluster.secretNames" "service.loadBalancerSourceRanges" "networkPolicy.enabled" }}
{{- $value := $a }}
{{- range splitList "." . }}{{ $value = index ($value | default dict) . }}{{ end }}
{{- if kindIs "invalid" $value }}
{{- fail (printf "allocator.%s is blank. Fill it in, or leave the line out to have no limit." .) }}
{{- end }}
{{- end }}
