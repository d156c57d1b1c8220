{{/*
Takes (list $ name value), and gives the duration that the allocator will run with: that of allocator.env, or else the
chart's value. Other numbers are worked out from it, so the chart must be able to read it.
*/}}
{{- define "usher.durationSetting" -}}
{{- $name := index . 1 -}}
{{- $value := last . -}}
{{- range (first .).Values.allocator.env -}}
{{- if eq .name $name -}}
{{- $value = .value | default "" | toString | trim -}}
{{- if not (regexMatch "^(0|([0-9]*\\.?[0-9]+(ns|us|ms|s|m|h))+)$" $value) -}}
{{- fail (printf "allocator.env: %s must have a value such as 30s, written out, because the chart paces rollouts by it." $name) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{ $value }}
{{- end -}}

{{/* A duration, in whole seconds. */}}
{{- define "usher.seconds" -}}
{{- $epoch := toDate "2006-01-02" "2000-01-01" -}}
{{ sub (dateModify . $epoch | unixEpoch) (unixEpoch $epoch) }}
{{- end -}}

{{/*
How Pods are replaced, as JSON: settings, graceSeconds, minReadySeconds and strategy. docs/clients.md has the rule.
*/}}
{{- define "usher.rollout" -}}
{{- $a := .Values.allocator -}}
{{- $isHeadless := eq ($a.service.clusterIP | default "") "None" -}}
{{- /* Only the clients of a headless Service need renewals, and a proxy can lose a call at each. */ -}}
{{- $age := $isHeadless | ternary "30s" "0" -}}
{{- if not (has (toString $a.maxConnectionAge) (list "" "<nil>")) }}{{ $age = toString $a.maxConnectionAge }}{{ end -}}
{{- $settings := dict "MAX_CONNECTION_AGE" $age "READINESS_SHUTDOWN_DURATION" (printf "%ds" (int $a.drainSeconds)) "SHUTDOWN_TIMEOUT" "45s" -}}

{{- $grace := 5 -}}
{{- range list "READINESS_SHUTDOWN_DURATION" "SHUTDOWN_TIMEOUT" -}}
{{- $grace = include "usher.durationSetting" (list $ . (get $settings .)) | include "usher.seconds" | add $grace -}}
{{- end -}}

{{- $minReady := $a.minReadySeconds -}}
{{- if and (kindIs "invalid" $minReady) $isHeadless -}}
{{- $age = include "usher.durationSetting" (list . "MAX_CONNECTION_AGE" $age) -}}
{{- /* A stock client resolves when a connection ends, up to a tenth late, and at most every 30 s. */ -}}
{{- $resolveEvery := div (mul (include "usher.seconds" $age) 11) 10 | max 30 | min 300 -}}
{{- if regexMatch "^[0.]+[a-z]*$" $age }}{{ $resolveEvery = 300 }}{{ end -}}
{{- $minReady = add (kindIs "invalid" $a.dnsCacheSeconds | ternary 30 $a.dnsCacheSeconds) $resolveEvery 5 -}}
{{- end -}}

{{- /* All new Pods wait out minReadySeconds together, so a rollout takes as long for ten as for one. */ -}}
{{- $safe := dict "maxUnavailable" 0 "maxSurge" (gt (int $minReady) 0 | ternary "100%" 1) -}}
{{- $strategy := $a.updateStrategy | default (dict "rollingUpdate" $safe) | deepCopy -}}
{{- if $isHeadless -}}
{{- $why := "lets old Pods leave before clients of a headless Service know the new ones, and their calls would fail." -}}
{{- if eq ($strategy.type | default "") "Recreate" -}}
{{- fail (printf "allocator.updateStrategy.type=Recreate %s Use RollingUpdate." $why) -}}
{{- end -}}
{{- /* What is left out would be Kubernetes' 25%. */ -}}
{{- range $key, $value := $strategy.rollingUpdate }}{{ if not (kindIs "invalid" $value) }}{{ $_ := set $safe $key $value }}{{ end }}{{ end -}}
{{- $isZero := dict "0" true "0%" true -}}
{{- if not (get $isZero (toString $safe.maxUnavailable)) -}}
{{- fail (printf "allocator.updateStrategy.rollingUpdate.maxUnavailable=%v %s Set it to 0." $safe.maxUnavailable $why) -}}
{{- else if get $isZero (toString $safe.maxSurge) -}}
{{- fail (printf "allocator.updateStrategy.rollingUpdate.maxSurge=0 %s Set it to 1 or more." $why) -}}
{{- end -}}
{{- $_ := set $strategy "rollingUpdate" $safe -}}
{{- end -}}
{{ dict "settings" $settings "graceSeconds" $grace "minReadySeconds" (int $minReady) "strategy" $strategy | toJson }}
{{- end -}}

{{/*
The Deployment's replicas, or nothing. A count that is left to an autoscaler is repeated from the cluster, because Helm
removes a field that the last revision had, and Kubernetes then starts again from 1.
*/}}
{{- define "usher.replicas" -}}
{{- $a := .Values.allocator -}}
{{- if or $a.autoscaling.enabled (kindIs "invalid" $a.replicas) -}}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace (include "usher.allocator" .) -}}
{{ max .spec.replicas ($a.autoscaling.enabled | ternary $a.autoscaling.minReplicas 0) }}
{{- end -}}
{{- else -}}
{{ int $a.replicas }}
{{- end -}}
{{- end -}}
