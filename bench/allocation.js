// Allocation on a real API server, beside as many conditional writes sent straight to that API server.
import { setTimeout as sleep } from 'node:timers/promises';
import { serversPath } from '../dist/store/kubernetes/game-server-json.js';
import { seatRequest, seats } from '../test/support/fleet.js';
import { sumMetric } from '../test/support/http.js';
import { countBy } from '../test/support/processes.js';
import { startReplicas } from './allocators.js';
import { cpuMs, memoryMiB, progress, sum, summarise } from './figures.js';
import { ARENA, cachedServers, resetFleet, SEATS, SERVERS_PER_NODE } from './fleets.js';
import { allocationBody, decodeGrant, drive } from './load.js';
import { REAL_TEMPLATE } from './pod-template.js';

export const WHOLE = { gameServerSelectors: [{ matchLabels: ARENA }] };
export const WARM_UP = { calls: 900, callers: 64 };
const CHURN_PER_SECOND = 100;

const ALONE = { servers: 2000, shares: [0], callers: 1, calls: 100, pauseMs: 20 };
const CROWD = { servers: 2000, shares: [0, 1, 2], callers: 64, calls: 1500 };
const SHARD_SEATS = 1000;
/** Each call has a key, and puts its player on a list. */
const SHARD = {
  ...CROWD,
  servers: 50,
  calls: 2000,
  isBySeat: true,
  isKeyed: true,
  isFirst: true,
  seats: SHARD_SEATS,
  kind: { ...seats(SHARD_SEATS), lists: { players: { capacity: SHARD_SEATS, values: [] } } },
};

/** `shares` lists the replica of each call in turn. */
export const ALLOCATION_WORKLOADS = {
  idle: ALONE,
  churn: { ...ALONE, hasChurn: true },
  burst: { ...CROWD, shares: [0] },
  replicas: CROWD,
  keyed: { ...CROWD, isKeyed: true },
  backfill: { ...CROWD, isBySeat: true },
  uneven: { ...CROWD, shares: [0, 0, 0, 0, 1, 0, 0, 0, 0, 2] },
  'one-of-three': { ...CROWD, shares: [0], replicas: 3 },
  large: { ...CROWD, shares: [0], servers: 20_000 },
  'rest-idle': { ...ALONE, isRest: true },
  'rest-replicas': { ...CROWD, isRest: true },
  'real-template': { ...CROWD, kind: { spec: { template: REAL_TEMPLATE } } },
  shard: SHARD,
  'shard-alone': { ...SHARD, callers: 1, calls: SHARD_SEATS },
};

export const withScaledCalls = (phase, scaled) => ({ ...phase, calls: scaled(phase.calls) });

/** The workload at `--scale`, with its warm-up. */
export const shrunk = (workload, scaled) => ({
  ...withScaledCalls(workload, scaled),
  warmUp: withScaledCalls(WARM_UP, scaled),
});

export async function writeCounts(cluster) {
  const page = await cluster.metrics();
  const answered = (code) =>
    sum(
      ['PUT', 'PATCH'].map((verb) =>
        sumMetric(page, 'apiserver_request_total', 'resource="gameservers"', `verb="${verb}"`, `code="${code}"`),
      ),
    );
  return { writes: answered(200), conflicts: answered(409) };
}

/**
 * A request for a profile makes the API server collect its garbage. That takes as long as a short measurement,
 * whose rate would otherwise halve or not by chance.
 */
export const collectGarbage = (cluster) => cluster.api('GET', '/debug/pprof/heap?gc=1');

/** Runs `measure` while another writer relabels the warm-up fleet, if the workload asks for that. */
async function amid(cluster, { hasChurn }, measure) {
  if (!hasChurn) return measure();
  const others = await cachedServers(cluster, 'warm-up');
  const writes = [];
  const relabel = () =>
    cluster.patchServer('warm-up', others[writes.length % others.length].metadata.name, {
      metadata: { labels: { turn: `${writes.length}` } },
    });
  const timer = setInterval(() => writes.push(relabel()), 1000 / CHURN_PER_SECOND);
  return measure().finally(() => (clearInterval(timer), Promise.all(writes)));
}

/** The limit is the cheapest write known, which clears managedFields. A plain one leaves them. */
export async function measureLimit(cluster, workload, { isPlain = false } = {}) {
  const servers = await cachedServers(cluster, 'default');
  const take = async ({ status, metadata, ...server }) =>
    (
      await cluster.api('PUT', serversPath('default', metadata.name), {
        ...server,
        metadata: isPlain ? metadata : { ...metadata, managedFields: [{}] },
        status: { ...status, state: 'Allocated' },
      })
    ).status === 200;
  await collectGarbage(cluster);
  return (await amid(cluster, workload, () => drive(workload, (index) => take(servers[index])))).figures;
}

