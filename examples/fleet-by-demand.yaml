# A Fleet that Usher sizes by demand, for `usher dev --fleet`. On a cluster, use the FleetAutoscaler that Helm prints.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
  annotations:
    usher.dev/max-replicas: '20'
spec:
  template:
    spec:
      ports:
        - { name: game, containerPort: 7777 }
      template:
        spec:
          containers:
            - { name: game, image: example.com/arena:1 }
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: arena
spec:
  fleetName: arena
  sync:
    type: FixedInterval
    fixedInterval: { seconds: 2 }
  policy:
    type: Webhook
    webhook:
      service: { namespace: usher, name: usher-control-plane, path: /scale }
