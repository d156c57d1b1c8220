# Only what Usher reads and writes is typed. Everything else is kept as given.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gameservers.agones.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: agones.dev
  scope: Namespaced
  names: { kind: GameServer, plural: gameservers, singular: gameserver, shortNames: [gs] }
  versions:
    - name: v1
      served: true
      storage: true
      selectableFields:
        - jsonPath: .status.state
        - jsonPath: .status.nodeName
      additionalPrinterColumns:
        - { name: State, type: string, jsonPath: .status.state }
        - { name: Address, type: string, jsonPath: .status.address }
        - { name: Port, type: integer, jsonPath: '.status.ports[0].port' }
        - { name: Node, type: string, jsonPath: .status.nodeName }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                ports:
                  type: array
                  nullable: true
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name: { type: string }
                      containerPort: { type: integer, minimum: 0, maximum: 65535 }
                      hostPort: { type: integer, minimum: 0, maximum: 65535 }
                health:
                  type: object
                  properties:
                    disabled: { type: boolean }
                    initialDelaySeconds: { type: integer, minimum: 0, maximum: 2147483647 }
                    periodSeconds: { type: integer, minimum: 0, maximum: 2147483647 }
                    failureThreshold: { type: integer, minimum: 1, maximum: 2147483647 }
                counters: &counters
                  type: object
                  nullable: true
                  additionalProperties:
                    type: object
                    properties:
                      count: { type: integer, minimum: 0, default: 0 }
                      capacity: { type: integer, minimum: 0, default: 1000 }
                lists: &lists
                  type: object
                  nullable: true
                  additionalProperties:
                    type: object
                    properties:
                      capacity: { type: integer, minimum: 0, maximum: 1000, default: 1000 }
                      values: { type: array, maxItems: 1000, x-kubernetes-list-type: set, items: { type: string } }
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                state: { type: string }
                nodeName: { type: string }
                address: { type: string }
                reservedUntil: { type: string, format: date-time, nullable: true }
                addresses:
                  type: array
                  nullable: true
                  items: { type: object, properties: { type: { type: string }, address: { type: string } } }
                ports:
                  type: array
                  nullable: true
                  items: { type: object, properties: { name: { type: string }, port: { type: integer } } }
                counters: *counters
                lists: *lists