/** `wrong` counts grants given twice, and any difference between what callers were told and what is stored. */
export async function audit(cluster, namespace, { isBySeat, seats = SEATS }, grants) {
  const taken = (await cachedServers(cluster, namespace)).filter(({ status }) => status.state === 'Allocated');
  const stored = isBySeat ? sum(taken.map(({ status }) => status.counters.players.count)) : taken.length;
  const distinct = new Set(
    grants.map(({ gameServerName, counters }) => `${gameServerName} ${counters.players.count?.value}`),
  );
  const inUse = isBySeat ? taken.length : Object.keys(countBy(taken, ({ status }) => status.nodeName)).length;
  return {
    wrong: grants.length - distinct.size + Math.abs(stored - grants.length),
    spread: inUse / Math.ceil(stored / (isBySeat ? seats : SERVERS_PER_NODE)),
  };
}

/** Returns a function that makes the workload's nth call. Without `shares`, the replicas take turns. */
export function callsIn(namespace, { shares, isKeyed, isFirst, isBySeat, isRest, kind }, replicas, headers) {
  const encode = isRest ? JSON.stringify : allocationBody;
  const request = { namespace, ...(isBySeat ? seatRequest({}, ARENA) : WHOLE) };
  const same = encode(request);
  const bodyOf = (index) =>
    kind?.lists ? encode({ ...request, lists: { players: { addValues: [`player-${1e9 + index}`] } } }) : same;
  return (index) => {
    const replica = replicas[shares ? shares[index % shares.length] : index % replicas.length];
    return replica[isRest ? 'allocateByRest' : 'allocate'](bodyOf(index), {
      ...headers,
      ...(isKeyed && { 'idempotency-key': `match-${index}` }),
      ...(isFirst && { 'usher-first': 'true' }),
    });
  };
}

export async function measureAllocator(cluster, workload, command) {
  const { shares, replicas: count = Math.max(...shares) + 1 } = workload;
  const { replicas, children, stop } = await startReplicas(cluster, count, command);
  await drive(workload.warmUp, callsIn('warm-up', workload, replicas));
  await collectGarbage(cluster);
  await sleep(1000);

  const usedCpuMs = () => sum(children.map(cpuMs));
  const before = { ...(await writeCounts(cluster)), cpuMs: usedCpuMs(), apiMs: cpuMs(cluster.apiServer) };
  const { figures, succeeded } = await amid(cluster, workload, () =>
    drive(workload, callsIn('default', workload, replicas)),
  );
  const cost = {
    'CPU ms/grant': (usedCpuMs() - before.cpuMs) / succeeded.length,
    'API server CPU ms/grant': (cpuMs(cluster.apiServer) - before.apiMs) / succeeded.length,
    MiB: Math.max(...children.map((child) => memoryMiB(child))),
  };
  await stop();
  await sleep(500);
  const { writes, conflicts } = await writeCounts(cluster);
  return {
    ...figures,
    conflicts: conflicts - before.conflicts,
    writes: writes - before.writes,
    ...(await audit(cluster, 'default', workload, succeeded.map(decodeGrant))),
    ...cost,
  };
}

export async function allocationWorkload(name, { cluster, allocators, rounds, scaled }) {
  const workload = shrunk(ALLOCATION_WORKLOADS[name], scaled);
  const { servers, calls, kind } = workload;
  const straight = [
    ['plain', () => measureLimit(cluster, workload, { isPlain: true })],
    ['limit', () => measureLimit(cluster, workload)],
  ];
  const runs = [
    ...(scaled(servers) >= calls ? straight : []),
    ...allocators.map(([label, command]) => [label, () => measureAllocator(cluster, workload, command)]),
  ];
  const results = {};
  for (let round = 1; round <= rounds; round++) {
    for (const [label, measure] of runs) {
      progress(`${name}: round ${round} of ${rounds}, ${label}`);
      await resetFleet(cluster, 'warm-up', scaled(Math.min(1000, servers)), { kind });
      await resetFleet(cluster, 'default', scaled(servers), { kind });
      (results[label] ??= []).push(await measure());
    }
  }
  const headline = workload.pauseMs ? 'p50 ms' : 'per second';
  const plain = results.plain && summarise(results.plain)[headline];
  const withRatio = (figures) => ({ ...(plain && { 'to plain': figures[headline] / plain }), ...figures });
  return Object.fromEntries(Object.entries(results).map(([label, all]) => [label, withRatio(summarise(all))]));
}
