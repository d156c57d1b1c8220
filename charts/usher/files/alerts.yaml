# Prometheus can load this file as it is. The chart narrows job!="" to its own release, and sets where docs/ is.
groups:
  - name: usher
    rules:
      - alert: UsherNoReadyReplica
        expr: absent(usher_ready{job!=""} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No Usher replica is ready.
          runbook_url: docs/alerts.md#ushernoreadyreplica
      - alert: UsherAllocationApiUnserved
        # A cluster without Agones never served it.
        expr: >-
          max(usher_allocation_api_served{job!=""}) == 0
          and max(max_over_time(usher_allocation_api_served{job!=""}[1d])) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Nobody answers GameServerAllocations.
          runbook_url: docs/alerts.md#usherallocationapiunserved
      - alert: UsherWatchStale
        expr: usher_watch_stale_seconds{job!=""} > 30
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.pod }} cannot watch GameServers.'
          runbook_url: docs/alerts.md#usherwatchstale
      - alert: UsherCallsFailing
        # Calls that are turned away unread have no Fleet, so they show only in the whole.
        expr: >-
          sum(rate(usher_calls_total{job!="",code=~"UNAVAILABLE|ABORTED|DEADLINE_EXCEEDED|INTERNAL"}[5m]))
          / sum(rate(usher_calls_total{job!=""}[5m])) > 0.02
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Over 2% of allocations fail for reasons other than capacity.
          runbook_url: docs/alerts.md#ushercallsfailing
      - alert: UsherFleetCallsFailing
        expr: >-
          sum by (gameserver_namespace, fleet)
          (rate(usher_calls_total{job!="",fleet!="",code=~"UNAVAILABLE|ABORTED|DEADLINE_EXCEEDED|INTERNAL"}[5m]))
          / sum by (gameserver_namespace, fleet) (rate(usher_calls_total{job!=""}[5m])) > 0.2
        for: 6m
        labels: { severity: critical }
        annotations:
          summary: 'Over 20% of the calls for {{ $labels.fleet }} fail for reasons other than capacity.'
          runbook_url: docs/alerts.md#usherfleetcallsfailing
      - alert: UsherCallsRefused
        # It must hold for longer than its window, so that one mistyped command raises nothing.
        expr: >-
          sum by (gameserver_namespace, fleet, code)
          (rate(usher_calls_total{job!="",code=~"PERMISSION_DENIED|UNAUTHENTICATED|INVALID_ARGUMENT|FAILED_PRECONDITION"}[10m]))
          / ignoring (code) group_left sum by (gameserver_namespace, fleet) (rate(usher_calls_total{job!=""}[10m])) > 0.05
        for: 12m
        labels: { severity: critical }
        annotations:
          summary: 'Calls {{ with $labels.fleet }}for {{ . }} {{ end }}keep being refused with {{ $labels.code }}.'
          runbook_url: docs/alerts.md#ushercallsrefused
      - alert: UsherConnectionsRefused
        # Scanners show no certificate, so such refusals count only while nobody gets a server.
        expr: >-
          sum(increase(usher_refused_connections_total{job!="",reason="certificate"}[10m])) > 0
          or sum(increase(usher_refused_connections_total{job!=""}[10m])) > 10
          unless sum(increase(usher_calls_total{job!="",code="OK"}[10m])) > 0
        for: 12m
        labels: { severity: critical }
        annotations:
          summary: Callers keep being refused in the TLS handshake.
          runbook_url: docs/alerts.md#usherconnectionsrefused
      - alert: UsherOverloaded
        expr: sum by (reason) (rate(usher_shed_calls_total{job!=""}[2m])) > 0.1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: 'Usher refuses calls for overload. The reason is {{ $labels.reason }}.'
          runbook_url: docs/alerts.md#usheroverloaded
      - alert: UsherNoCapacity
        expr: >-
          sum by (gameserver_namespace, fleet) (rate(usher_calls_total{job!="",code="NO_CAPACITY"}[5m]))
          / sum by (gameserver_namespace, fleet) (rate(usher_calls_total{job!=""}[5m])) > 0.05
        for: 6m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ with $labels.fleet }}Over 5% of the calls for {{ . }} find no server.{{ else }}Calls ask for servers that no Fleet has.{{ end }}
          runbook_url: docs/alerts.md#ushernocapacity
      - alert: UsherGrantsLapsing
        # A partial lapse is one player's no-show, and says nothing against the build.
        expr: >-
          sum(increase(usher_lapses_total{job!="",outcome!="partial"}[10m])) >= 3
          and sum(increase(usher_lapses_total{job!="",outcome!="partial"}[10m]))
          / sum(increase(usher_pending_grants_total{job!=""}[10m])) > 0.2
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Over 20% of pending grants lapse. A game build may be broken.
          runbook_url: docs/alerts.md#ushergrantslapsing
      - alert: UsherWritesSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(usher_write_duration_seconds_bucket{job!=""}[5m]))) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The API server takes over 500 ms for a tenth of writes.
          runbook_url: docs/alerts.md#usherwritesslow
      - alert: UsherGiveBackFailing
        expr: >-
          min_over_time(usher_give_backs_pending{job!=""}[5m]) > 0
          or increase(usher_give_backs_total{job!="",outcome="failed"}[15m]) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.pod }} cannot give back unanswered grants.'
          runbook_url: docs/alerts.md#ushergivebackfailing
      - alert: UsherBadAnnotation
        expr: max by (gameserver_namespace, fleet, annotation) (usher_badly_annotated_servers{job!=""}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.annotation }} is wrong for {{ $labels.fleet }}, so its servers do not end.'
          runbook_url: docs/alerts.md#usherbadannotation
      - alert: UsherBuildNeverCounts
        expr: min by (gameserver_namespace, fleet) (usher_never_counting_servers{job!=""}) >= 3
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'A build of {{ $labels.fleet }} has shown no player, so its servers are not reclaimed.'
          runbook_url: docs/alerts.md#usherbuildnevercounts
      - alert: UsherLacksRight
        # Usher can do without the other resources, and those rights may be withheld on purpose.
        expr: increase(usher_forbidden_requests_total{job!="",resource=~"gameservers|events"}[10m]) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'Usher may not {{ $labels.verb }} {{ $labels.resource }}.'
          runbook_url: docs/alerts.md#usherlacksright
      - alert: UsherLedgerLost
        expr: increase(usher_lost_ledgers_total{job!=""}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Something removes Usher's annotations. Idempotency keys and give-backs do not hold.
          runbook_url: docs/alerts.md#usherledgerlost
      - alert: UsherStoreRestored
        expr: increase(usher_store_restores_total{job!=""}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.pod }} found that etcd has gone back in time.'
          runbook_url: docs/alerts.md#usherstorerestored
      - alert: UsherCertificateExpiring
        expr: min by (role, file) (usher_certificate_expiry_timestamp_seconds{job!=""}) - time() < 21 * 86400
        labels: { severity: warning }
        annotations:
          summary: 'The {{ $labels.role }} certificate {{ $labels.file }} expires within 21 days.'
          runbook_url: docs/alerts.md#ushercertificateexpiring
      - alert: UsherBadReload
        expr: increase(usher_reload_failures_total{job!=""}[30m]) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.pod }} refused an update of {{ $labels.setting }}.'
          runbook_url: docs/alerts.md#usherbadreload
      - alert: UsherCannotSizeFleet
        expr: sum by (code) (rate(usher_autoscaler_calls_total{job!="",code!="OK"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The autoscaler webhook answers with {{ $labels.code }}.'
          runbook_url: docs/alerts.md#ushercannotsizefleet
      - alert: UsherFleetAtMaximum
        expr: max by (gameserver_namespace, fleet) (usher_fleet_size_wanted{job!=""} - usher_fleet_size_maximum{job!=""}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'The Fleet {{ $labels.fleet }} needs {{ $value }} more servers than its maximum allows.'
          runbook_url: docs/alerts.md#usherfleetatmaximum
      - alert: UsherFleetNotSized
        expr: min by (gameserver_namespace, fleet) (usher_fleet_missed_syncs{job!=""}) > 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Usher does not size the Fleet {{ $labels.fleet }}, which may be on its Buffer.'
          runbook_url: docs/alerts.md#usherfleetnotsized
      - alert: UsherReplicaUnheard
        # Each rollout holds shrinking for a minute or two.
        expr: max(usher_shrinking_held{job!="",reason="unheard"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A replica's calls are unknown to another. Fleets may be too small and do not shrink.
          runbook_url: docs/alerts.md#usherreplicaunheard
      - alert: UsherPeerDown
        expr: max by (policy, peer_endpoint) (usher_peer_up{job!=""}) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'No replica can use policy {{ $labels.policy }} at {{ $labels.peer_endpoint }}.'
          runbook_url: docs/alerts.md#usherpeerdown
      - alert: UsherClusterUnreachable
        expr: max by (cluster_name) (usher_cluster_set_up{job!=""}) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'No replica can reach the cluster {{ $labels.cluster_name }}.'
          runbook_url: docs/alerts.md#usherclusterunreachable
      - alert: UsherClusterSetNoCertificate
        expr: usher_cluster_set_problems{job!="",problem="no_certificate"} > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.pod }} has no usable peer certificate.'
          runbook_url: docs/alerts.md#usherclustersetnocertificate
      - alert: UsherClusterSetUnresolved
        # A first export takes minutes to reach DNS.
        expr: max(usher_cluster_set_problems{job!="",problem="unresolved"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A name of the cluster set does not resolve.
          runbook_url: docs/alerts.md#usherclustersetunresolved
      - alert: UsherClusterSetSilentAddress
        expr: max(usher_cluster_set_problems{job!="",problem="silent_address"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An address of the cluster set has never answered.
          runbook_url: docs/alerts.md#usherclustersetsilentaddress
      - alert: UsherClusterSetRefused
        expr: max(usher_cluster_set_problems{job!="",problem="refused"}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Another cluster does not accept this one as a peer.
          runbook_url: docs/alerts.md#usherclustersetrefused
      - alert: UsherClusterSetOutside
        # An upgrade that turns the set on reaches the clusters one by one.
        expr: max(usher_cluster_set_problems{job!="",problem="outside"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A cluster behind the set's name answers only for itself.
          runbook_url: docs/alerts.md#usherclustersetoutside
      - alert: UsherClusterSetOneSided
        expr: usher_cluster_set_problems{job!="",problem="one_sided"} > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.pod }} cannot reach a cluster that its siblings do.'
          runbook_url: docs/alerts.md#usherclustersetonesided
      - alert: UsherClusterSetSameName
        expr: max(usher_cluster_set_problems{job!="",problem="same_name"}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Two clusters of the set claim one name.
          runbook_url: docs/alerts.md#usherclustersetsamename
