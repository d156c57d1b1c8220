apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: skirmish
spec:
  replicas: 1
  template:
    spec:
      ports:
        - { name: game, containerPort: 7654, protocol: TCP }
      counters:
        players: { capacity: 4 }
      lists:
        players: { capacity: 4 }
        expected: { capacity: 4 }
      template:
        spec:
          containers:
            - { name: game, image: example.com/skirmish:1 }
