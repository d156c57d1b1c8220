import { CallCounter } from '../../dist/demand/call-counter.js';
import { ClusterDemand } from '../../dist/demand/cluster-demand.js';
import { DEFAULT_RISK } from '../../dist/input/read-fleet-limits.js';
import { hashKey } from '../../dist/ledger/hash.js';
import { newServerLike } from '../../dist/model/fleet.js';
import { UsherError } from '../../dist/protocol/errors.js';
import { seeded, server } from '../../test/support/fleet.js';
import { times } from '../../test/support/processes.js';
import { TEMPLATE } from './callers.js';
import { MAX_REPLICAS, play, WARM_UP_SECONDS } from './model.js';

const SOLD_OUT = new UsherError('NO_CAPACITY', '');
const SERVERS = Object.fromEntries(
  ['Starting', 'Ready', 'Allocated'].map((state) => [state, server({ name: 'gs', ...TEMPLATE, state })]),
);
const GRANTED = { cluster: '', fleet: 'arena', server: SERVERS.Allocated };
const FLEET = { namespace: 'default', name: 'arena' };
/** As on a cluster, a replica shrinks no Fleet until then. */
const NEW_SECONDS = 300;

/**
 * Usher's own counting and sizing. Each call and each sync goes to any replica, and they swap reports every second.
 * `restartsAt` gives the index of a replica that is replaced in that second.
 */
export function usherPolicy({ replicas: replicaCount, seed, risk = DEFAULT_RISK, restartsAt }) {
  const random = seeded(seed + 2);
  const known = { ...FLEET, hasMaximum: true, newServer: newServerLike(SERVERS.Ready) };
  const fleets = { all: () => [known], get: () => known, isCurrent: () => false };
  const granted = new Set();
  let [time, keys, started, fleet] = [0, 0, 0, undefined];
  const servers = {
    fleets: () => [{ namespace: 'default', fleet: 'arena', states: new Map([['Ready', fleet.ready.length]]) }],
    hasGrantFor: (_namespace, keyHash) => granted.has(keyHash),
  };
  function start() {
    const [replica, begun] = [`replica-${started++}`, time];
    const now = () => time - begun;
    const demand = new ClusterDemand({ replica, now, fleets, servers });
    for (const each of fleet?.ready ?? []) demand.saw(each, SERVERS.Ready, true);
    const own = { cluster: demand, name: '', rank: 0, namespace: 'default', isOwn: true };
    const route = () => ({ destinations: [{ ...own, fleets: demand.directory }], isPool: false });
    return { replica, now, demand, route, counter: new CallCounter(now, random) };
  }
  const replicas = times(replicaCount, start);
  const any = () => replicas[Math.floor(random() * replicaCount)];
  return {
    tick(next, current) {
      [time, fleet] = [next, current];
      const replaced = restartsAt?.(time - WARM_UP_SECONDS);
      // A rollout starts the new one first.
      const all = replaced < replicaCount ? [...replicas, (replicas[replaced] = start())] : replicas;
      for (const { replica, demand, counter } of all) {
        demand.hear({ replica, calls: [], waiting: counter.waiting().get(demand) ?? [] }, true);
        demand.settle();
        const report = demand.report();
        for (const other of all) if (other.demand !== demand) other.demand.hearReplica(report);
      }
    },
    saw(entry, state) {
      for (const { demand } of replicas) demand.saw(entry, SERVERS[state], false);
    },
    called(visit) {
      const { hasKey, waitSeconds, requestOf } = visit.caller;
      if (hasKey === 'new') visit.key = undefined;
      const idempotencyKey = hasKey ? (visit.key ??= `match-${keys++}`) : undefined;
      const { counter, route } = any();
      const end = counter.begin(
        { request: requestOf(), options: { idempotencyKey, waitMs: waitSeconds * 1000 } },
        route,
      );
      return (isGranted) => {
        if (isGranted && hasKey && time > visit.since) granted.add(hashKey(idempotencyKey));
        end(isGranted ? GRANTED : SOLD_OUT);
      };
    },
    size({ replicas: size, allocated }, at) {
      time = at;
      const { demand, now } = any();
      const question = { ...FLEET, replicas: size, inUse: allocated, minReplicas: 0, maxReplicas: MAX_REPLICAS, risk };
      return demand.sizeOf(question, now() >= NEW_SECONDS);
    },
  };
}

/** Agones' Buffer policy. */
export const bufferPolicy = ({ size, isPercent, minReplicas }) => ({
  size: ({ allocated }) =>
    Math.min(
      MAX_REPLICAS,
      Math.max(minReplicas, isPercent ? Math.ceil((allocated * 100) / (100 - size)) : allocated + size),
    ),
});

export const describeBuffer = ({ size, isPercent, minReplicas }) =>
  `${size}${isPercent ? '%' : ''}, at least ${minReplicas}`;

/** Of the Fleet's average size. */
const MINIMUM_SHARES = [0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1];
const LARGEST_BUFFER = 2047;

/** The outcomes that a search meets, for each kind of Buffer, on its way to the size at which `isLarge` begins to hold. */
function search(game, { serverHours }, isLarge) {
  const averageSize = (serverHours * 3600) / (game.callers.length - WARM_UP_SECONDS);
  const outcomes = [];
  for (const minReplicas of new Set(MINIMUM_SHARES.map((share) => Math.max(1, Math.round(share * averageSize))))) {
    for (const isPercent of [false, true]) {
      for (let [least, most] = [1, isPercent ? 95 : LARGEST_BUFFER]; least <= most;) {
        // Small ones are the likelier, and the quicker to play.
        const buffer = { size: Math.floor(Math.sqrt(least * most)), isPercent, minReplicas };
        outcomes.push({ ...play(game, bufferPolicy(buffer)), buffer });
        if (isLarge(outcomes.at(-1))) most = buffer.size - 1;
        else least = buffer.size + 1;
      }
    }
  }
  return outcomes;
}

/** With hindsight, the Buffer that fails the fewest of these very callers without using more server-hours. */
export function bestBuffer(game, usher) {
  const isDearer = ({ serverHours }) => serverHours > usher.serverHours;
  const affordable = search(game, usher, isDearer).filter((each) => !isDearer(each));
  return affordable.sort((a, b) => a.failed - b.failed || b.serverHours - a.serverHours)[0];
}

/** With hindsight, the Buffer that uses the fewest server-hours without failing more of them. */
export function cheapestBuffer(game, usher) {
  const isEnough = ({ failed }) => failed <= usher.failed;
  return search(game, usher, isEnough)
    .filter(isEnough)
    .sort((a, b) => a.serverHours - b.serverHours)[0];
}

/** An oracle that knows the future fails nobody, and starts each server just in time. */
export const oracleHours = (game) =>
  play({ ...game, isStalledAt: undefined }, bufferPolicy({ size: LARGEST_BUFFER, minReplicas: 0 })).leastHours;
