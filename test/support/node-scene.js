// A node's worth of objects, and an agent for it. Each game has a loopback address of its own.
import { pathOf } from '../../dist/store/kubernetes/objects.js';
import { send } from './http.js';
import { freePort } from './processes.js';
import { startUsher } from './replica.js';

export const NODE_ADDRESSES = [
  { type: 'InternalIP', address: '127.0.0.1' },
  { type: 'ExternalIP', address: '203.0.113.50' },
];
/** The status of a GameServer whose Pod has only just been created. */
export const UNSCHEDULED = { state: 'Starting', nodeName: '', address: '', addresses: null, ports: null };

export const podsPath = (namespace, name) => pathOf('/api/v1', 'pods', namespace, name);
let scenes = 0;

export async function nodeScene(cluster, node = {}) {
  const number = ++scenes;
  const [namespace, nodeName] = [`games-${number}`, `node-${number}`];
  const ports = { GRPC_PORT: await freePort(), HTTP_PORT: await freePort() };
  await cluster.namespace(namespace);
  await cluster.addNode({ name: nodeName, addresses: NODE_ADDRESSES, ...node });
  let pods = 0;

  const setPodStatus = (name, status) => cluster.must('PATCH', `${podsPath(namespace, name)}/status`, { status });
  const restAt = (localAddress, port) => (method, path, body, options) =>
    send(`http://127.0.0.1:${port}${path}`, { method, body, localAddress, ...options });

  /** `ip: null` leaves the address unreported. */
  async function addPod(name, { owner, ip = `127.1.${number}.${++pods}`, spec, metadata } = {}) {
    const ownerReferences = owner && [
      { apiVersion: 'agones.dev/v1', kind: 'GameServer', name: owner.name, uid: owner.uid, controller: true },
    ];
    const containers = [
      {
        name: 'game',
        image: 'example.com/game:1',
        ports: [{ containerPort: 7654, hostPort: spec?.hostNetwork ? 7654 : 7333, protocol: 'UDP' }],
      },
    ];
    const pod = await cluster.must('POST', podsPath(namespace), {
      metadata: { name, ownerReferences, ...metadata },
      spec: { nodeName, containers, ...spec },
    });
    if (ip) await setPodStatus(name, { phase: 'Running', podIP: ip, podIPs: [{ ip }] });
    return { name, ip, uid: pod.metadata.uid, rest: restAt(ip, ports.HTTP_PORT) };
  }

  /** A GameServer and its Pod. Health checks are off unless `health` is given. */
  async function addGame(name, { health = { disabled: true }, spec, pod, ...status } = {}) {
    const { metadata } = await cluster.addServer({
      name,
      namespace,
      node: nodeName,
      state: 'Scheduled',
      spec: { health, ...spec },
      ...status,
    });
    const stored = () => cluster.server(namespace, name);
    return {
      ...(await addPod(name, { owner: metadata, ...pod })),
      stored,
      state: async () => (await stored()).status.state,
    };
  }

  let account;
  /** A game that the agent can tell only by its token. */
  async function addGameWithToken(name, { pod, ...rest } = {}) {
    const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
    await (account ??= cluster.must('POST', accounts, { metadata: { name: 'game' } }));
    const game = await addGame(name, { ...rest, pod: { ...pod, spec: { serviceAccountName: 'game', ...pod?.spec } } });
    const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name, uid: game.uid };
    const token = await cluster.tokenFor(namespace, 'game', { boundObjectRef });
    return { ...game, token, headers: { authorization: `Bearer ${token}` } };
  }

  return {
    namespace,
    nodeName,
    ports,
    addPod,
    addGame,
    addGameWithToken,
    setPodStatus,
    restAt,
    deletePod: (name, gracePeriodSeconds = 0) =>
      cluster.must('DELETE', `${podsPath(namespace, name)}?gracePeriodSeconds=${gracePeriodSeconds}`),
    startAgent: async (env, apiPort) =>
      startUsher(['agent'], {
        ...cluster.podEnvironment(await cluster.chartAccount({ agent: { enabled: true } }, 'agent'), apiPort),
        NODE_NAME: nodeName,
        STANDALONE: 'true',
        ...ports,
        ...env,
      }),
    startRelay: (source, env, options) =>
      startRelay(
        { AGENT_GRPC_PORT: ports.GRPC_PORT, AGENT_HTTP_PORT: ports.HTTP_PORT, SOURCE_ADDRESS: source, ...env },
        options,
      ),
  };

  /** Started as the Agones controller would: with the two port flags. */
  async function startRelay(env, { command, ...options } = {}) {
    const [grpcPort, httpPort, PROBE_PORT] = [await freePort(), await freePort(), await freePort()];
    const flags = [`--grpc-port=${grpcPort}`, `--http-port=${httpPort}`];
    const settings = {
      ...env,
      AGENT_HOST: '127.0.0.1',
      PROBE_ADDRESS: '127.0.0.1',
      PROBE_PORT,
      METRICS_PORT: PROBE_PORT,
    };
    const relay = await startUsher(['relay', ...flags], settings, {
      ...options,
      ...(command && { command: [...command, ...flags] }),
      readyPath: '/healthz',
    });
    return { ...relay, grpcPort, httpPort, rest: restAt('127.0.0.1', httpPort) };
  }
}
