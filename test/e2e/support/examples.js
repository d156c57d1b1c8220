// Agones' example allocations, each against servers that it matches and servers that it must pass over.
import { allocationExamples } from './agones-source.js';
import { apply, eventually, kubectl, list } from './cluster.js';

const ADDRESS = '203.0.113.7';
const fleet = (name) => ({ labels: { 'agones.dev/fleet': name } });
const cache = (rooms, players = ['x6k8z', 'alice']) => ({
  labels: { game: 'my-game', tier: 'cache' },
  counters: { rooms: { count: rooms, capacity: 8 } },
  lists: { players: { values: players, capacity: 6 } },
});

/** The server to be chosen is made first, so that a lagging cache cannot offer another. */
const SERVERS = {
  'gameserverallocation.yaml': { wanted: cache(3), emptier: cache(1), full: cache(6), stranger: cache(4, ['bob']) },
  'gameserverallocation-deprecated.yaml': { wanted: fleet('blue-fleet'), required: cache(1) },
  'simple-game-server/gameserverallocation.yaml': { wanted: fleet('simple-game-server'), other: fleet('xonotic') },
  'supertuxkart/gameserverallocation.yaml': { wanted: fleet('supertuxkart'), other: fleet('xonotic') },
  'xonotic/gameserverallocation.yaml': { wanted: fleet('xonotic'), other: fleet('supertuxkart') },
};

/** The annotation keeps the Agones controller from making a Pod. */
const server = ([name, { labels, ...spec }]) => ({
  apiVersion: 'agones.dev/v1',
  kind: 'GameServer',
  metadata: { name, labels, annotations: { 'agones.dev/dev-address': ADDRESS } },
  spec: {
    ports: [{ name: 'default', portPolicy: 'Static', containerPort: 7654, hostPort: 7654 }],
    template: { spec: { containers: [{ name: 'game', image: 'example.com/game:1' }] } },
    ...spec,
  },
});

/** Without Usher's own annotations, and with the time of the allocation only as a mark. */
const comparable = (value) =>
  JSON.parse(JSON.stringify(value), (key, each) => {
    if (key.startsWith('usher.dev/')) return undefined;
    return key === 'agones.dev/last-allocated' ? 'set' : each;
  });

async function resultOf(namespace, file, servers) {
  const create = async () => JSON.parse(await kubectl('create', '-n', namespace, '-f', file, '--output=json')).status;
  // Only Usher says why.
  const withNoServer = { ...(await create()), message: undefined };
  for (const each of Object.entries(servers)) {
    await apply(namespace, server(each));
    await kubectl('wait', '-n', namespace, `gameserver/${each[0]}`, '--for=jsonpath={.status.state}=Ready');
  }
  const status = await eventually('a server', () => create().then((each) => each.state === 'Allocated' && each), 20);
  const stored = (await list(namespace, 'gameservers')).map(({ metadata: { name, labels, annotations }, status }) => ({
    name,
    labels,
    annotations,
    status,
  }));
  await kubectl('delete', '-n', namespace, 'gameservers', '--all');
  return comparable({ withNoServer, status, stored });
}

/** By file: the status with no server, the status with servers, and those servers afterwards. */
export async function runExamples(namespace) {
  const results = {};
  for (const [name, file] of Object.entries(allocationExamples())) {
    if (!SERVERS[name]) throw new Error(`there are no servers for the example ${name}`);
    results[name] = await resultOf(namespace, file, SERVERS[name]);
  }
  return results;
}
