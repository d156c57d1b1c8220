{{- $a := .Values.allocator }}
{{- $policy := $a.networkPolicy }}
{{- /* The webhook has no other guard, so it brings a policy of its own, which leaves the other ports open. */}}
{{- $isForWebhook := and (not $policy.enabled) (include "usher.fleetAutoscaler" . | fromJson).networkPolicy }}
{{- if and $isForWebhook (or $a.disableTLS $a.disableMTLS) }}
{{- fail "allocator.fleetAutoscaler.enabled brings a NetworkPolicy that leaves the API open to anyone, and this API asks for no client certificate. Set allocator.networkPolicy.enabled=true and list the callers in its from. If you write your own NetworkPolicies, set allocator.fleetAutoscaler.networkPolicy=false." }}
{{- end }}
{{- if and $a.install (or $policy.enabled $isForWebhook) }}
{{- $callers := and $policy.enabled $policy.from }}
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
      {{- with $callers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if and $callers (include "usher.clusterSet" . | fromJson) }}
    {{- if not $policy.clusterSetFrom }}
    {{- fail "allocator.networkPolicy.from could shut out the other clusters of the set. List their Pods in allocator.networkPolicy.clusterSetFrom, for example as [{ipBlock: {cidr: 10.8.0.0/14}}]." }}
    {{- end }}
    - ports:
        - port: {{ int $a.service.grpc.targetPort }}
      from:
        - podSelector:
            matchLabels: {{- include "usher.selector" (list . "allocator") | nindent 14 }}
        {{- toYaml $policy.clusterSetFrom | nindent 8 }}
    {{- end }}
    {{- range (include "usher.controlPlane" . | fromJson).ports }}
    - ports:
        - port: {{ int .targetPort }}
      {{- with .from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    {{- if $isForWebhook }}
    - ports:
        - port: metrics
    {{- else if .Values.monitoring.from }}
    - ports:
        - port: metrics
      from: {{- toYaml .Values.monitoring.from | nindent 8 }}
    {{- end }}
{{- end }}
