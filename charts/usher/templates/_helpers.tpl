{{- define "usher.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- /* Short enough for the longest suffix, -allocator-metrics. */ -}}
{{- .Values.fullnameOverride | default $joined | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "usher.allocator" -}}
{{ include "usher.fullname" . }}-allocator
{{- end -}}

{{- define "usher.serviceName" -}}
{{ .Values.allocator.service.name | default (include "usher.allocator" .) }}
{{- end -}}

{{- define "usher.metricsServiceName" -}}
{{ .Values.allocator.serviceMetrics.name | default (printf "%s-metrics" (include "usher.allocator" .)) }}
{{- end -}}

{{- define "usher.serviceAccountName" -}}
{{ .Values.allocator.serviceAccount.name | default (include "usher.allocator" .) }}
{{- end -}}

{{- define "usher.image" -}}
{{- if regexMatch ":[^/]*$" .Values.image.repository -}}
{{- fail (printf "image.repository=%s ends in a tag. Put that in image.tag." .Values.image.repository) -}}
{{- end -}}
{{ .Values.image.repository }}:{{ include "usher.tag" (list . .Values.image.tag) }}
{{- end -}}

{{/* Takes (list $ tag). YAML hands Helm a tag of digits as a float, which would print as 2.0261225e+07. */}}
{{- define "usher.tag" -}}
{{- $tag := last . -}}
{{ kindIs "float64" $tag | ternary (int64 $tag) $tag | default (first .).Chart.AppVersion }}
{{- end -}}

{{/* Takes (list $ component). */}}
{{- define "usher.selector" -}}
{{- $root := first . -}}
app.kubernetes.io/name: {{ $root.Values.nameOverride | default $root.Chart.Name | quote }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes (list $ component). */}}
{{- define "usher.labels" -}}
{{- $root := first . -}}
{{ include "usher.selector" . }}
app.kubernetes.io/version: {{ include "usher.labelValue" $root.Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ include "usher.labelValue" (printf "%s-%s" $root.Chart.Name $root.Chart.Version) }}
{{- end -}}

{{/* A version may be long, and may hold a +, as Flux writes it. A label may not. */}}
{{- define "usher.labelValue" -}}
{{ regexReplaceAll "[^-\\w.]" . "_" | trunc 63 | trimAll "-_." | quote }}
{{- end -}}

{{/* An object's metadata. Takes (dict "root" $ "name" ...), and optionally component, namespace, labels and annotations. */}}
{{- define "usher.metadata" -}}
{{- $own := include "usher.labels" (list .root (.component | default "allocator")) | fromYaml -}}
metadata:
  name: {{ .name | quote }}
  {{- if not .clusterWide }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- merge $own (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* Takes (list $ apiVersion kind component). The release's object in the cluster, whatever its name, as JSON. */}}
{{- define "usher.live" -}}
{{- $root := first . -}}
{{- $wanted := list $root.Release.Name (last .) -}}
{{- $found := dict -}}
{{- if $root.Release.IsUpgrade -}}
{{- range (lookup (index . 1) (index . 2) $root.Release.Namespace "").items -}}
{{- $held := list (dig "annotations" "meta.helm.sh/release-name" "" .metadata) (dig "labels" "app.kubernetes.io/component" "" .metadata) -}}
{{- /* A chart that depends on this one has the same release. */ -}}
{{- if and (deepEqual $held $wanted) (hasPrefix (print $root.Chart.Name "-") (dig "labels" "helm.sh/chart" "" .metadata)) }}{{ $found = . }}{{ end -}}
{{- end -}}
{{- end -}}
{{ toJson $found }}
{{- end -}}

{{/* A role and its binding. Takes root, name, account, rules and component; with no namespace they are cluster-wide. */}}
{{- define "usher.grant" -}}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" -}}
{{- /* The release's namespace keeps two releases of one name apart. */ -}}
{{- $name := printf "%s-%s" .name .root.Release.Namespace -}}
{{- $metadata := include "usher.metadata" (merge (dict "name" $name "clusterWide" (empty .namespace)) (pick . "root" "namespace" "component")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{/* Takes (list group resource verb...). */}}
{{- define "usher.rule" -}}
{{ dict "apiGroups" (list (index . 0)) "resources" (list (index . 1)) "verbs" (slice . 2) | toJson }}
{{- end -}}

{{/* A container's env. Takes (list settings userEnv); a variable that the user sets replaces the chart's. */}}
{{- define "usher.env" -}}
{{- $overridden := dict -}}
{{- range last . }}{{ $_ := set $overridden .name true }}{{ end -}}
{{- $env := list -}}
{{- range $name, $value := first . -}}
{{- if not (or (hasKey $overridden $name) (kindIs "invalid" $value)) -}}
{{- $source := kindIs "map" $value | ternary (dict "valueFrom" (dict "fieldRef" $value)) (dict "value" (toString $value)) -}}
{{- $env = append $env (set $source "name" $name) -}}
{{- end -}}
{{- end -}}
{{ concat $env (last . | default list) | toYaml }}
{{- end -}}

{{- define "usher.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end -}}

{{/* Loading takes about two seconds of CPU, which under a low limit is longer than the liveness probe waits. */}}
{{- define "usher.startupProbe" -}}
startupProbe:
  httpGet: { path: /live, port: metrics }
  periodSeconds: 1
  timeoutSeconds: 3
  failureThreshold: 180
{{- end -}}

{{- define "usher.pullSecrets" -}}
{{- $secrets := list -}}
{{- range .Values.image.pullSecrets }}{{ $secrets = append $secrets (dict "name" .) }}{{ end -}}
imagePullSecrets: {{ toJson $secrets }}
{{- end -}}
