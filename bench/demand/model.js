// One Fleet under the Agones controller, second by second, with callers who come by chance.
import { seeded } from '../../test/support/fleet.js';
import { SEATS } from './callers.js';

export const SYNC_SECONDS = 5;
const MATCH_SECONDS = [300, 900];
const START_UP_SPREAD = [0.8, 1.25];
/** When the controller asks again after a conflict. */
const REPEATS_AFTER_SECONDS = [0.2, 0.4, 0.6];
/** Nothing in this time is counted, so that neither side is judged on how the Fleet began. */
export const WARM_UP_SECONDS = 1800;
export const MAX_REPLICAS = 20_000;
const NOBODY = [];

const between = (random, [least, most]) => least + random() * (most - least);

/** Who comes in each second. Every policy is given the same ones. */
export function callersOf({ seconds, streams }, seed) {
  const random = seeded(seed);
  return Array.from({ length: WARM_UP_SECONDS + seconds }, (_, time) => {
    const callers = [];
    for (const { make, rateAt, burstAt } of streams) {
      let count = time > WARM_UP_SECONDS ? (burstAt?.(time - WARM_UP_SECONDS) ?? 0) : 0;
      const limit = Math.exp(-(rateAt?.(Math.max(0, time - WARM_UP_SECONDS)) ?? 0));
      for (let product = random(); product > limit; product *= random()) count++;
      for (; count > 0; count--) callers.push(make(random));
    }
    return callers.length > 0 ? callers : NOBODY;
  });
}

/** The servers of the Fleet. `saw` is told of each change of state. */
class Fleet {
  allocated = 0;
  opened = 0;
  ready = [];
  /** The newest last. */
  starting = [];
  #lobbies = [];
  #endings = new Map();

  constructor(random, saw) {
    Object.assign(this, { random, saw });
  }

  get replicas() {
    return this.allocated + this.ready.length + this.starting.length;
  }

  advance(time, isStalled) {
    this.allocated -= this.#endings.get(time) ?? 0;
    this.#endings.delete(time);
    if (this.#lobbies.length > 0) this.#lobbies = this.#lobbies.filter(({ endsAt, room }) => endsAt > time && room > 0);
    if (isStalled || !this.starting.some(({ readyAt }) => readyAt <= time)) return;
    for (const server of this.starting.filter(({ readyAt }) => readyAt <= time)) {
      this.ready.push(server);
      this.saw?.(server, 'Ready');
    }
    this.starting = this.starting.filter(({ readyAt }) => readyAt > time);
  }

  /** False if there is no server for the caller. */
  serve({ size, lobby, isHopeless }, time) {
    const joined = lobby && this.#lobbies.find(({ room }) => room >= size);
    if (joined) return (joined.room -= size) >= 0;
    if (isHopeless || this.ready.length === 0) return false;
    const server = this.ready.pop();
    this.saw?.(server, 'Allocated');
    const endsAt = time + Math.round(between(this.random, MATCH_SECONDS));
    this.#endings.set(endsAt, (this.#endings.get(endsAt) ?? 0) + 1);
    if (lobby) this.#lobbies.push({ endsAt, room: SEATS - size });
    this.allocated++;
    this.opened++;
    return true;
  }

  /** As Agones does, it replaces each server that has ended, and first removes those that are not yet Ready. */
  resize(size, readyAtOf) {
    while (this.replicas < size) {
      this.starting.push({ fleet: 'arena', readyAt: readyAtOf() });
      this.saw?.(this.starting.at(-1), 'Starting');
    }
    while (this.replicas > size && (this.starting.pop() ?? this.ready.pop()));
  }
}

/**
 * A policy has `size({ replicas, allocated }, time)`. It may also have `tick(time, fleet)`, `saw(server, state)`, and
 * `called(visit)`, which returns a function for the call's end. With `trace`, that is told of each counted second.
 * A caller has failed if it gives up, unless no server could ever have served it.
 */
export function play({ callers, startUpSeconds, seed, isStalledAt, conflicts = 0 }, policy, trace) {
  // Each has its own, so that matches last as long under every policy.
  const [startUps, conflictChance] = [seeded(seed + 3), seeded(seed + 4)];
  const fleet = new Fleet(seeded(seed + 1), policy.saw);
  let visits = [];
  let [size, failed, serverSeconds, inUseSeconds, openedBefore] = [0, 0, 0, 0, 0];

  /** Whether it is still there afterwards. */
  function attend(visit, time) {
    const { caller } = visit;
    const age = time - visit.since;
    if (age === 0 || age % caller.repeatSeconds === 0) {
      visit.end = policy.called?.(visit);
      visit.callEndsAt = time + caller.waitSeconds;
    }
    if (time <= visit.callEndsAt && fleet.serve(caller, time)) return void visit.end?.(true);
    if (time === visit.callEndsAt) {
      visit.end?.(false);
      for (let more = caller.callsAtOnce - 1; more > 0; more--) policy.called?.(visit)(false);
    }
    if (age < caller.patienceSeconds) return true;
    if (time >= WARM_UP_SECONDS && !caller.isHopeless) failed++;
  }

  for (let time = 0; time < callers.length; time++) {
    policy.tick?.(time, fleet);
    fleet.advance(time, isStalledAt?.(time - WARM_UP_SECONDS));
    for (const caller of callers[time]) visits.push({ caller, since: time });
    if (visits.length > 0) visits = visits.filter((visit) => attend(visit, time));

    if (time % SYNC_SECONDS === 0) {
      const status = { replicas: size, allocated: fleet.allocated };
      for (const later of [0, ...(conflictChance() < conflicts ? REPEATS_AFTER_SECONDS : [])])
        size = policy.size(status, time + later);
    }
    fleet.resize(size, () => time + Math.round(startUpSeconds * between(startUps, START_UP_SPREAD)));

    if (time < WARM_UP_SECONDS) openedBefore = fleet.opened;
    else {
      serverSeconds += fleet.replicas;
      inUseSeconds += fleet.allocated;
      trace?.({ spare: fleet.replicas - fleet.allocated, failed });
    }
  }
  const leastSeconds = inUseSeconds + (fleet.opened - openedBefore) * startUpSeconds;
  return { failed, serverHours: serverSeconds / 3600, leastHours: leastSeconds / 3600 };
}
