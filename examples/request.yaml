# For `usher allocate --file examples/request.yaml`: two seats in a running match, or else in a new one.
namespace: default
gameServerSelectors:
  - gameServerState: ALLOCATED
    matchLabels:
      agones.dev/fleet: arena
    counters:
      players:
        minAvailable: 2
  - matchLabels:
      agones.dev/fleet: arena
counters:
  players:
    action: Increment
    amount: 2
metadata:
  annotations:
    map: harbour
