{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/*-crd.yaml" }}
---
{{ $.Files.Get $path | fromYaml | toYaml }}
{{- end }}
{{- end }}
