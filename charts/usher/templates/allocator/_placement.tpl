{{/* Takes (list selector labels), and is empty unless the selector selects them. A label of "*" has every value. */}}
{{- define "usher.selects" -}}
{{- $labels := last . -}}
{{- $terms := (first .).matchExpressions | default list -}}
{{- range $key, $value := (first .).matchLabels -}}
{{- $terms = append $terms (dict "key" $key "operator" "In" "values" (list $value)) -}}
{{- end -}}
{{- $isSelected := true -}}
{{- range $terms -}}
{{- $exists := hasKey $labels .key -}}
{{- $value := get $labels .key -}}
{{- $isIn := and $exists (or (eq $value "*") (has $value (.values | default list))) -}}
{{- $holds := get (dict "In" $isIn "NotIn" (not $isIn) "Exists" $exists "DoesNotExist" (not $exists)) .operator -}}
{{- $isSelected = and $isSelected $holds -}}
{{- end -}}
{{- if $isSelected }}true{{ end -}}
{{- end -}}

{{/*
Takes (list $ term), and points the term at Usher's Pods if it selects the Agones allocator's in their place. Usher's Pods
cannot simply carry those labels, because Agones' Service would send them calls.
*/}}
{{- define "usher.adoptTerm" -}}
{{- $root := first . -}}
{{- $term := last . -}}
{{- $added := $root.Values.allocator.labels | default dict -}}
{{- $own := merge (include "usher.labels" (list $root "allocator") | fromYaml) $added -}}
{{- $agones := merge (dict "multicluster.agones.dev/role" "allocator" "app" "agones" "release" "*" "heritage" "Helm") $added -}}
{{- with $term.labelSelector -}}
{{- /* The app label follows Agones' nameOverride, so beside the role it may be anything. */ -}}
{{- if contains "multicluster.agones.dev/role" (toJson .) }}{{ $_ := set $agones "app" "*" }}{{ end -}}
{{- $namesAgones := regexMatch "multicluster.agones.dev/role|\"agones\"" (toJson .) -}}
{{- if and $namesAgones (include "usher.selects" (list . $agones)) (not (include "usher.selects" (list . $own))) -}}
{{- $_ := set $term "labelSelector" (dict "matchLabels" (include "usher.selector" (list $root "allocator") | fromYaml)) -}}
{{- $_ := unset (unset $term "namespaces") "namespaceSelector" -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The allocator's affinity and topologySpreadConstraints, as JSON. */}}
{{- define "usher.placement" -}}
{{- $a := .Values.allocator -}}
{{- $selector := dict "matchLabels" (include "usher.selector" (list . "allocator") | fromYaml) -}}
{{- $own := merge (include "usher.labels" (list . "allocator") | fromYaml) ($a.labels | default dict) -}}

{{- $onSystemNodes := dict "matchExpressions" (list (dict "key" "agones.dev/agones-system" "operator" "Exists")) -}}
{{- $preferred := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 1 "preference" $onSystemNodes)) -}}
{{- $affinity := $a.affinity | default (dict "nodeAffinity" $preferred) | deepCopy -}}
{{- range compact (list $affinity.podAffinity $affinity.podAntiAffinity) -}}
{{- range .requiredDuringSchedulingIgnoredDuringExecution }}{{ include "usher.adoptTerm" (list $ .) }}{{ end -}}
{{- range .preferredDuringSchedulingIgnoredDuringExecution }}{{ include "usher.adoptTerm" (list $ .podAffinityTerm) }}{{ end -}}
{{- end -}}

{{- $spread := $a.topologySpreadConstraints | default list | deepCopy -}}
{{- range $index, $constraint := $spread -}}
{{- if kindIs "invalid" .labelSelector }}{{ $_ := set . "labelSelector" $selector }}{{ end -}}
{{- include "usher.adoptTerm" (list $ .) -}}
{{- if not (include "usher.selects" (list .labelSelector $own)) -}}
{{- fail (printf "allocator.topologySpreadConstraints[%d].labelSelector selects no Pod of Usher's, so it would spread nothing. Leave it out, and the chart fills it in." $index) -}}
{{- end -}}
{{- end -}}
{{- if not $spread -}}
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" -}}
{{- $spread = append $spread (dict "topologyKey" . "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" $selector) -}}
{{- end -}}
{{- end -}}
{{ dict "affinity" $affinity "topologySpreadConstraints" $spread | toJson }}
{{- end -}}
