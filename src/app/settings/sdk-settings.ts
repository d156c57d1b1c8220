import { CLUSTER_SETTINGS, PROCESS_SETTINGS } from './server-settings.js';
import { boolean, duration, hostName, integer, ipAddress, text } from './settings.js';

const fixedPort = integer(1, 65535, 'port');

/** A Windows Pod has no search domain that could complete the name. */
const AGENT_SERVICE = `usher-agent.usher.svc${process.platform === 'win32' ? '.cluster.local' : ''}`;

const SDK_PORTS = {
  GRPC_PORT: { kind: fixedPort, default: '9357', help: 'port of the SDK over gRPC' },
  HTTP_PORT: { kind: fixedPort, default: '9358', help: 'port of the SDK over REST' },
};

export const AGENT_SETTINGS = {
  NODE_NAME: { kind: hostName, help: 'the Node to serve; required' },
  STANDALONE: { kind: boolean, default: 'false', help: 'there is no Agones controller, so Ready means Ready' },
  ...SDK_PORTS,
  CALLS_PER_SECOND: { kind: integer(1, 100_000), default: '50', help: 'the rate limit of each Pod' },
  CALLS_BURST: { kind: integer(1, 100_000), default: '200', help: 'most calls at once within that limit' },
  RESTART_GRACE: { kind: duration, default: '2m', help: 'how long after a start a game may take to reconnect' },
  ...PROCESS_SETTINGS,
  ...CLUSTER_SETTINGS,
};

export const RELAY_SETTINGS = {
  ...SDK_PORTS,
  BIND_ADDRESS: { kind: ipAddress, default: '127.0.0.1', help: 'where the game reaches the relay' },
  PROBE_PORT: { kind: fixedPort, default: '8080', help: 'port of /healthz and /gshealthz' },
  PROBE_ADDRESS: { kind: ipAddress, help: 'where the kubelet reaches those; every interface if unset' },
  AGENT_HOST: { kind: hostName, default: AGENT_SERVICE, help: "the agent's Service, or the node's address" },
  AGENT_GRPC_PORT: { ...SDK_PORTS.GRPC_PORT, help: "the agent's gRPC port" },
  AGENT_HTTP_PORT: { ...SDK_PORTS.HTTP_PORT, help: "the agent's REST port" },
  SOURCE_ADDRESS: { kind: ipAddress, help: 'the address to call from, in a Pod that has several' },
  TOKEN_FILE: {
    kind: text('file'),
    default: '/var/run/secrets/kubernetes.io/serviceaccount/token',
    help: 'sent only if the agent cannot tell the Pod by its address',
  },
  FEATURE_GATES: {
    kind: text('gates'),
    help: "the Agones controller's; with SidecarContainers=true, SIGTERM means that the game has ended",
  },
};
