// One Fleet under the Agones controller, second by second, with calls that come by chance.
import { seeded } from '../../test/support/fleet.js';

export const SYNC_SECONDS = 5;
const WAIT_SECONDS = 10;
const MATCH_SECONDS = [300, 900];
const START_UP_SPREAD = [0.8, 1.25];
/** Nothing in this time is counted, so that neither side is judged on how the Fleet began. */
export const WARM_UP_SECONDS = 1800;
export const MAX_REPLICAS = 20_000;

const between = (random, [least, most]) => least + random() * (most - least);

/** How many calls come in each second. Every policy is given the same ones. */
export function callsOf({ seconds, rateAt }, seed) {
  const random = seeded(seed);
  return Uint8Array.from({ length: WARM_UP_SECONDS + seconds }, (_, time) => {
    const limit = Math.exp(-rateAt(Math.max(0, time - WARM_UP_SECONDS)));
    let count = 0;
    for (let product = random(); product > limit; product *= random()) count++;
    return count;
  });
}

/**
 * A policy has `size({ replicas, allocated })`. It may also have `tick(time)`, `saw(server, state)`, and `called()`,
 * which returns a function for the call's end. With `trace`, that is told of each counted second.
 */
export function play(calls, startUpSeconds, seed, policy, trace) {
  const random = seeded(seed + 1);
  const ending = new Uint16Array(calls.length + MATCH_SECONDS[1] + 1);
  const readyAt = new Map();
  const [starting, ready, waiting] = [new Set(), [], []];
  let [size, allocated, failed, serverSeconds] = [0, 0, 0, 0];
  let created = [];

  for (let time = 0; time < calls.length; time++) {
    policy.tick?.(time);
    allocated -= ending[time];
    for (const server of readyAt.get(time) ?? []) {
      if (!starting.delete(server)) continue;
      ready.push(server);
      policy.saw?.(server, 'Ready');
    }
    readyAt.delete(time);

    for (let count = calls[time]; count > 0; count--) waiting.push({ since: time, end: policy.called?.() });
    while (waiting.length > 0 && ready.length > 0) {
      waiting.shift().end?.(true);
      const server = ready.pop();
      policy.saw?.(server, 'Allocated');
      allocated++;
      ending[time + Math.round(between(random, MATCH_SECONDS))]++;
    }
    while (waiting.length > 0 && time - waiting[0].since >= WAIT_SECONDS) {
      waiting.shift().end?.(false);
      if (time >= WARM_UP_SECONDS) failed++;
    }

    const replicas = () => allocated + ready.length + starting.size;
    if (time % SYNC_SECONDS === 0) size = policy.size({ replicas: size, allocated });
    // As Agones does, it replaces each server that has ended, and first removes those that are not yet Ready.
    while (replicas() < size) {
      const server = { fleet: 'arena' };
      const at = time + Math.round(startUpSeconds * between(random, START_UP_SPREAD));
      if (!readyAt.get(at)?.push(server)) readyAt.set(at, [server]);
      starting.add(server);
      created.push(server);
      policy.saw?.(server, 'Starting');
    }
    while (replicas() > size && starting.size > 0) starting.delete(created.pop());
    while (replicas() > size && ready.length > 0) ready.pop();
    if (created.length > 2 * starting.size + 100) created = [...starting];

    if (time < WARM_UP_SECONDS) continue;
    serverSeconds += replicas();
    trace?.({ spare: replicas() - allocated, failed });
  }
  return { failed, serverHours: serverSeconds / 3600 };
}
