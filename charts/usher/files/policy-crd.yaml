apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gameserverallocationpolicies.multicluster.agones.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: multicluster.agones.dev
  scope: Namespaced
  names:
    kind: GameServerAllocationPolicy
    plural: gameserverallocationpolicies
    singular: gameserverallocationpolicy
    shortNames: [gsap]
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Cluster, type: string, jsonPath: .spec.connectionInfo.clusterName }
        - { name: Priority, type: integer, jsonPath: .spec.priority }
        - { name: Weight, type: integer, jsonPath: .spec.weight }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [priority, weight]
              properties:
                priority: { type: integer, minimum: 0, description: Lower is tried first. }
                weight: { type: integer, minimum: 0, description: The share of calls within a priority. }
                connectionInfo:
                  type: object
                  required: [namespace]
                  properties:
                    clusterName: { type: string }
                    namespace: { type: string, description: Where that cluster's servers are. }
                    allocationEndpoints:
                      description: Leave out for this cluster.
                      type: array
                      items: { type: string }
                    secretName: { type: string, description: A Secret with the client certificate. }
                    serverCa: { type: string, format: byte }
