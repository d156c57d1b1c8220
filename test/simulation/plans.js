// What each simulation puts the allocators through. world.js and lifecycle-world.js have the defaults.
import { times } from '../support/processes.js';
import { sleep } from './faulty-store.js';

// SEED=7 SIMULATIONS=1 replays one run; a large SIMULATIONS searches further. A plan of more `weight` runs less often.
export const seedsFor = ({ weight = 1 }) =>
  times(Math.ceil(Number(process.env.SIMULATIONS ?? 20) / weight), (index) => Number(process.env.SEED ?? 1) + index);

const MINUTE = 60_000;
const NETWORK = {
  slow: 0.03,
  unsent: 0.03,
  throttled: 0.01,
  rejected: 0.01,
  lostRequest: 0.04,
  lateRequest: 0.04,
  lostReply: 0.08,
  silence: 0.003,
};
const FAR = { roundTripMs: 30, lagMs: 200 };
/** Every call has time enough, and stays for its answer. */
const PATIENT = { timeoutsMs: [5000], leaving: 0, unsendable: 0, copies: [1] };

const MARKING = { servers: 80, marked: 0.8, lostReplies: 0.3, weight: 2 };

const outage = (afterMs, forMs) => async (world) => {
  await sleep(world.random() * afterMs);
  world.cluster.setDown(true);
  await sleep(forMs);
  world.cluster.setDown(false);
};

const webhook = (namespace, behaviour, forMs) => async (world) => {
  if (behaviour === 'strips') world.stripped.add(namespace);
  world.cluster.webhooks.set(namespace, behaviour);
  await sleep(forMs);
  world.cluster.webhooks.delete(namespace);
};

/** Writes are refused and the watch says nothing, so that what was in doubt stays so for minutes. */
const lockOut = (afterMs, forMs) => async (world) => {
  await sleep(world.random() * afterMs);
  const { faults } = world.link;
  Object.assign(world.link, { faults: { rejected: 1, lostReply: 1 }, lagMs: forMs });
  await sleep(forMs);
  Object.assign(world.link, { faults, lagMs: 0 });
};

const restore = (isBumped) => async (world) => {
  const { cluster, matches, oracle, plan } = world;
  await sleep((world.random() * plan.busyMs) / 4);
  const goBack = [cluster.backUp(), matches.backUp()];
  await sleep((world.random() * plan.busyMs) / 4);
  cluster.setDown(true);
  await sleep(500);
  for (const step of goBack) step(isBumped);
  oracle.restored();
  cluster.setDown(false);
};

// Leaks are allowed only where docs/guarantees.md says that doubt leaves a server Allocated.
export const PLANS = {
  'a bad network and other writers': { servers: 30, faults: NETWORK, outsiders: 6, matchEnds: 8 },
  'a small fleet that sells out': { servers: 4, faults: NETWORK, outsiders: 2, matchEnds: 15 },
  'a sell-out with nothing wrong': { servers: 3, ...FAR, outsiders: 4, matchEnds: 10 },
  relists: { servers: 30, faults: { ...NETWORK, relist: 0.03 }, matchEnds: 8 },
  'crashes, with callers that retry': { servers: 150, faults: NETWORK, crashes: 4, everyoneRetries: true, weight: 2 },
  'an outage of minutes': { servers: 30, faults: NETWORK, episodes: [outage(1500, 3 * MINUTE)], grants: 4, weight: 4 },
  'minutes of doubt': {
    servers: 6,
    kinds: ['shared'],
    faults: { lostReply: 0.5 },
    keyed: 0.2,
    unsendable: 0.4,
    lagMs: 300,
    episodes: [lockOut(1500, 2 * MINUTE)],
    grants: 2,
    weight: 2,
  },
  'a restore': { servers: 40, busyMs: 8000, matchEnds: 8, episodes: [restore(false)], mayLeak: true },
  'a restore of a fleet that had sold out': {
    servers: 5,
    busyMs: 4000,
    matchEnds: 10,
    unsendable: 0.2,
    episodes: [restore(false)],
    mayLeak: true,
    grants: 4,
  },
  'a restore that bumps the revision': {
    servers: 8,
    busyMs: 4000,
    unsendable: 0.2,
    episodes: [restore(true)],
    mayLeak: true,
  },
  'a webhook that strips ledgers': {
    servers: 30,
    namespaces: ['default', 'stripped'],
    faults: { lostReply: 0.1, lateRequest: 0.05 },
    episodes: [webhook('stripped', 'strips', MINUTE)],
  },
  'broken namespaces beside a healthy one': {
    servers: 40,
    replicas: 1,
    maxConcurrentWrites: 8,
    namespaces: ['default', 'failing', 'hanging', 'throttled'],
    calls: 150,
    busyMs: 8000,
    episodes: Object.entries({ failing: 'fails', hanging: 'hangs', throttled: 'throttles' }).map((each) =>
      webhook(...each, 2 * MINUTE),
    ),
    weight: 6,
  },
  'busy games behind a lagging watch': {
    servers: 12,
    seats: 100,
    ...FAR,
    ...PATIENT,
    replicas: 1,
    busyGames: 3,
    busyMs: 4000,
  },
  'ten replicas that all want seats': {
    servers: 12,
    seats: 100,
    kinds: ['shared'],
    replicas: 10,
    ...FAR,
    ...PATIENT,
    calls: 240,
    mostMatches: 6,
    busyMs: 8000,
    weight: 10,
  },
  'more keys on a server than it remembers': {
    servers: 1,
    seats: 1000,
    kinds: ['shared'],
    replicas: 1,
    ...PATIENT,
    keyed: 1,
    calls: 600,
    busyMs: 20,
    lagMs: 800,
    weight: 15,
  },
  'true marks and lost replies': { ...MARKING, ...FAR, faults: NETWORK, matchEnds: 8 },
  'true marks, crashes and relists': {
    ...MARKING,
    faults: { ...NETWORK, relist: 0.03 },
    crashes: 3,
    marked: 1,
    keyed: 1,
  },
  'false marks whose replies all arrive': { ...MARKING, ...FAR, kinds: ['whole'], falselyMarked: 0.5, lostReplies: 0 },
  'false marks and proxies': {
    ...MARKING,
    ...FAR,
    faults: { ...NETWORK, relist: 0.02 },
    falselyMarked: 0.4,
    repeated: 0.3,
    mayLeak: true,
  },
  'everything at once': {
    marked: 0.3,
    falselyMarked: 0.2,
    lostReplies: 0.2,
    servers: 8,
    namespaces: ['default', 'other'],
    faults: { ...NETWORK, relist: 0.03 },
    outsiders: 12,
    matchEnds: 20,
    crashes: 3,
    busyGames: 1,
    mayLeak: true,
  },
};

