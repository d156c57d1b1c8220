# For `usher dev --fleet examples/fleet.yaml`.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
  annotations:
    usher.dev/players: connected
    usher.dev/empty-for: 10m
spec:
  replicas: 5
  template:
    metadata:
      labels:
        mode: ctf
    spec:
      ports:
        - name: game
          containerPort: 7654
      counters:
        players:
          capacity: 10
        connected:
          capacity: 10
      lists:
        players:
          capacity: 10
        expected:
          capacity: 10
        parties:
          capacity: 8
      template:
        spec:
          containers:
            - name: game
              image: example.com/arena:1
