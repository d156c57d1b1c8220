nameOverride: ''
fullnameOverride: ''
clusterDomain: cluster.local

# A released chart names its own image. In a checkout, build the Dockerfile, push it, and name it here.
image:
  repository: usher
  # The chart's appVersion if empty.
  tag: ''
  pullPolicy: IfNotPresent
  pullSecrets: []

crds:
  # Minimal GameServer and GameServerAllocationPolicy CRDs, for clusters without Agones. They outlive an uninstall.
  install: false

rbac:
  create: true

# An upgrade takes a part or a limit away only if it is named here, such as apiService. docs/install.md lists them.
remove: []

# Keys that Agones has under agones.allocator mean the same here.
allocator:
  install: true
  # Sent with every reply, to tell clusters apart. If empty, it is derived from a UID in the API server.
  clusterName: ''
  # This cluster's name in callers' pings. If empty, it is clusterName. See docs/clusters.md.
  clusterRegion: ''
  # Of several clusters, the one with the lowest is used first.
  clusterPriority: 0
  # Takes the whole cluster out of use, as before an upgrade: it opens no Ready servers, and running matches go on.
  drain: false
  # null leaves the count to an autoscaler of your own.
  replicas: 3
  # The only namespaces to serve, with a Role in each. Empty means all, with a ClusterRole.
  namespaces: []
  # Reading Nodes and their Leases needs a ClusterRole. Without it, servers on dead Nodes are handed out.
  readNodes: true
  serviceAccount:
    create: true
    name: ''
    annotations: {}

  service:
    # <release>-usher-allocator if empty.
    name: ''
    # ClusterIP, NodePort or LoadBalancer. If empty: LoadBalancer, or ClusterIP when headless.
    serviceType: ''
    # None makes the Service headless. Its clients must then dial targetPort, not port.
    clusterIP: ''
    loadBalancerIP: ''
    loadBalancerSourceRanges: []
    externalTrafficPolicy: ''
    internalTrafficPolicy: ''
    ipFamilyPolicy: ''
    ipFamilies: []
    annotations: {}
    http:
      enabled: true
      port: 443
      portName: https
      targetPort: 8443
      # 0 lets Kubernetes choose.
      nodePort: 0
      appProtocol: ''
      unallocatedStatusCode: 429
    grpc:
      enabled: true
      port: 443
      portName: grpc
      targetPort: 8443
      nodePort: 0
      appProtocol: ''

  serviceExport:
    # All clusters then need one CA. See tls.existingCASecret.
    enabled: false
    # multicluster.x-k8s.io or net.gke.io
    apiGroup: multicluster.x-k8s.io
    # v1alpha1 for the first and v1 for the second, if empty.
    version: ''

  # Lets any Pod answer for all clusters. See docs/clusters.md.
  clusterSet:
    # If null, it is on whenever a headless Service is exported, or there are addresses.
    enabled: null
    # host or host:port, in place of the exported name: one headless name for all clusters, or an address for each.
    # The port defaults to service.grpc.targetPort. No IP address may lead to several clusters.
    addresses: []
    # In place of the peer certificate that the chart issues: tls.crt and tls.key of a client named peerName, which
    # every cluster trusts, and the ca.crt that verifies their servers. With disableMTLS, only ca.crt.
    existingSecret: ''
    # A client with this common name, from the CA of this cluster's peer certificate, can act as any caller. It must be
    # the same in all clusters.
    peerName: usher-peer
    # A further port, such as 8447, that admits only peers. Addresses then default to it. It must be the same in all
    # clusters, and 0 means none. With it, networkPolicy.clusterSetFrom can be an address range.
    peerPort: 0
    # Further CAs that may make peers, by their file names in clientCAs or tls.existingClientCASecret, such as us.crt.
    peerCAs: []
    # The names of clusters that have left the set for good. Otherwise one that leaves DNS is remembered for a day.
    removed: []

  # Serves GameServerAllocation through the Kubernetes API. docs/migrating.md says how to take that over from Agones.
  apiService:
    # While no Pod is ready, no namespace in the cluster can finish being deleted.
    enabled: false
    # The API server must be able to reach the Pods on this port.
    targetPort: 8444

  # Gives Usher, and GameServerAllocations, each a priority level of their own in the API server. See docs/overload.md.
  flowControl:
    # Set it to false where you may not create FlowSchemas. If null, it is on where the chart grants cluster-wide rights.
    enabled: null
    # Each level's part of the API server. Kubernetes' own levels have 245 in all.
    shares: 30

  # The webhook by which Agones' FleetAutoscalers size Fleets by demand. See docs/autoscaling.md.
  fleetAutoscaler:
    enabled: false
    # Where the Agones controller runs. With networkPolicy.enabled, nobody else is admitted to the webhook.
    agonesNamespace: agones-system
    targetPort: 8445
    # On this port the replicas swap their counts of calls.
    demandPort: 8446

  serviceMetrics:
    name: ''
    annotations: {}
    http:
      enabled: true
      port: 8080
      portName: http
      targetPort: 8080

  disableTLS: false
  disableMTLS: false
  # A Pod, the issuer, makes a CA, the server certificate and one client certificate, and renews them.
  generateTLS: true
  generateClientTLS: true
  # The server's PEM certificate and key, with generateTLS off.
  tlsCert: ''
  tlsKey: ''
  # More certificates to trust, as name.crt: PEM.
  clientCAs: {}
  # Use the Secrets allocator-tls and allocator-client-ca, as Agones names them, unless `tls` names others.
  disableSecretCreation: false
  tls:
    existingSecret: ''
    existingClientCASecret: ''
    # A TLS Secret that holds a CA, to issue from in place of a new one. Give several clusters the same, and one client
    # can call them all. It works with the chart's own certificates and with cert-manager.
    existingCASecret: ''
    # Added to the Service's own names and addresses.
    extraDNSNames: []
    extraIPs: []
    # Further namespaces that get a copy of the client Secret.
    clientSecretNamespaces: []
    # The issuer's Pod. It is placed on nodes as the allocator's are.
    issuer:
      labels: {}
      annotations: {}
      env: []
      resources:
        requests:
          cpu: 10m
          memory: 96Mi
        limits:
          memory: 256Mi
    certManager:
      enabled: false
      # The issuer of the server certificate. If empty, the same private CA that issues client certificates.
      issuerRef: {}
      duration: 2160h

  # Further clients, by name. Each gets a Secret of its own, or has tokenSha256 in its place. For example:
  # lobby: {namespaces: [games], calls: [Allocate, Confirm], secretNamespaces: [backend]}. See docs/access.md.
  clients: {}
  # Limits clients with certificates of your own, for example: {commonName: ann, namespaces: [games], calls: [ListServers]}.
  clientPolicy:
    # If null, it is on whenever there are rules.
    enabled: null
    clients: []

  multiCluster:
    # Grants the rights to read allocation policies and the Secrets that they name.
    enabled: false
    # The only Secrets that Usher may read. If empty, `namespaces` must be set, and it may read all Secrets in those.
    secretNames: []
  remoteAllocationTimeout: 10s
  totalRemoteAllocationTimeout: 30s

  # reject or ignore, for JSON fields that Usher does not know. See docs/migrating.md.
  unknownFields: reject
  logLevel: info
  # Log the list values of Allocate calls, which are often players' ids.
  logListValues: false
  # 0 means no limit.
  apiServerQPS: 0
  apiServerQPSBurst: 0
  # Stock round_robin clients find new Pods when their connections are renewed. If empty: 30s when headless, else never.
  maxConnectionAge: ''
  # How long new Pods are Ready before old ones leave. If null: 0, or when headless, long enough for every client
  # to learn of them, which is 68 by default. docs/clients.md has the rule.
  minReadySeconds: null
  # How long DNS caches keep an answer, for that rule.
  dnsCacheSeconds: 30
  # How long a stopping Pod keeps serving while clients and load balancers leave it. Unrelated to `drain`.
  drainSeconds: 10
  env: []

  labels: {}
  annotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  # If empty, nodes labelled agones.dev/agones-system are preferred.
  affinity: {}
  tolerations:
    - key: agones.dev/agones-system
      operator: Equal
      value: 'true'
      effect: NoExecute
  # If empty, Pods are spread over nodes and zones where possible. Here and in `affinity`, a selector for the Agones
  # allocator's Pods selects Usher's.
  topologySpreadConstraints: []
  priorityClassName: ''
  # For a control plane that cannot reach Pods' addresses. Each Pod then takes its ports on a node of its own.
  hostNetwork: false
  # If empty, no Pod leaves before its successor is available. A headless Service allows nothing else.
  updateStrategy: {}
  # docs/performance.md has a rule for sizing memory.
  resources:
    requests:
      cpu: 250m
      memory: 256Mi
    limits:
      memory: 1Gi
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  healthCheck:
    initialDelaySeconds: 5
    periodSeconds: 5
    failureThreshold: 4
    timeoutSeconds: 3
  readiness:
    initialDelaySeconds: 1
    periodSeconds: 2
    failureThreshold: 3
    timeoutSeconds: 2

  pdb:
    enabled: true
    # Set one of the two at most. With neither, one Pod may be unavailable.
    minAvailable: null
    maxUnavailable: null
  autoscaling:
    enabled: false
    minReplicas: 3
    maxReplicas: 10
    targetCPUUtilizationPercentage: 200
  networkPolicy:
    enabled: false
    # Each list holds the `from` entries of a NetworkPolicy, or '*' for anyone. docs/access.md has examples.
    # Who may call the API.
    from: []
    # The other clusters' Usher Pods, in a cluster set.
    clusterSetFrom: []
    # Where the API server calls from, for apiService. That port admits only the API server's certificate.
    apiServerFrom: ['*']

  # Accepted from an Agones block, and unused.
  allocationBatchWaitTime: ''
  processor: {}

