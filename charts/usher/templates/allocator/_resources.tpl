{{/* A Kubernetes quantity, as a number. */}}
{{- define "usher.quantity" -}}
{{- $suffix := regexFind "[A-Za-z]*$" (toString .) -}}
{{- $scales := dict "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{ mulf (toString . | trimSuffix $suffix | float64) (get $scales $suffix | default 1) }}
{{- end -}}

{{/*
Helm merges a user's resources into the chart's, so a low limit can meet a higher default request, which Kubernetes
refuses. The default gives way. Takes (list resources defaults); the defaults must be those of values.yaml.
*/}}
{{- define "usher.resources" -}}
{{- $resources := first . | default dict | deepCopy -}}
{{- $defaults := last . -}}
{{- range $name, $limit := $resources.limits -}}
{{- $request := dig "requests" $name 0 $resources -}}
{{- if and $limit (gt (include "usher.quantity" $request | float64) (include "usher.quantity" $limit | float64)) -}}
{{- if eq (toString $request) (dig "requests" $name "" $defaults) }}{{ $_ := unset $resources.requests $name -}}
{{- else if eq (toString $limit) (dig "limits" $name "" $defaults) }}{{ $_ := unset $resources.limits $name -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{ toYaml $resources }}
{{- end -}}
