// Real game Pods. The Agones controller makes them if it is there; otherwise the suite does its part.
import { UsherClient } from '#client';
import { OWNER } from '../../support/fleet.js';
import { times } from '../../support/processes.js';
import { apply, eventually, flags, get, imageOf, kubectl, list, portForward, readSecret } from './cluster.js';
import { programContainer, programMap, programVolume, RESTRICTED, variables } from './programs.js';

/** The relay image looks for its agent here. */
export const AGENT_NAMESPACE = 'usher';
export const AGONES_NAMESPACE = 'usher-e2e-agones';
/** By the CPU limit of the sidecar. */
export const GAME_NAMESPACES = { none: 'usher-e2e-games', '30m': 'usher-e2e-games-30m', '50m': 'usher-e2e-games-50m' };
export const SIDECAR = 'agones-gameserver-sidecar';

/** The Agones chart has one limit for all sidecars. A LimitRange gives each namespace its own. */
export function prepareGameNamespace(namespace) {
  const [cpu] = Object.entries(GAME_NAMESPACES).find(([, each]) => each === namespace);
  const spec = { limits: [{ type: 'Container', default: { cpu } }] };
  const limit = { apiVersion: 'v1', kind: 'LimitRange', metadata: { name: 'sidecars' }, spec };
  return apply(namespace, programMap('game'), ...(cpu === 'none' ? [] : [limit]));
}

const gameContainer = (env) => ({
  ...programContainer('game', env),
  resources: { requests: { cpu: '10m' }, limits: { cpu: '1' } },
});

/** `env` and `initEnv` are for ../pods/game.js, as the game and as an init container. */
export const serverSpec = ({ env, initEnv, nodeName } = {}) => ({
  container: 'game',
  ports: [{ name: 'default', portPolicy: 'None', containerPort: 7654, protocol: 'UDP' }],
  counters: { players: { count: 0, capacity: 10 } },
  lists: { players: { capacity: 10, values: [] }, expected: { capacity: 10, values: [] } },
  template: {
    spec: {
      ...(nodeName && { nodeSelector: { 'kubernetes.io/hostname': nodeName } }),
      volumes: [programVolume('game')],
      ...(initEnv && { initContainers: [{ ...gameContainer(initEnv), name: 'init' }] }),
      containers: [gameContainer(env)],
    },
  },
});

/** What docs/agent.md asks of whatever stands in for the controller. */
function podFor({ metadata: { name, uid }, spec }) {
  const { containers, initContainers = [], ...rest } = spec.template.spec;
  const relay = {
    name: 'relay',
    image: imageOf('usher-relay'),
    restartPolicy: 'Always',
    env: variables({ FEATURE_GATES: 'SidecarContainers=true' }),
    resources: { requests: { cpu: '30m' } },
    securityContext: RESTRICTED,
  };
  const livenessProbe = { httpGet: { path: '/gshealthz', port: 8080 }, initialDelaySeconds: 5, periodSeconds: 5 };
  const owner = { apiVersion: 'agones.dev/v1', kind: 'GameServer', name, uid, controller: true };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels: { 'agones.dev/role': 'gameserver' }, ownerReferences: [owner] },
    spec: {
      ...rest,
      restartPolicy: 'Never',
      automountServiceAccountToken: false,
      initContainers: [relay, ...initContainers],
      containers: containers.map((each) => ({ ...each, livenessProbe })),
    },
  };
}

export function gameNamed(namespace, name) {
  const stored = () => get('-n', namespace, 'gameserver', name);
  return {
    name,
    namespace,
    stored,
    state: async () => (await stored()).status.state,
    pod: () => get('-n', namespace, 'pod', name),
    reaches: (state) =>
      kubectl('wait', '-n', namespace, `gameserver/${name}`, `--for=jsonpath={.status.state}=${state}`, '--timeout=3m'),
    /** The game sees this on its watch. */
    tell: (order) => kubectl('annotate', '--overwrite', '-n', namespace, 'gameserver', name, `e2e-order=${order}`),
    said: (key) =>
      eventually(
        `${name} to set ${key}`,
        async () => (await stored()).metadata.annotations?.[`agones.dev/sdk-${key}`],
        60,
      ),
    remove: () => kubectl('delete', '-n', namespace, 'gameserver', name, '--ignore-not-found', '--cascade=foreground'),
  };
}

export async function startGames(names, { namespace = GAME_NAMESPACES.none, metadata, ...options } = {}) {
  const server = (name) => ({
    apiVersion: 'agones.dev/v1',
    kind: 'GameServer',
    metadata: { name, labels: { game: name }, ...metadata },
    spec: serverSpec(options),
    ...(!flags.agonesChart && { status: { state: 'Starting' } }),
  });
  await apply(namespace, ...names.map(server));
  const games = names.map((name) => gameNamed(namespace, name));
  if (!flags.agonesChart)
    await apply(namespace, ...(await Promise.all(games.map((game) => game.stored()))).map(podFor));
  return games;
}

export const startGame = async (name, options) => (await startGames([name], options))[0];

/** Games that a GameServerSet owns, so that Usher may end them. Resolves once they are Ready. */
export async function startFleet(name, count, { onTestFinished }) {
  const namespace = GAME_NAMESPACES.none;
  const labels = { 'agones.dev/fleet': name };
  if (flags.agonesChart) {
    const spec = { replicas: count, template: { spec: serverSpec() } };
    await apply(namespace, { apiVersion: 'agones.dev/v1', kind: 'Fleet', metadata: { name }, spec });
  } else {
    const names = times(count, (index) => `${name}-${index}`);
    await startGames(names, { metadata: { labels, ownerReferences: [OWNER] } });
  }
  const kinds = flags.agonesChart ? [`fleet/${name}`] : ['gameservers', '-l', `agones.dev/fleet=${name}`];
  onTestFinished(() => kubectl('delete', '-n', namespace, ...kinds, '--cascade=foreground'), 300_000);
  const servers = await eventually(`the Fleet ${name}`, async () => {
    const all = await list(namespace, 'gameservers', '-l', `agones.dev/fleet=${name}`);
    return all.length === count && all.every(({ status }) => status?.state === 'Ready') && all;
  });
  const games = servers.map(({ metadata }) => gameNamed(namespace, metadata.name));
  for (const game of games) await kubectl('label', '-n', namespace, 'gameserver', game.name, `game=${game.name}`);
  return games;
}

/** A client of the allocator beside the agent, by the route that Helm's notes give unless there is an address. */
export async function connectToAllocator(address) {
  const files = await readSecret(AGENT_NAMESPACE, 'usher-allocator-client');
  const serverName = `usher-allocator.${AGENT_NAMESPACE}.svc.cluster.local`;
  return new UsherClient({
    address: address ?? (await portForward(AGENT_NAMESPACE, 'deployment/usher-allocator', 8443)),
    tls: { ca: files['ca.crt'], cert: files['tls.crt'], key: files['tls.key'], serverName },
  });
}

export const requestFor = ({ namespace, name }) => ({
  namespace,
  gameServerSelectors: [{ matchLabels: { game: name } }],
});
