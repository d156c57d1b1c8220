// A replica's peak memory by what the fleet holds, after it has loaded that fleet and looked for one list value.
import { times } from '../test/support/processes.js';
import { startAllocator } from './allocators.js';
import { memoryMiB, progress } from './figures.js';
import { resetFleet } from './fleets.js';
import { allocationBody } from './load.js';

/** Servers, and values on each. They grow, so that each fleet replaces the one before. */
const FLEETS = [
  [1, 0],
  [2000, 1000],
  [3000, 1000],
  [20_000, 0],
  [20_000, 10],
];

const playerId = (server, seat) => `player-${String(server * 1000 + seat).padStart(10, '0')}`;

export async function footprintWorkload(name, { cluster, scaled }) {
  const table = {};
  for (const [servers, values] of FLEETS) {
    const label = `${scaled(servers)} servers with ${values} values`;
    progress(`${name}: ${label}`);
    const statusOf = (index) => ({
      lists: { players: { capacity: 1000, values: times(values, (seat) => playerId(index, seat)) } },
    });
    await resetFleet(cluster, 'default', scaled(servers), { statusOf });
    const replica = await startAllocator(cluster);
    const gameServerSelectors = [values > 0 ? { lists: { players: { containsValue: playerId(0, 0) } } } : {}];
    const reply = await replica.allocate(allocationBody({ namespace: 'default', gameServerSelectors }));
    table[label] = { MiB: memoryMiB(replica.child), failed: Number(!reply) };
    await replica.stop();
  }
  return table;
}
