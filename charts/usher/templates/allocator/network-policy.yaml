{{- if and .Values.allocator.install .Values.allocator.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "usher.metadata" (dict "root" . "name" (include "usher.allocator" .)) }}
spec:
  podSelector:
    matchLabels: {{- include "usher.selector" (list . "allocator") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        {{- range include "usher.servicePorts" . | fromJsonArray }}
        - port: {{ int .targetPort }}
        {{- end }}
      {{- with .Values.allocator.networkPolicy.from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with .Values.monitoring.from }}
    - ports:
        - port: metrics
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
