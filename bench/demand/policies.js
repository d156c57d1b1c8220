import { UsherError } from '../../dist/protocol/errors.js';
import { CallCounter } from '../../dist/demand/call-counter.js';
import { ClusterDemand } from '../../dist/demand/cluster-demand.js';
import { traitsOf } from '../../dist/model/fleet.js';
import { request, seeded, server } from '../../test/support/fleet.js';
import { times } from '../../test/support/processes.js';
import { ARENA } from '../fleets.js';
import { MAX_REPLICAS, play } from './model.js';

const REQUEST = request({ gameServerSelectors: [{ matchLabels: ARENA }] });
const SOLD_OUT = new UsherError('NO_CAPACITY', '');
const SERVERS = Object.fromEntries(
  ['Starting', 'Ready', 'Allocated'].map((state) => [state, server({ name: 'gs', state })]),
);
const FLEET = { namespace: 'default', name: 'arena' };

/** Usher's own counting and sizing. Each call and each sync goes to any replica, and they swap reports every second. */
export function usherPolicy(replicaCount, seed) {
  const random = seeded(seed + 2);
  const fleet = { ...FLEET, hasMaximum: true, traits: traitsOf(SERVERS.Ready) };
  const fleets = { all: () => [fleet], get: () => fleet, isCurrent: () => false };
  let [time, keys] = [0, 0];
  const now = () => time;
  const replicas = times(replicaCount, (index) => {
    const [replica, counter] = [`replica-${index}`, new CallCounter(now, random)];
    const demand = new ClusterDemand({ replica, now, fleets });
    const destinations = () => [{ cluster: demand, namespace: 'default', fleets: demand.directory, isOwn: true }];
    return { replica, demand, counter, route: () => ({ destinations: destinations(), isPool: false }) };
  });
  const any = () => replicas[Math.floor(random() * replicaCount)];
  return {
    tick(next) {
      time = next;
      for (const { replica, demand, counter } of replicas) {
        demand.hear({ replica, calls: [], waiting: counter.waiting().get(demand) ?? [] }, true);
        const report = demand.report();
        for (const other of replicas) if (other.demand !== demand) other.demand.hearReplica(report);
      }
    },
    saw(entry, state) {
      for (const { demand } of replicas) demand.saw(entry, SERVERS[state], false);
    },
    called() {
      const { counter, route } = any();
      const end = counter.begin({ request: REQUEST, options: { idempotencyKey: `match-${keys++}`, waitMs: 1 } }, route);
      return (isGranted) => end(isGranted ? {} : SOLD_OUT);
    },
    size: ({ replicas, allocated }) =>
      any().demand.sizeOf({ ...FLEET, replicas, inUse: allocated, minReplicas: 0, maxReplicas: MAX_REPLICAS }, true),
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
const MINIMUM_SHARES = [0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75];

/** With hindsight, the Buffer that fails the fewest of these very calls without using more server-hours. */
export function bestBuffer(calls, startUpSeconds, seed, { serverHours }, hours) {
  const outcomes = [];
  for (const share of MINIMUM_SHARES) {
    for (const isPercent of [false, true]) {
      const minReplicas = Math.max(1, Math.round((share * serverHours) / hours));
      let [least, most] = [1, isPercent ? 99 : Math.ceil(serverHours / hours)];
      while (least <= most) {
        const buffer = { size: Math.floor((least + most) / 2), isPercent, minReplicas };
        const outcome = play(calls, startUpSeconds, seed, bufferPolicy(buffer));
        if (outcome.serverHours > serverHours) most = buffer.size - 1;
        else {
          outcomes.push({ ...outcome, buffer });
          least = buffer.size + 1;
        }
      }
    }
  }
  return outcomes.sort((a, b) => a.failed - b.failed || b.serverHours - a.serverHours)[0];
}
