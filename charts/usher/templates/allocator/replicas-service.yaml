{{- with include "usher.fleetAutoscaler" . | fromJson }}
# The replicas find each other by this name, to swap their counts of calls.
apiVersion: v1
kind: Service
{{ include "usher.metadata" (dict "root" $ "name" .replicasService) }}
spec:
  clusterIP: None
  selector: {{- include "usher.selector" (list $ "allocator") | nindent 4 }}
  ports:
    - name: demand
      protocol: TCP
      port: {{ int .demandPort }}
{{- end }}
