# For CLIENT_POLICY_FILE, or as allocator.clientPolicy.clients in the chart.
clients:
  - commonName: dev
    namespaces: [default]
  - san: spiffe://example.com/operations
    namespaces: ['*']
