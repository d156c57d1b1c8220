{{- if and .Values.allocator.install .Values.allocator.clientCAs }}
apiVersion: v1
kind: ConfigMap
{{ include "usher.metadata" (dict "root" . "name" (printf "%s-client-cas" (include "usher.allocator" .))) }}
data:
  {{- range $file, $pem := .Values.allocator.clientCAs }}
  {{- if contains "PRIVATE KEY" $pem }}{{ fail (printf "allocator.clientCAs.%s holds a private key. Give only the certificate." $file) }}{{ end }}
  {{- include "usher.requirePem" (list (printf "clientCAs.%s" $file) $pem) }}
  {{- /* Usher reads only *.crt and *.pem. */}}
  {{ regexMatch "\\.(crt|pem)$" $file | ternary $file (printf "%s.crt" $file) | quote }}: {{ toJson $pem }}
  {{- end }}
{{- end }}
