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
    {{- if and .Values.allocator.networkPolicy.from (include "usher.clusterSet" . | fromJson) }}
    {{- if not .Values.allocator.networkPolicy.clusterSetFrom }}
    {{- fail "allocator.networkPolicy.from could shut out the other clusters of the set. List their Pods in allocator.networkPolicy.clusterSetFrom, for example as [{ipBlock: {cidr: 10.8.0.0/14}}]." }}
    {{- end }}
    - ports:
        - port: {{ int .Values.allocator.service.grpc.targetPort }}
      from:
        - podSelector:
            matchLabels: {{- include "usher.selector" (list . "allocator") | nindent 14 }}
        {{- toYaml .Values.allocator.networkPolicy.clusterSetFrom | nindent 8 }}
    {{- end }}
    {{- range (include "usher.controlPlane" . | fromJson).ports }}
    - ports:
        - port: {{ int .targetPort }}
      {{- with .from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    {{- with .Values.monitoring.from }}
    - ports:
        - port: metrics
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
