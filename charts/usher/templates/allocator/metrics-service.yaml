{{- if and .Values.allocator.install .Values.allocator.serviceMetrics.http.enabled }}
{{- $metrics := .Values.allocator.serviceMetrics }}
apiVersion: v1
kind: Service
{{ include "usher.metadata" (dict "root" . "name" (include "usher.metricsServiceName" .) "annotations" $metrics.annotations "labels" (dict "usher.dev/metrics" "true")) }}
spec:
  # A replica that is not ready is the one worth looking at.
  publishNotReadyAddresses: true
  selector: {{- include "usher.selector" (list . "allocator") | nindent 4 }}
  ports:
    - name: {{ $metrics.http.portName | quote }}
      protocol: TCP
      port: {{ int $metrics.http.port }}
      targetPort: metrics
{{- end }}
