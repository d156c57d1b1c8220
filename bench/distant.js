// Allocation where the API server is a network away and its watches lag: at a steady rate, and then under load.
import { setTimeout as sleep } from 'node:timers/promises';
import { slowLink } from '../test/support/slow-link.js';
import { audit, callsIn, collectGarbage, withScaledCalls, writeCounts } from './allocation.js';
import { startReplicas } from './allocators.js';
import { progress, summarise } from './figures.js';
import { resetFleet } from './fleets.js';
import { decodeGrant, drive, driveAtRate } from './load.js';

const LINK = { roundTripMs: 30, lagMs: 200 };
const WARM_UP = { calls: 300, callers: 32 };
const STEADY = { calls: 300, perSecond: 30 };
const LOAD = { calls: 1500, callers: 64 };
const FLEETS = { 'warm-up': 500, steady: 500, default: 2000 };
const KINDS = {
  whole: {},
  keyed: { isKeyed: true, isFirst: true },
  unmarked: { isKeyed: true },
  seats: { isBySeat: true },
};

export const DISTANT_WORKLOADS = Object.fromEntries(
  Object.entries(KINDS).flatMap(([kind, workload]) =>
    [3, 10].map((replicas) => [`distant-${kind}-${replicas}`, { ...workload, replicas }]),
  ),
);

async function measure(cluster, workload, command, scaled) {
  const link = await slowLink(cluster, LINK);
  const { replicas, stop } = await startReplicas(cluster, workload.replicas, command, link.port);
  await drive(withScaledCalls(WARM_UP, scaled), callsIn('warm-up', workload, replicas));
  await sleep(1000);
  const steady = await driveAtRate(
    withScaledCalls(STEADY, scaled),
    callsIn('steady', workload, replicas, { 'grpc-timeout': '3S' }),
  );
  await collectGarbage(cluster);
  await sleep(1000);
  const before = await writeCounts(cluster);
  const load = await drive(withScaledCalls(LOAD, scaled), callsIn('default', workload, replicas));
  await stop();
  link.stop();
  await sleep(500);

  const steadyAudit = await audit(cluster, 'steady', workload, steady.succeeded.map(decodeGrant));
  const loadAudit = await audit(cluster, 'default', workload, load.succeeded.map(decodeGrant));
  return {
    ...Object.fromEntries(Object.entries(steady.figures).map(([name, value]) => [`steady ${name}`, value])),
    'steady spread': steadyAudit.spread,
    ...load.figures,
    conflicts: (await writeCounts(cluster)).conflicts - before.conflicts,
    wrong: steadyAudit.wrong + loadAudit.wrong,
    spread: loadAudit.spread,
  };
}

export async function distantWorkload(name, { cluster, allocators, rounds, scaled }) {
  const results = {};
  for (let round = 1; round <= rounds; round++) {
    for (const [label, command] of allocators) {
      progress(`${name}: round ${round} of ${rounds}, ${label}`);
      for (const [namespace, servers] of Object.entries(FLEETS)) await resetFleet(cluster, namespace, scaled(servers));
      (results[label] ??= []).push(await measure(cluster, DISTANT_WORKLOADS[name], command, scaled));
    }
  }
  return Object.fromEntries(Object.entries(results).map(([label, all]) => [label, summarise(all)]));
}
