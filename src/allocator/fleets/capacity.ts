// What each Fleet has left.
import { NOTHING } from '../../base/collections.js';
import { hasCountersOrLists, idOf, roomInCounter, roomInList } from '../../model/game-server.js';
import type { AllocatorSetup } from '../core.js';
import type { FleetCapacity, Inventory } from '../inventory/inventory.js';
import { isUsable } from '../inventory/listing.js';
import type { KnownFleets } from './known-fleets.js';

interface Sources {
  readonly inventory: Inventory;
  readonly fleets: KnownFleets;
}

/** The room on open, Allocated servers, by Fleet and name. Of a counter and a list with one name, the fuller counts. */
function freeSeatsIn({ inventory }: Sources, namespace: string): Map<string, Map<string, number>> {
  const seats = new Map<string, Map<string, number>>();
  for (const { listing, fleet } of namespace ? inventory.entriesIn(namespace) : inventory.entries()) {
    const { server } = listing;
    if (!hasCountersOrLists(server)) continue;
    const id = idOf({ namespace: server.namespace, name: fleet });
    const isOpen = server.state === 'Allocated' && isUsable(listing);
    // Any server gives the names, so that a Fleet with no open one shows 0.
    if (!isOpen && seats.has(id)) continue;
    const sums = seats.get(id) ?? new Map<string, number>();
    seats.set(id, sums);
    const { counters, lists } = server;
    for (const name of new Set([...counters.keys(), ...lists.keys()])) {
      const [counter, list] = [counters.get(name), lists.get(name)];
      const room = Math.min(
        Number(counter ? roomInCounter(counter) : Infinity),
        Number(list ? roomInList(list) : Infinity),
      );
      sums.set(name, (sums.get(name) ?? 0) + (isOpen ? Math.max(0, room) : 0));
    }
  }
  return seats;
}

/** Also for Fleets that have no servers. It visits every server of the namespace, and an empty one means all. */
export function capacityOf(
  sources: Sources,
  { isDraining = false, sizedFleets }: Pick<AllocatorSetup, 'isDraining' | 'sizedFleets'>,
  wantedNamespace = '',
): FleetCapacity[] {
  const all = new Map(sources.inventory.capacity().map((each) => [idOf({ ...each, name: each.fleet }), each]));
  const sized = new Map(sizedFleets?.().map((each) => [idOf(each), each]));
  for (const { namespace, name } of [...sources.fleets.all(), ...sized.values()]) {
    const id = idOf({ namespace, name });
    if (!all.has(id)) all.set(id, { namespace, fleet: name, states: NOTHING, draining: isDraining });
  }
  const seats = freeSeatsIn(sources, wantedNamespace);
  return [...all]
    .filter(([, { namespace }]) => !wantedNamespace || namespace === wantedNamespace)
    .map(([id, fleet]) => ({ ...fleet, demand: sized.get(id)?.demand, freeSeats: seats.get(id) }));
}
