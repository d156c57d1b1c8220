// Usher with no API server in the way.
import { seatRequest, seats, server } from '../test/support/fleet.js';
import { callOf, memoryCluster, startAllocator } from '../test/support/in-memory.js';
import { startDev } from '../test/support/replica.js';
import { cpuMs, median, progress, summarise } from './figures.js';
import { ARENA, fleetOf, SEATS } from './fleets.js';
import { allocationBody, connect, drive } from './load.js';

const CEILING_CALLS = 20_000;
const SIZES = [2000, 20_000, 200_000];
const CALLS = 2000;
const RARE = 10;

/** The whole server, with mTLS, logs and metrics, on the memory store. */
export async function ceilingWorkload(name, { rounds, scaled }) {
  const calls = scaled(CEILING_CALLS);
  const results = [];
  for (let round = 1; round <= rounds; round++) {
    progress(`${name}: round ${round} of ${rounds}`);
    const dev = await startDev(['--servers', `${2 * calls}`, '--refill', 'off']);
    const connection = connect(dev.address, dev.tls);
    const body = allocationBody({ namespace: 'default' });
    const load = () => drive({ calls, callers: 64 }, () => connection.allocate(body));
    await load();
    const cpuBefore = cpuMs(dev.child);
    results.push({ ...(await load()).figures, 'CPU ms/grant': (cpuMs(dev.child) - cpuBefore) / calls });
    connection.close();
    await dev.stop();
  }
  return { usher: summarise(results) };
}

const selecting = (selector, more) => ({ gameServerSelectors: [{ matchLabels: ARENA, ...selector }], ...more });
const REQUESTS = {
  'whole fleet': () => selecting(),
  'a rare label': () => selecting({ matchLabels: { ...ARENA, map: 'rare' } }),
  'a label on nothing': () => selecting({ matchLabels: { ...ARENA, map: 'none' } }),
  'a new label each call': (index) => selecting({ matchLabels: { ...ARENA, match: `m${index}` } }),
  'rare counter bounds': () => selecting({ counters: { players: { minAvailable: SEATS + 1 } } }),
  'a seat': () => seatRequest({}, ARENA),
  priorities: () => selecting({}, { priorities: [{ key: 'players', order: 'Descending' }] }),
  Distributed: () => selecting({}, { scheduling: 'Distributed' }),
};

async function costOf(cluster, allocator, originals, requestFor, calls) {
  const microseconds = [];
  for (let index = 0; index < calls; index++) {
    const call = callOf(requestFor(index));
    const begun = performance.now();
    const allocation = await allocator
      .allocate(call)
      .catch((error) => (error.code === 'NO_CAPACITY' ? undefined : Promise.reject(error)));
    microseconds.push((performance.now() - begun) * 1000);
    if (allocation) cluster.put(server(originals.get(allocation.server.name)));
    await Promise.resolve();
  }
  return { first: microseconds[0], usual: median(microseconds.slice(calls / 2)) };
}

/** The cost of one call by selector and fleet size. The rare servers come last in the packing order. */
export async function selectorsWorkload(name, { scaled }) {
  const table = {};
  // The first pass only warms the code up.
  for (const size of [SIZES[0], ...SIZES].map(scaled)) {
    progress(`${name}: ${size} servers`);
    const rare = { node: 'rare', labels: { map: 'rare' }, ...seats(2 * SEATS) };
    const fleet = fleetOf('default', size).map((each, index) => ({
      ...each,
      ...(index < RARE ? rare : seats(SEATS, index % SEATS)),
    }));
    const originals = new Map(fleet.map((each) => [each.name, each]));
    const cluster = memoryCluster(fleet);
    const allocator = await startAllocator(cluster);
    for (const [label, requestFor] of Object.entries(REQUESTS)) {
      const { first, usual } = await costOf(cluster, allocator, originals, requestFor, scaled(CALLS));
      const slowStart = size === scaled(SIZES.at(-1)) && { 'its first call ms': first / 1000 };
      table[label] = { ...table[label], [`µs at ${size}`]: usual, ...slowStart };
    }
    allocator.close();
  }
  return table;
}
