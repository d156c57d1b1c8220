import { formatTarget, parseTarget } from '../../protocol/targets.js';
import {
  addresses,
  boolean,
  certificateFiles,
  clusterName,
  clusterNames,
  dnsServers,
  duration,
  integer,
  ipAddress,
  limit,
  logLevel,
  namespaces,
  oneOf,
  port,
  positiveDuration,
  regionName,
  taintKeys,
  text,
  type SettingsOf,
} from './settings.js';

export const DEFAULT_PORT = 8443;
const MANY = 1_000_000;

/** Shared by every long-running command that has a metrics port. */
export const PROCESS_SETTINGS = {
  BIND_ADDRESS: { kind: ipAddress, help: 'the address to listen on; every interface if unset' },
  METRICS_PORT: { kind: port, default: '8080', help: 'port of /metrics, /live and /ready; -1 for none' },
  LOG_LEVEL: { kind: logLevel, default: 'info', help: 'trace, debug, info, warn, error or fatal' },
};

export const CLUSTER_SETTINGS = {
  KUBECONFIG: { kind: text('file'), help: "used in place of the Pod's ServiceAccount; ~/.kube/config outside a Pod" },
  SERVICE_ACCOUNT_DIR: { kind: text('dir'), help: "where the Pod's token and ca.crt are, if not in the usual place" },
};

/** Shared by `serve` and `dev`. */
export const API_SETTINGS = {
  ...PROCESS_SETTINGS,
  GRPC_PORT: { kind: port, help: `port of gRPC; -1 for none. With neither port set, both are ${DEFAULT_PORT}` },
  HTTP_PORT: { kind: port, help: 'port of REST; -1 for none. With only one port set, the other API is off' },
  DISABLE_MTLS: { kind: boolean, default: 'false', help: 'admit clients without a certificate' },
  DISABLE_TLS: { kind: boolean, default: 'false', help: 'serve plaintext, for use inside a mesh' },
  CLIENT_POLICY_FILE: { kind: text('file'), isLimit: true, help: 'limits each client to namespaces and calls' },
  HTTP_UNALLOCATED_STATUS_CODE: { kind: integer(200, 599, 'status'), default: '429', help: 'status of "no capacity"' },
  REST_UNKNOWN_FIELDS: {
    kind: oneOf('reject', 'ignore'),
    default: 'reject',
    help: 'what to do with unknown JSON fields',
  },
  READINESS_SHUTDOWN_DURATION: { kind: duration, default: '0s', help: 'how long to serve, not ready, after SIGTERM' },
  SHUTDOWN_TIMEOUT: {
    kind: positiveDuration,
    // The Agones chart kills its allocator 9 s after the drain.
    default: '8s',
    help: 'time after that for calls under way, of which half, or 10s at most, is kept for give-backs',
  },
  MAX_CONNECTION_AGE: { kind: limit, default: '0', help: 'connections are renewed after this, ±10%; 0 for never' },
  MAX_CONNECTION_AGE_GRACE: {
    kind: positiveDuration,
    default: '35s',
    help: 'time left to a closing connection; a call on it may always run to its deadline',
  },
  // A proxy must be the one to close a pooled connection, or that could cross a call. Envoy keeps one for an hour.
  IDLE_TIMEOUT: {
    kind: limit,
    default: '65m',
    help: "a connection without calls is closed after this; 0 for never. Keep it above any proxy's",
  },
  REQUEST_TIMEOUT: {
    kind: positiveDuration,
    default: '10s',
    help: 'time allowed for a handshake, or to send a request',
  },
  LOG_LIST_VALUES: {
    kind: boolean,
    default: 'false',
    help: "log the list values of Allocate calls, such as players' ids",
  },
  PROMETHEUS_EXPORTER: { kind: boolean, default: 'true', help: 'serve /metrics' },
  CLUSTER_NAME: { kind: clusterName, help: 'sent as usher-cluster with every reply; derived if unset' },
  CLUSTER_REGION: { kind: regionName, help: "this cluster's name in callers' pings; CLUSTER_NAME if unset" },
  CLUSTER_PRIORITY: { kind: integer(-MANY, MANY), default: '0', help: 'of several clusters, the lowest is used first' },
  CLUSTER_SET: {
    kind: addresses,
    help: "the name or addresses of every cluster's replicas; any of them then answers for all",
  },
  CLUSTER_SET_PEER_PORT: {
    kind: integer(1, 65535, 'port'),
    help: 'a further port of gRPC, which admits only peers; CLUSTER_SET then defaults to it',
  },
  CLUSTER_SET_PEER_NAME: {
    kind: text('name'),
    default: 'usher-peer',
    help: 'common name of the peers, which may act for other callers',
  },
  CLUSTER_SET_PEER_CAS: {
    kind: certificateFiles,
    help: "files in CLIENT_CA_DIR whose CAs may make peers, besides the CA of this replica's own",
  },
  CLUSTER_SET_REMOVED: {
    kind: clusterNames,
    help: 'clusters that have left for good, and need not be remembered for a day',
  },
  PEER_DNS_SERVERS: { kind: dnsServers, help: "resolve other clusters' names here, not with the system's resolver" },
  DRAIN: { kind: boolean, default: 'false', help: 'open no Ready server; running matches are served as before' },
  LEAVING_NODE_TAINTS: {
    kind: taintKeys,
    default: 'ToBeDeletedByClusterAutoscaler,karpenter.sh/disrupted,cloud.google.com/impending-node-termination',
    help: 'a Node with one of these taints is being removed, and counts as cordoned',
  },
  POD_NAME: { kind: text('name'), help: "this replica's name in ledgers; the host name if unset" },
  SIDECAR_DELAY: {
    kind: duration,
    default: '1s',
    help: "how long a release waits for a game's late changes. Keep it at twice the sidecar's requestsRateLimit",
  },
  QUIET_TIME: {
    kind: duration,
    default: '2m',
    help: 'how long an empty server is watched before it ends. Below 2m, a game that is cut off may lose its match',
  },
  MAX_CONCURRENT_WRITES: {
    kind: integer(1, 10_000),
    default: '64',
    help: 'writes in flight; as many again in namespaces where they fail or hang',
  },
  API_SERVER_QPS: { kind: integer(-1, MANY), help: 'most writes a second; no limit if unset, 0 or -1' },
  API_SERVER_QPS_BURST: {
    kind: integer(-1, MANY),
    help: 'most writes at once within that limit; API_SERVER_QPS if unset',
  },
};

