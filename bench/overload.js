// More calls than the API server can take. They keep arriving whether or not earlier ones were answered.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { countBy, until } from '../test/support/processes.js';
import { ALLOCATION_WORKLOADS, callsIn, measureLimit, shrunk, WHOLE, writeCounts } from './allocation.js';
import { startReplicas } from './allocators.js';
import { cpuMs, median, progress, sum, summarise } from './figures.js';
import { cachedServers, resetFleet } from './fleets.js';
import { allocationBody, drive } from './load.js';
import { coloured, COLOURS, heading, panel, picture } from './plot.js';

/** How many replicas each has. */
export const OVERLOAD_WORKLOADS = { overload: 1, 'overload-3': 3 };
/** Multiples of the limit. */
export const LOADS = [0.5, 1, 1.5, 3, 10];
const SECONDS = 20;
const DEADLINE_MS = 2000;
const QUIET_MS = 3000;
const BODY = allocationBody({ namespace: 'default', ...WHOLE });

/** A timer for each call would cost more than the call, at ten times the limit. */
async function offer(perSecond, seconds, call) {
  const [begun, calls] = [performance.now(), []];
  for (let ms = 0; ms < seconds * 1000; await sleep(2), ms = performance.now() - begun)
    while (calls.length < (ms * perSecond) / 1000) calls.push(call(calls.length));
  return Promise.all(calls);
}

/** An allocator may go on writing for callers who have left, and give servers back. */
function untilNothingIsWritten(cluster) {
  const writes = async () => (await writeCounts(cluster)).writes;
  return until('the last write', async () => (await writes()) === (await sleep(QUIET_MS).then(writes)), 300);
}

async function measure(cluster, command, { perSecond, seconds, warmUp, count }) {
  const { replicas, children, stop } = await startReplicas(cluster, count, command);
  await drive(warmUp, callsIn('warm-up', {}, replicas));
  await sleep(1000);
  const before = { ...(await writeCounts(cluster)), cpuMs: sum(children.map(cpuMs)) };
  const calls = await offer(perSecond, seconds, async (index) => {
    const sent = performance.now();
    const reply = await replicas[index % count].allocate(BODY, {}, DEADLINE_MS);
    return { isGranted: reply !== undefined, ms: performance.now() - sent };
  });
  const usedCpuMs = sum(children.map(cpuMs)) - before.cpuMs;
  await untilNothingIsWritten(cluster);
  await stop();
  const granted = calls.filter(({ isGranted }) => isGranted);
  const { Allocated = 0, Shutdown = 0 } = countBy(
    await cachedServers(cluster, 'default'),
    ({ status }) => status.state,
  );
  const medianMs = (some) => median(some.map(({ ms }) => ms)) ?? 0;
  return {
    'offered a second': calls.length / seconds,
    'grants a second': granted.length / seconds,
    'given back': Shutdown,
    leaked: Allocated - granted.length,
    conflicts: (await writeCounts(cluster)).conflicts - before.conflicts,
    cores: usedCpuMs / seconds / 1000,
    'grant p50 ms': medianMs(granted),
    'failure p50 ms': medianMs(calls.filter(({ isGranted }) => !isGranted)),
  };
}

function plotOverload(labels, loads, rows) {
  const ticks = loads.map((load) => `${load}×`);
  const linesOf = (figureOf) =>
    labels.map((label, at) => [ticks.map((tick) => figureOf(rows[`${label} at ${tick}`])), COLOURS[at]]);
  const wasted = linesOf((row) => row['given back'] + row.leaked);
  return picture(2, 1, [
    heading(
      0,
      `By the load offered, in multiples of the limit: ${labels.map((each, at) => coloured(each, COLOURS[at])).join(', ')}`,
    ),
    ...panel(
      0,
      0,
      'Grants a second',
      ticks,
      linesOf((row) => row['grants a second']),
    ),
    ...panel(1, 0, `Servers wasted in ${SECONDS} s`, ticks, wasted),
  ]);
}

export async function overloadWorkload(name, { cluster, allocators, rounds, scaled, plot, loads }) {
  const burst = shrunk(ALLOCATION_WORKLOADS.burst, scaled);
  const seconds = scaled(SECONDS);
  const limits = [];
  for (let round = 0; round < 3; round++) {
    await resetFleet(cluster, 'default', scaled(burst.servers));
    limits.push((await measureLimit(cluster, burst))['per second']);
  }
  const limit = median(limits);
  const results = {};
  for (let round = 1; round <= rounds; round++) {
    for (const load of loads) {
      for (const [label, command] of allocators) {
        progress(`${name}: round ${round} of ${rounds}, ${label} at ${load} times ${limit.toFixed(0)} a second`);
        await resetFleet(cluster, 'warm-up', scaled(1000));
        await resetFleet(cluster, 'default', Math.max(scaled(burst.servers), Math.ceil(1.3 * limit * (seconds + 2))));
        const workload = { perSecond: load * limit, seconds, warmUp: burst.warmUp, count: OVERLOAD_WORKLOADS[name] };
        (results[`${label} at ${load}×`] ??= []).push(await measure(cluster, command, workload));
      }
    }
  }
  const rows = Object.fromEntries(Object.entries(results).map(([label, all]) => [label, summarise(all)]));
  if (plot)
    fs.writeFileSync(
      plot,
      plotOverload(
        allocators.map(([label]) => label),
        loads,
        rows,
      ),
    );
  return rows;
}
