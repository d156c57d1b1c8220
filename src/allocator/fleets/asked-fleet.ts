// Which Fleet a call that got no server was for.
import { idOf } from '../../model/game-server.js';
import { matchesLabels } from '../../model/labels.js';
import { fleetsNamedBy, SELECTORS_CONSIDERED, type AllocationRequest, type Selector } from '../../model/request.js';
import type { Shortfall } from '../../protocol/types.js';
import type { Inventory } from '../inventory/inventory.js';
import type { KnownFleets } from './known-fleets.js';

/**
 * The Fleet of the first Ready selector that leads to one, or else of an Allocated one. Empty if there is none, so that
 * a caller cannot make up a metric's label.
 */
export function askedFleet(
  { namespace, selectors }: AllocationRequest,
  shortfalls: readonly Shortfall[],
  { inventory, fleets }: { readonly inventory: Inventory; readonly fleets: KnownFleets },
): string {
  const fleetOf = (selector: Selector) => {
    const { field, labels } = selector;
    const names = fleetsNamedBy(selector);
    if (!names) {
      for (const fleet of fleets.all())
        if (fleet.namespace === namespace && matchesLabels(labels, fleet.newServer.labels)) return fleet.name;
      return inventory.fleetWith(namespace, labels);
    }
    // Its servers may all be in other clusters, whose shortfalls have the cluster before the field.
    const hasServers = shortfalls.some((each) => each.selector.endsWith(field) && each.matchedLabels > 0);
    const exists = (name: string) => fleets.get(idOf({ namespace, name })) ?? inventory.hasServersOf(namespace, name);
    return names.length === 1 && hasServers ? names[0] : names.find(exists);
  };
  const considered = selectors.slice(0, SELECTORS_CONSIDERED);
  for (const state of ['Ready', 'Allocated']) {
    for (const selector of considered) {
      const fleet = selector.state === state && fleetOf(selector);
      if (fleet) return fleet;
    }
  }
  return '';
}
