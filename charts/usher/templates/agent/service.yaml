{{- if .Values.agent.enabled }}
apiVersion: v1
kind: Service
{{ include "usher.metadata" (dict "root" . "component" "agent" "name" (include "usher.agentServiceName" .) "annotations" .Values.agent.service.annotations) }}
spec:
  # Only the agent on a game's own node knows that game.
  internalTrafficPolicy: Local
  selector: {{- include "usher.selector" (list . "agent") | nindent 4 }}
  ports:
    - { name: grpc, port: 9357, targetPort: grpc }
    - { name: http, port: 9358, targetPort: http }
{{- end }}
