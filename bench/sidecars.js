// What a full node's games cost the API server: each with a sidecar of Agones', or all on one agent.
import { setTimeout as sleep } from 'node:timers/promises';
import { send, sumMetric } from '../test/support/http.js';
import { nodeScene, UNSCHEDULED } from '../test/support/node-scene.js';
import { freePort, inTurn, launch, until, untilRunning } from '../test/support/processes.js';
import { collectGarbage } from './allocation.js';
import { cpuMs, memoryMiB, progress, sum } from './figures.js';

const GAMES = 200;
const IDLE_MS = 60_000;
/** What the Agones chart lets its sidecar do. */
const SIDECAR_RULES = [
  { apiGroups: [''], resources: ['events'], verbs: ['create', 'patch'] },
  { apiGroups: ['agones.dev'], resources: ['gameservers'], verbs: ['list', 'update', 'watch', 'patch'] },
];

async function startAgent(_cluster, scene, games) {
  const agent = await scene.startAgent();
  return { children: [agent.child], sdks: games.map(({ rest }) => rest) };
}

const sidecarsOf = (program) => async (cluster, scene, games) => {
  const kubeconfig = cluster.kubeconfig(await cluster.account({ rules: SIDECAR_RULES }));
  const started = await inTurn(games.length, 8, async (index) => {
    const [grpc, http, health] = [await freePort(), await freePort(), await freePort()];
    const flags = { kubeconfig, address: '127.0.0.1', 'grpc-port': grpc, 'http-port': http, 'health-port': health };
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    const child = launch(program, args, {
      env: { GAMESERVER_NAME: games[index].name, POD_NAMESPACE: scene.namespace },
    });
    const sdk = (method, path, body) => send(`http://127.0.0.1:${http}${path}`, { method, body });
    await untilRunning(child, 'a sidecar', async () => (await sdk('GET', '/gameserver')).status === 200);
    return { child, sdk };
  });
  return { children: started.map(({ child }) => child), sdks: started.map(({ sdk }) => sdk) };
};

async function apiServerState(cluster) {
  await collectGarbage(cluster);
  const page = await cluster.metrics();
  const bytes = sumMetric(page, 'go_memstats_heap_alloc_bytes') + sumMetric(page, 'go_memstats_stack_inuse_bytes');
  return { mebibytes: bytes / 2 ** 20, watches: sumMetric(page, 'apiserver_longrunning_requests', 'verb="WATCH"') };
}

async function measure(cluster, start, scaled) {
  const scene = await nodeScene(cluster);
  const games = await inTurn(scaled(GAMES), 8, (index) => scene.addGame(`game-${index}`, UNSCHEDULED));
  const cpuOf = async (work) => {
    const before = cpuMs(cluster.apiServer);
    await work();
    return cpuMs(cluster.apiServer) - before;
  };
  /** Each game makes one call, which ends when the API server shows its change. */
  const allSend = (method, path, body, isStored) => async () => {
    await inTurn(games.length, 8, (index) => running.sdks[index](method, path, body));
    await until(
      'the changes',
      async () => (await sleep(2000), (await cluster.servers(scene.namespace)).every(isStored)),
    );
  };

  const before = await apiServerState(cluster);
  let running;
  const startMs = await cpuOf(async () => {
    running = await start(cluster, scene, games);
    await allSend('POST', '/ready', {}, ({ status }) => status.state.endsWith('Ready'))();
  });
  const label = { key: 'map', value: 'dust' };
  const labelMs = await cpuOf(
    allSend('PUT', '/metadata/label', label, ({ metadata }) => metadata.labels['agones.dev/sdk-map']),
  );
  const idleMs = await cpuOf(() => sleep(scaled(IDLE_MS)));
  const after = await apiServerState(cluster);
  const ownMiB = sum(running.children.map((child) => memoryMiB(child, 'RssAnon')));
  await Promise.all(running.children.map((child) => child.stop()));
  return {
    watches: after.watches - before.watches,
    'API server MiB more': after.mebibytes - before.mebibytes,
    'its CPU ms/game started': startMs / games.length,
    'its CPU ms/label set': labelMs / games.length,
    'its idle CPU %': (idleMs * 100) / scaled(IDLE_MS),
    'own private MiB': ownMiB,
  };
}

/** One round, whatever `--rounds` says. */
export async function sidecarsWorkload(name, { cluster, sidecar, scaled }) {
  const table = {};
  if (!sidecar) progress(`${name}: only the agent is measured, because --compare-sidecar is not given`);
  for (const [label, start] of Object.entries({
    agent: startAgent,
    ...(sidecar && { sidecars: sidecarsOf(sidecar) }),
  })) {
    progress(`${name}: ${label}`);
    table[label] = await measure(cluster, start, scaled);
  }
  return table;
}
