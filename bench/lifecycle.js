// What follows a grant: whole lives of matches, and a replica that only holds pending grants.
import { setTimeout as sleep } from 'node:timers/promises';
import { startDev } from '../test/support/replica.js';
import { WARM_UP, WHOLE, writeCounts } from './allocation.js';
import { startReplicas } from './allocators.js';
import { cpuMs, median, memoryMiB, progress, sum, summarise } from './figures.js';
import { cachedServers, resetFleet } from './fleets.js';
import { allocationBody, connect, drive } from './load.js';

const PENDING_GRANTS = 20_000;
const IDLE_MS = 10_000;

const pending = (key) => ({ 'idempotency-key': key, 'usher-confirm-within': '1h' });

const isEnding = (release) => release?.outcome === 'SHUT_DOWN' || Boolean(release?.endsAt);

/** Each of a match's three calls goes to another replica. */
function matchesIn(namespace, replicas, timed = (_name, call) => call) {
  const body = allocationBody({ namespace, ...WHOLE });
  return async (index) => {
    const [first, second, third] = [0, 1, 2].map((step) => replicas[(index + step) % replicas.length]);
    const named = { namespace, idempotencyKey: `match-${index}` };
    return (
      (await timed('Allocate', first.allocate(body, pending(named.idempotencyKey)))) &&
      (await timed('Confirm', second.call('Confirm', named)))?.state === 'CONFIRMED' &&
      isEnding(await timed('Release', third.call('Release', named)))
    );
  };
}

/** The median of each call, from two callers. */
async function timeCalls(replicas, calls) {
  const times = { Allocate: [], Confirm: [], Release: [] };
  const play = matchesIn('warm-up', replicas, (name, call) => {
    const begun = performance.now();
    return call.finally(() => times[name].push(performance.now() - begun));
  });
  await drive({ calls, callers: 2, pauseMs: 100 }, (index) => play(WARM_UP.calls + index));
  return Object.fromEntries(Object.entries(times).map(([name, all]) => [`${name} ms`, median(all)]));
}

async function measureMatches(cluster, command, scaled) {
  const { replicas, children, stop } = await startReplicas(cluster, 3, command);
  await drive({ ...WARM_UP, calls: scaled(WARM_UP.calls / 3) }, matchesIn('warm-up', replicas));
  await sleep(1000);
  const alone = await timeCalls(replicas, scaled(20));
  const before = { ...(await writeCounts(cluster)), cpuMs: sum(children.map(cpuMs)) };
  const { figures, succeeded } = await drive({ calls: scaled(1500), callers: 64 }, matchesIn('default', replicas));
  const usedCpuMs = sum(children.map(cpuMs)) - before.cpuMs;
  await stop();
  await sleep(500);
  const taken = (await cachedServers(cluster, 'default')).filter(({ status }) => status.state !== 'Ready');
  // Its Shutdown is a fourth write, after the quiet time.
  const isDue = ({ metadata }) => JSON.parse(metadata.annotations['usher.dev/match'] ?? '{}').ending === 'release';
  return {
    ...alone,
    ...figures,
    'writes/match': ((await writeCounts(cluster)).writes - before.writes) / succeeded.length,
    'CPU ms/match': usedCpuMs / succeeded.length,
    wrong:
      Math.abs(taken.length - succeeded.length) +
      taken.filter((each) => each.status.state !== 'Shutdown' && !isDue(each)).length,
  };
}

/** Only another build of Usher can be compared here: every match fails on an allocator without Confirm and Release. */
export async function lifecycleWorkload(name, { cluster, allocators, rounds, scaled }) {
  const results = {};
  for (let round = 1; round <= rounds; round++) {
    for (const [label, command] of allocators) {
      progress(`${name}: round ${round} of ${rounds}, ${label}`);
      await resetFleet(cluster, 'warm-up', scaled(1000));
      await resetFleet(cluster, 'default', scaled(2000));
      (results[label] ??= []).push(await measureMatches(cluster, command, scaled));
    }
  }
  return Object.fromEntries(Object.entries(results).map(([label, all]) => [label, summarise(all)]));
}

/** On the memory store: the CPU of doing nothing, and the time of a call alone and beside pages of ListServers. */
export async function pendingWorkload(name, { scaled }) {
  const grants = scaled(PENDING_GRANTS);
  const dev = await startDev(['--servers', `${grants + 1000}`, '--refill', 'off', '--match-length', '0']);
  const connection = connect(dev.address, dev.tls);
  const body = allocationBody({ namespace: 'default' });
  const idleCpu = async () => {
    await sleep(IDLE_MS / 2);
    const before = cpuMs(dev.child);
    await sleep(IDLE_MS);
    return { 'idle CPU %': ((cpuMs(dev.child) - before) * 100) / IDLE_MS, MiB: memoryMiB(dev.child) };
  };
  const calls = async () =>
    (await drive({ calls: 200, callers: 1, pauseMs: 5 }, () => connection.allocate(body))).figures;
  async function callsBeside(filter) {
    let isDone = false;
    const pages = (async () => {
      while (!isDone) await connection.call('ListServers', { namespace: 'default', ...filter });
    })();
    return calls().finally(() => ((isDone = true), pages));
  }

  progress(`${name}: ${grants} grants`);
  const table = { 'no grants': { ...(await idleCpu()), ...(await calls()) } };
  const { figures } = await drive({ calls: grants, callers: 64 }, (index) =>
    connection.allocate(body, pending(`match-${index}`)),
  );
  table[`${grants} pending`] = { ...(await idleCpu()), ...(await calls()) };
  table[`${grants} pending`].failed += figures.failed;
  table['beside full pages'] = await callsBeside({ pageSize: 1000 });
  table['beside a search of all'] = await callsBeside({ list: 'names', containsValue: 'nobody' });
  connection.close();
  await dev.stop();
  return table;
}
