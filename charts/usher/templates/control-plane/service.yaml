{{- with include "usher.controlPlane" . | fromJson }}
apiVersion: v1
kind: Service
{{ include "usher.metadata" (dict "root" $ "name" .service) }}
spec:
  # The API server cannot call a headless Service.
  type: ClusterIP
  selector: {{- include "usher.selector" (list $ "allocator") | nindent 4 }}
  ports:
    {{- range .ports }}
    {{- if .port }}
    - name: {{ .name }}
      protocol: TCP
      port: {{ int .port }}
      # By name, so that Pods from before this port get no calls.
      targetPort: {{ .name }}
    {{- end }}
    {{- end }}
{{- end }}