const unused = { kind: text('value'), help: 'accepted from Agones, and unused' };
export const UNUSED_SETTINGS = {
  ALLOCATION_BATCH_WAIT_TIME: unused,
  FEATURE_GATES: unused,
  STACKDRIVER_EXPORTER: unused,
  STACKDRIVER_LABELS: unused,
  GCP_PROJECT_ID: unused,
};

export const SERVE_SETTINGS = {
  ...API_SETTINGS,
  ...CLUSTER_SETTINGS,
  TLS_DIR: { kind: text('dir'), default: '/home/allocator/tls', help: 'holds tls.crt and tls.key' },
  CLIENT_CA_DIR: { kind: text('dir'), default: '/home/allocator/client-ca', help: 'trusted *.crt and *.pem files' },
  CLUSTER_SET_TLS_DIR: {
    kind: text('dir'),
    default: '/home/allocator/peer',
    help: 'holds the ca.crt, tls.crt and tls.key for calling other clusters',
  },
  APISERVICE_PORT: {
    kind: port,
    default: '-1',
    help: 'port on which the API server passes on GameServerAllocations; -1 for none',
  },
  APISERVICE_MAX_WAITING: {
    kind: integer(0, 10_000),
    default: '16',
    help: 'most calls on that port that wait for a server or a game',
  },
  AUTOSCALER_PORT: { kind: port, default: '-1', help: "port of the webhook for Agones' FleetAutoscalers; -1 for none" },
  DEMAND_PORT: {
    kind: port,
    default: '-1',
    help: "port on which this cluster's replicas swap their counts of calls; -1 for none",
  },
  DEMAND_ADDRESSES: { kind: addresses, help: 'the name or addresses of those replicas' },
  CONTROL_PLANE_TLS_DIR: {
    kind: text('dir'),
    help: 'holds tls.crt and tls.key for APISERVICE_PORT, AUTOSCALER_PORT and DEMAND_PORT; TLS_DIR if unset',
  },
  NAMESPACES: { kind: namespaces, isLimit: true, help: 'the only namespaces to watch and serve; all if unset' },
  DISABLE_MULTI_CLUSTER: { kind: boolean, default: 'false', help: 'read no allocation policies and no Secrets' },
  REMOTE_ALLOCATION_TIMEOUT: { kind: positiveDuration, default: '10s', help: 'most time for one other cluster' },
  TOTAL_REMOTE_ALLOCATION_TIMEOUT: { kind: positiveDuration, default: '30s', help: 'most time for all other clusters' },
  WARM_UP: { kind: duration, default: '3s', help: 'most time for practice calls before turning ready; 0s for none' },
  POD_NAMESPACE: { kind: text('name'), help: 'shown in the first log line' },
  ...UNUSED_SETTINGS,
};

export type ServeSettings = SettingsOf<typeof SERVE_SETTINGS>;
export type ApiSettings = SettingsOf<typeof API_SETTINGS>;

/** Undefined for an API that is off. */
export function apiPorts({ GRPC_PORT, HTTP_PORT }: ApiSettings): {
  grpc: number | undefined;
  http: number | undefined;
} {
  const resolve = (own: number | undefined, other: number | undefined) => {
    const chosen = own ?? (other === undefined || other === -1 ? DEFAULT_PORT : -1);
    return chosen === -1 ? undefined : chosen;
  };
  const ports = { grpc: resolve(GRPC_PORT, HTTP_PORT), http: resolve(HTTP_PORT, GRPC_PORT) };
  if (ports.grpc === undefined && ports.http === undefined) throw new Error('GRPC_PORT and HTTP_PORT are both -1');
  return ports;
}

/** CLUSTER_SET, with this replica's own port for peers where it names none. */
export function setAddresses(settings: ApiSettings): string[] | undefined {
  const { grpc } = apiPorts(settings);
  if (settings.CLUSTER_SET && grpc === undefined) throw new Error('CLUSTER_SET needs gRPC, which GRPC_PORT turns off');
  return settings.CLUSTER_SET?.map((address) =>
    formatTarget(parseTarget(address, settings.CLUSTER_SET_PEER_PORT ?? grpc)),
  ).sort();
}

export const LOOPBACK_NAMES = ['localhost', '127.0.0.1', '::1'];
