// Which servers a Fleet gives up first, and what becomes of Allocated ones that it cannot give up.
import { compareText, merged, type StringMap } from '../../base/collections.js';
import type { GameServer } from '../../model/game-server.js';
import { compareServers } from '../../model/ordering.js';
import type { FleetManifest } from '../manifests/fleet-manifest.js';

const readyLast = (a: GameServer, b: GameServer) => Number(a.state === 'Ready') - Number(b.state === 'Ready');

/** Without an autoscaler only a refill makes a surplus, which is what it made for a game that has since come back. */
export const newestFirst = (servers: readonly GameServer[]): GameServer[] => servers.toReversed().sort(readyLast);

/** `servers` come oldest first. `all` are the cluster's, which show how busy each node is. */
export function inOrderOfRemoval(
  { template, priorities }: FleetManifest,
  servers: readonly GameServer[],
  all: Iterable<GameServer>,
): GameServer[] {
  // Under one name, servers that tie keep their order.
  const byPriorities = (a: GameServer, b: GameServer) => compareServers(priorities, a, { ...b, name: a.name });
  if (template.scheduling === 'Distributed') return servers.toSorted(byPriorities);
  const loads = new Map<string, number>();
  const loadOf = ({ nodeName }: GameServer) => loads.get(nodeName) ?? 0;
  for (const server of all)
    if (server.state === 'Ready' || server.state === 'Allocated') loads.set(server.nodeName, loadOf(server) + 1);
  // Agones breaks the last tie by names, which are random. The newest goes here, so that a reused game lives on.
  return servers
    .toReversed()
    .sort(
      (a, b) => loadOf(a) - loadOf(b) || compareText(a.nodeName, b.nodeName) || readyLast(a, b) || byPriorities(a, b),
    );
}

/** Those of `allocated` that must still get a Fleet's `allocationOverflow` for `count` to have it, with it. */
export function markedAsOverflow(
  { labels, annotations }: NonNullable<FleetManifest['overflow']>,
  allocated: readonly GameServer[],
  count: number,
): GameServer[] {
  const has = (all: StringMap, wanted: StringMap) => [...wanted].every(([key, value]) => all.get(key) === value);
  const unmarked = allocated.filter((server) => !has(server.labels, labels) || !has(server.annotations, annotations));
  return unmarked.slice(0, Math.max(0, count - (allocated.length - unmarked.length))).map((server) => ({
    ...server,
    labels: merged(server.labels, labels),
    annotations: merged(server.annotations, annotations),
  }));
}