# Serves the game-server SDK from one Pod on each node. See docs/agent.md.
agent:
  enabled: false
  # For clusters without the Agones controller.
  standalone: false
  service:
    # <release>-usher-agent if empty.
    name: ''
    annotations: {}
  # For networks where Pods cannot reach Services.
  hostPort:
    enabled: false
    grpc: 9357
    http: 9358
  networkPolicy:
    enabled: true
    # NetworkPolicy peers beyond Pods labelled agones.dev/role=gameserver.
    extraFrom: []
  # For each game-server Pod.
  callsPerSecond: 50
  callsBurst: 200
  logLevel: info
  env: []
  maxUnavailable: 10%
  labels: {}
  annotations: {}
  nodeSelector: {}
  affinity: {}
  # Wherever a game can run, its agent must.
  tolerations:
    - operator: Exists
  # Limits each agent to the GameServers of its own node, with a ValidatingAdmissionPolicy.
  createAdmissionPolicy: true
  # Unless one is named here, the chart makes a class that gets the first free room on a node, and evicts nothing.
  priorityClassName: ''
  createPriorityClass: true
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 512Mi
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  windows:
    # A second DaemonSet, for Windows nodes. It is on in a released chart, whose image has Windows too.
    enabled: false
    image:
      # In place of `image`.
      repository: ''
      tag: ''

monitoring:
  # The prometheus.io annotations that Agones puts on its allocator's Pods.
  scrapeAnnotations: true
  # NetworkPolicy peers that may read metrics.
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
    # Where the folder docs is on the web, for each alert's link.
    docsUrl: docs
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: '1'
