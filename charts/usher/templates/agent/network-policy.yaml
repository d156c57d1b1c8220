{{- if and .Values.agent.enabled (ne (toString (.Values.agent.networkPolicy | default dict).enabled) "false") }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "usher.metadata" (dict "root" . "component" "agent" "name" (include "usher.agent" .)) }}
spec:
  podSelector:
    matchLabels: {{- include "usher.selector" (list . "agent") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: grpc
        - port: http
      from:
        - namespaceSelector: {}
          podSelector:
            matchLabels:
              agones.dev/role: gameserver
        {{- with (.Values.agent.networkPolicy | default dict).extraFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with .Values.monitoring.from }}
    - ports:
        - port: metrics
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
