{{- /* Policies only add up, so one that left a port as it was would open it. Hence no other value brings one. */}}
{{- $a := .Values.allocator }}
{{- $policy := $a.networkPolicy }}
{{- if and $a.install $policy.enabled }}
{{- if $a.hostNetwork }}
{{- fail "allocator.networkPolicy.enabled would hold nobody out, because no NetworkPolicy applies to Pods with allocator.hostNetwork. Use the nodes' firewall." }}
{{- end }}
{{- $own := dict "podSelector" (dict "matchLabels" (include "usher.selector" (list . "allocator") | fromYaml)) }}
{{- $apiPorts := list }}
{{- range include "usher.servicePorts" . | fromJsonArray }}{{ $apiPorts = append $apiPorts (int .targetPort) }}{{ end }}
{{- /* Each has ports, from, and the value that gives from if that is the user's. */}}
{{- $rules := list (dict "ports" (uniq $apiPorts) "from" $policy.from "value" "from") }}

{{- $isOpen := has "*" ($policy.from | default list) }}
{{- with include "usher.clusterSet" . | fromJson }}
{{- if or .peerPort (not $isOpen) }}
{{- if and $policy.from (not $policy.clusterSetFrom) }}
{{- fail "allocator.networkPolicy.enabled could shut out the other clusters of the set. List their Pods in allocator.networkPolicy.clusterSetFrom. docs/access.md says how." }}
{{- end }}
{{- if not .peerPort }}
{{- range $policy.clusterSetFrom }}
{{- /* An address range cannot tell Usher's Pods from their neighbours. */}}
{{- if and (or (kindIs "string" .) .ipBlock) (not (has . ($policy.from | default list))) }}
{{- fail (printf "allocator.networkPolicy.clusterSetFrom: every Pod in %s could call the API, whatever allocator.networkPolicy.from says. Set allocator.clusterSet.peerPort=8447 in every cluster, or add that entry to from. docs/access.md has the steps." (toJson .)) }}
{{- end }}
{{- end }}
{{- end }}
{{- $all := prepend ($policy.clusterSetFrom | default list) $own }}
{{- /* An address may still name the gRPC port, as while a set moves to the peers' port. */}}
{{- $rules = append $rules (dict "ports" (list $a.service.grpc.targetPort) "from" (empty .peerPort | ternary $all (list $own))) }}
{{- with .peerPort }}{{ $rules = append $rules (dict "ports" (list .) "from" $all) }}{{ end }}
{{- end }}
{{- end }}

{{- range (include "usher.controlPlane" . | fromJson).ports }}
{{- $rules = append $rules (dict "ports" (list .targetPort) "from" .from "value" "apiServerFrom") }}
{{- end }}
{{- with .Values.monitoring.from }}
{{- $rules = append $rules (dict "ports" (list $a.serviceMetrics.http.targetPort) "from" .) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "usher.metadata" (dict "root" . "name" (include "usher.allocator" .)) }}
spec:
  {{- toYaml $own | nindent 2 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $rules }}
    {{- if not .from }}
    {{- fail (printf "allocator.networkPolicy.%s is empty, which a NetworkPolicy takes to mean anyone. List who may connect, or write ['*'] for anyone." .value) }}
    {{- end }}
    - ports:
        {{- range .ports }}
        - port: {{ int . }}
        {{- end }}
      {{- if not (has "*" .from) }}
      from: {{- toYaml .from | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
