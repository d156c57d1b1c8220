{{/* How Pods are replaced, as JSON: maxConnectionAge, minReadySeconds and strategy. docs/load-balancing.md has the rule. */}}
{{- define "usher.rollout" -}}
{{- $a := .Values.allocator -}}
{{- $isHeadless := eq ($a.service.clusterIP | default "") "None" -}}
{{- $age := $isHeadless | ternary "30s" "1m" -}}
{{- if not (has (toString $a.maxConnectionAge) (list "" "<nil>")) }}{{ $age = toString $a.maxConnectionAge }}{{ end -}}

{{- $minReady := $a.minReadySeconds -}}
{{- if kindIs "invalid" $minReady -}}
{{- $epoch := toDate "2006-01-02" "2000-01-01" -}}
{{- $ageSeconds := sub (dateModify $age $epoch | unixEpoch) (unixEpoch $epoch) -}}
{{- /* A stock client resolves when a connection ends, up to a tenth late, and at most every 30 s. */ -}}
{{- $resolveEvery := div (mul $ageSeconds 11) 10 | max 30 | min 300 -}}
{{- if regexMatch "^[0.]+[a-z]*$" $age }}{{ $resolveEvery = 300 }}{{ end -}}
{{- $cache := kindIs "invalid" $a.dnsCacheSeconds | ternary 30 $a.dnsCacheSeconds -}}
{{- $minReady = $isHeadless | ternary (add $cache $resolveEvery 5) 0 -}}
{{- end -}}

{{- /* All new Pods wait out minReadySeconds together, so a rollout takes as long for ten as for one. */ -}}
{{- $surge := gt (int $minReady) 0 | ternary "100%" 1 -}}
{{- $strategy := $a.updateStrategy | default (dict "rollingUpdate" (dict "maxUnavailable" 0 "maxSurge" $surge)) -}}
{{ dict "maxConnectionAge" $age "minReadySeconds" (int $minReady) "strategy" $strategy | toJson }}
{{- end -}}
