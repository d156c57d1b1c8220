{{- if .Values.agent.enabled }}
{{- with include "usher.agentPriorityClass" . }}
# Not system-node-critical, which some providers allow only in kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "usher.metadata" (dict "root" $ "component" "agent" "name" . "clusterWide" true) }}
value: 1000000
# It goes first when there is room, and evicts nothing to make some: that could be a running match.
preemptionPolicy: Never
description: The games on a node cannot do without its Usher agent.
{{- end }}
{{- end }}
