// One story in a world of three clusters that have no servers until it adds some.
import { seats, server } from '../../support/fleet.js';
import { World } from './world.js';

export const WHOLE = { namespace: 'default' };
export const withRoom = (room) => ({
  ...WHOLE,
  gameServerSelectors: [{ gameServerState: 'ALLOCATED', matchLabels: { room } }, {}],
  metadata: { labels: { room } },
});
export const keyed = (key, more) => ({ 'idempotency-key': key, ...more });
export const grantOf = (idempotencyKey) => ({ ...WHOLE, idempotencyKey });
/** The server's cluster, or the error's code. */
export const whereOf = ({ code, cluster }) => code ?? cluster;

/** Resolves to what `story` does. It is given the world, with each cluster under its name. */
export async function play(story, plan) {
  let result;
  let servers = 0;
  const episode = async (world) => {
    for (const cluster of world.clusters) {
      const lists = { names: { values: [], capacity: 100 } };
      cluster.add = (count, more) => {
        for (let left = count; left > 0; left--)
          cluster.plane.put(server({ name: `${cluster.name}-${++servers}`, ...seats(4), lists, ...more }));
      };
      cluster.allocated = () => [...cluster.plane.servers.items.values()].filter(({ state }) => state === 'Allocated');
      world[cluster.name] = cluster;
    }
    result = story(world);
    await result.catch(() => undefined);
  };
  await new World(1, { via: 'set', matches: 0, servers: 0, episodes: [episode], ...plan }).run();
  return result;
}
