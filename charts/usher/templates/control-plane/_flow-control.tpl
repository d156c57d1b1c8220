{{/*
Empty if not. Unless it is set, it is on wherever the chart makes other objects for the whole cluster. With
--reuse-values, a release from before this switch has no value for it.
*/}}
{{- define "usher.hasFlowControl" -}}
{{- $a := .Values.allocator -}}
{{- $given := dig "flowControl" "enabled" nil $a -}}
{{- $isClusterWide := or (empty $a.namespaces) (ne (toString $a.readNodes) "false") (include "usher.hasApiService" .) -}}
{{- $default := and .Values.rbac.create $isClusterWide (semverCompare ">=1.29-0" .Capabilities.KubeVersion.Version) -}}
{{- if and $a.install (kindIs "invalid" $given | ternary $default $given) }}true{{ end -}}
{{- end -}}

{{/*
How many GameServerAllocations may wait on each replica. Together they stay below what a quiet API server leaves to their
level, by a wide margin: 96 slots with the chart's 30 shares, and 56 where they share the sidecars'.
*/}}
{{- define "usher.mostWaiting" -}}
{{- $a := .Values.allocator -}}
{{- $replicas := $a.autoscaling.enabled | ternary $a.autoscaling.maxReplicas $a.replicas | default 3 -}}
{{- $withLevel := div (mul (dig "flowControl" "shares" 30 $a) 8) 5 -}}
{{ div (include "usher.hasFlowControl" . | empty | ternary 18 $withLevel) $replicas | max 1 }}
{{- end -}}

{{/* A priority level, and the FlowSchema that sends requests to it. Takes root, name, precedence, limited and rule. */}}
{{- define "usher.flow" -}}
{{- $name := printf "%s-%s" .name .root.Release.Namespace -}}
{{- $metadata := include "usher.metadata" (dict "root" .root "name" $name "clusterWide" true) }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
{{ $metadata }}
spec:
  type: Limited
  limited: {{- toYaml .limited | nindent 4 }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ $metadata }}
spec:
  priorityLevelConfiguration:
    name: {{ $name | quote }}
  matchingPrecedence: {{ .precedence }}
  distinguisherMethod:
    type: ByUser
  rules: {{- list .rule | toYaml | nindent 4 }}
{{- end -}}
