import type { FleetCapacity } from '../../allocator/inventory/inventory.js';
import type { Sample } from '../../base/metrics.js';

/** Usher cannot tell an empty Fleet from a deleted one. This is long enough to raise an alert, and then ends it. */
const EMPTY_FLEET_KEPT_MS = 3_600_000;
const MOST_EMPTY_FLEETS = 1000;
const NONE = new Map([
  ['Ready', 0],
  ['Allocated', 0],
]);

/** Turns counts of servers into samples. An alert cannot compare a series that has vanished, so Ready stays at 0. */
export function fleetSampler(): (fleets: readonly FleetCapacity[], now?: number) => Sample[] {
  let lastSeen = new Map<string, FleetCapacity & { readonly at: number }>();
  return (fleets, now = performance.now()) => {
    const present = new Map(fleets.map((each) => [`${each.namespace}/${each.fleet}`, { ...each, at: now }]));
    const empty = [...lastSeen]
      .filter(([id, { at }]) => !present.has(id) && now - at < EMPTY_FLEET_KEPT_MS)
      .slice(0, MOST_EMPTY_FLEETS)
      .map(([id, seen]) => [id, { ...seen, states: NONE }] as const);
    lastSeen = new Map([...present, ...empty]);
    return [...lastSeen.values()].flatMap(({ namespace, fleet, states }) =>
      Array.from(new Map([...NONE, ...states]), ([state, count]): Sample => [
        // The Prometheus operator would overwrite a label named `namespace`.
        { gameserver_namespace: namespace, fleet, state },
        count,
      ]),
    );
  };
}

export const seatSamples = (fleets: readonly FleetCapacity[]): Sample[] =>
  fleets.flatMap(({ namespace, fleet, freeSeats = [] }) =>
    Array.from(freeSeats, ([name, seats]): Sample => [{ gameserver_namespace: namespace, fleet, name }, seats]),
  );