/** A Node is cut off, but not for long enough to count as not Ready. */
const partition = (afterMs, forMs) => async (world) => {
  await sleep(world.random() * afterMs);
  world.cluster.setCutOff('node-0', true);
  await sleep(forMs);
  world.cluster.setCutOff('node-0', false);
};

/** Calls go on until long after an outage, while sidecars are still blind. */
const THROUGH_AN_OUTAGE = { busyMs: 100_000, parties: 80, servers: 40, walkIns: 20, settlingMs: 300_000, weight: 4 };

export const LIFECYCLE_PLANS = {
  'nothing wrong': {},
  'a lagging watch and busy games': { roundTripMs: 30, lagMs: 100, busyGames: 6 },
  'a watch that is a second behind': { lagMs: 900 },
  'a bad network': { faults: NETWORK },
  crashes: { crashes: 4, settlingMs: 300_000 },
  'reused servers': { servers: 6, matchEnds: 15 },
  'games that allocate themselves': { selfAllocations: 8, faults: { relist: 0.02 } },
  'saved copies that are applied again': { savedCopies: 12 },
  'an outage of 45 s': { ...THROUGH_AN_OUTAGE, episodes: [outage(20_000, 45_000)] },
  'an outage on a bad network': { ...THROUGH_AN_OUTAGE, faults: NETWORK, episodes: [outage(20_000, 30_000)] },
  // A release does not wait for a game that is cut off, whose count may then fall twice. So there are none.
  'a Node that is cut off': {
    ...THROUGH_AN_OUTAGE,
    hasLeases: true,
    released: 0,
    episodes: [partition(20_000, 40_000)],
    weight: 5,
  },
  'false marks': { falselyMarked: 0.4, roundTripMs: 30, lagMs: 200, servers: 50, weight: 3 },
  'everything at once': {
    faults: { ...NETWORK, relist: 0.01 },
    lagMs: 200,
    crashes: 3,
    matchEnds: 8,
    busyGames: 2,
    selfAllocations: 2,
    episodes: [outage(10_000, 5000)],
    settlingMs: 300_000,
  },
};

const OWN_COUNTER = { isAnnotated: true, counter: 'connected' };

/** `troubleMs` is how much later than usual an empty server may then end. */
export const ENDING_PLANS = {
  'no annotations': {},
  'no annotations, on a bad network': { faults: NETWORK, lagMs: 500, crashes: 3 },
  'annotations that name the counter of seats': { isAnnotated: true },
  "annotations that name the game's own counter": OWN_COUNTER,
  'those annotations, a lagging watch and crashes': { ...OWN_COUNTER, roundTripMs: 30, lagMs: 900, crashes: 4 },
  'those annotations, an outage and a bad network': {
    ...OWN_COUNTER,
    faults: { ...NETWORK, relist: 0.01 },
    episodes: [outage(200_000, 45_000)],
    troubleMs: 400_000,
  },
};
