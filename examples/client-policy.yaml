# For CLIENT_POLICY_FILE, or as allocator.clientPolicy.clients in the chart.
clients:
  - commonName: dev
    namespaces: [default]
  - commonName: dashboard
    namespaces: ['*']
    calls: [ListServers, GetCapacity]
  - san: spiffe://example.com/operations
    namespaces: ['*']
