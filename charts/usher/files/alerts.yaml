# The chart replaces SCOPE by the release's job and namespace. docs/operations.md says what to do for each alert.
groups:
  - name: usher
    rules:
      - alert: UsherNoReadyReplica
        expr: absent(usher_ready{SCOPE} == 1)
        for: 1m
        labels: { severity: critical }
        annotations: { summary: No Usher replica is ready. }
      - alert: UsherAllocationApiUnserved
        # A cluster without Agones never served it.
        expr: >-
          max(usher_allocation_api_served{SCOPE}) == 0
          and max(max_over_time(usher_allocation_api_served{SCOPE}[1d])) == 1
        for: 1m
        labels: { severity: critical }
        annotations: { summary: Nobody answers GameServerAllocations. }
      - alert: UsherWatchStale
        expr: usher_watch_stale_seconds{SCOPE} > 30
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.pod }} cannot watch GameServers.' }
      - alert: UsherCallsFailing
        expr: >-
          sum(rate(usher_calls_total{SCOPE,code=~"UNAVAILABLE|ABORTED|DEADLINE_EXCEEDED|INTERNAL"}[5m]))
          / sum(rate(usher_calls_total{SCOPE}[5m])) > 0.02
        for: 2m
        labels: { severity: critical }
        annotations: { summary: Over 2% of allocations fail for reasons other than capacity. }
      - alert: UsherOverloaded
        expr: sum by (reason) (rate(usher_shed_calls_total{SCOPE}[2m])) > 0.1
        for: 1m
        labels: { severity: warning }
        annotations: { summary: 'Usher refuses calls for overload. The reason is {{ $labels.reason }}.' }
      - alert: UsherNoCapacity
        expr: >-
          sum(rate(usher_calls_total{SCOPE,code="NO_CAPACITY"}[5m]))
          / sum(rate(usher_calls_total{SCOPE}[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations: { summary: Over 5% of allocations find no server. }
      - alert: UsherGrantsLapsing
        # A partial lapse is one player's no-show, and says nothing against the build.
        expr: >-
          sum(increase(usher_lapses_total{SCOPE,outcome!="partial"}[10m])) >= 3
          and sum(increase(usher_lapses_total{SCOPE,outcome!="partial"}[10m]))
          / sum(increase(usher_pending_grants_total{SCOPE}[10m])) > 0.2
        for: 2m
        labels: { severity: critical }
        annotations: { summary: Over 20% of pending grants lapse. A game build may be broken. }
      - alert: UsherWritesSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(usher_write_duration_seconds_bucket{SCOPE}[5m]))) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations: { summary: The API server takes over 500 ms for a tenth of writes. }
      - alert: UsherGiveBackFailing
        expr: >-
          min_over_time(usher_give_backs_pending{SCOPE}[5m]) > 0
          or increase(usher_give_backs_total{SCOPE,outcome="failed"}[15m]) > 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.pod }} cannot give back unanswered grants.' }
      - alert: UsherBadAnnotation
        expr: max by (gameserver_namespace, fleet, annotation) (usher_badly_annotated_servers{SCOPE}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          { summary: '{{ $labels.annotation }} is wrong for {{ $labels.fleet }}, so its servers do not end.' }
      - alert: UsherBuildNeverCounts
        expr: min by (gameserver_namespace, fleet) (usher_never_counting_servers{SCOPE}) >= 3
        for: 30m
        labels: { severity: warning }
        annotations:
          { summary: 'A build of {{ $labels.fleet }} has shown no player, so its servers are not reclaimed.' }
      - alert: UsherLacksRight
        # Usher can do without the other resources, and those rights may be withheld on purpose.
        expr: increase(usher_forbidden_requests_total{SCOPE,resource=~"gameservers|events"}[10m]) > 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: 'Usher may not {{ $labels.verb }} {{ $labels.resource }}.' }
      - alert: UsherLedgerLost
        expr: increase(usher_lost_ledgers_total{SCOPE}[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: Something removes Usher's annotations. Idempotency keys and give-backs do not hold. }
      - alert: UsherStoreRestored
        expr: increase(usher_store_restores_total{SCOPE}[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.pod }} found that etcd has gone back in time.' }
      - alert: UsherCertificateExpiring
        expr: min by (role, file) (usher_certificate_expiry_timestamp_seconds{SCOPE}) - time() < 21 * 86400
        labels: { severity: warning }
        annotations: { summary: 'The {{ $labels.role }} certificate {{ $labels.file }} expires within 21 days.' }
      - alert: UsherBadReload
        expr: increase(usher_reload_failures_total{SCOPE}[30m]) > 0
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.pod }} refused an update of {{ $labels.setting }}.' }
      - alert: UsherCannotSizeFleet
        expr: sum by (code) (rate(usher_autoscaler_calls_total{SCOPE,code!="OK"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: 'The autoscaler webhook answers with {{ $labels.code }}.' }
      - alert: UsherFleetAtMaximum
        expr: max by (gameserver_namespace, fleet) (usher_fleet_size_wanted{SCOPE} - usher_fleet_size_maximum{SCOPE}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          { summary: 'The Fleet {{ $labels.fleet }} needs {{ $value }} more servers than its maximum allows.' }
      - alert: UsherFleetNotSized
        expr: min by (gameserver_namespace, fleet) (usher_fleet_missed_syncs{SCOPE}) > 3
        for: 5m
        labels: { severity: warning }
        annotations: { summary: 'Usher does not size the Fleet {{ $labels.fleet }}, which may be on its Buffer.' }
      - alert: UsherReplicaUnheard
        # Each rollout holds shrinking for a minute or two.
        expr: max(usher_shrinking_held{SCOPE,reason="unheard"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: A replica's calls are unknown to another. Fleets may be too small and do not shrink. }
      - alert: UsherPeerDown
        expr: max by (policy, peer_endpoint) (usher_peer_up{SCOPE}) == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: 'No replica can use policy {{ $labels.policy }} at {{ $labels.peer_endpoint }}.' }
      - alert: UsherClusterUnreachable
        expr: max by (cluster_name) (usher_cluster_set_up{SCOPE}) == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: 'No replica can reach the cluster {{ $labels.cluster_name }}.' }
      - alert: UsherClusterSetNoCertificate
        expr: usher_cluster_set_problems{SCOPE,problem="no_certificate"} > 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: '{{ $labels.pod }} has no usable peer certificate.' }
      - alert: UsherClusterSetUnresolved
        # A first export takes minutes to reach DNS.
        expr: max(usher_cluster_set_problems{SCOPE,problem="unresolved"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: A name of the cluster set does not resolve. }
      - alert: UsherClusterSetSilentAddress
        expr: max(usher_cluster_set_problems{SCOPE,problem="silent_address"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: An address of the cluster set has never answered. }
      - alert: UsherClusterSetRefused
        expr: max(usher_cluster_set_problems{SCOPE,problem="refused"}) > 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: Another cluster does not accept this one as a peer. }
      - alert: UsherClusterSetOutside
        # An upgrade that turns the set on reaches the clusters one by one.
        expr: max(usher_cluster_set_problems{SCOPE,problem="outside"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: A cluster behind the set's name answers only for itself. }
      - alert: UsherClusterSetOneSided
        expr: usher_cluster_set_problems{SCOPE,problem="one_sided"} > 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.pod }} cannot reach a cluster that its siblings do.' }
      - alert: UsherClusterSetSameName
        expr: max(usher_cluster_set_problems{SCOPE,problem="same_name"}) > 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: Two clusters of the set claim one name. }
