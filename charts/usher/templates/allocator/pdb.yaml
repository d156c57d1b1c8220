{{- if and .Values.allocator.install .Values.allocator.pdb.enabled }}
{{- $pdb := .Values.allocator.pdb }}
{{- if and $pdb.minAvailable $pdb.maxUnavailable }}
{{- fail (printf "allocator.pdb.minAvailable=%v and allocator.pdb.maxUnavailable=%v exclude each other. Set one to null." $pdb.minAvailable $pdb.maxUnavailable) }}
{{- end }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "usher.metadata" (dict "root" . "name" (include "usher.allocator" .)) }}
spec:
  {{- if $pdb.minAvailable }}
  minAvailable: {{ toJson $pdb.minAvailable }}
  {{- else }}
  maxUnavailable: {{ kindIs "invalid" $pdb.maxUnavailable | ternary 1 $pdb.maxUnavailable | toJson }}
  {{- end }}
  # A Pod that is not ready serves nobody, and must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "usher.selector" (list . "allocator") | nindent 6 }}
{{- end }}
