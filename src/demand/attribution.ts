// Which Fleets one call is demand for, and for how much of a server.
import type { ServerTraits } from '../model/fleet.js';
import { FLEET_LABEL, idOf } from '../model/game-server.js';
import { matchesLabels } from '../model/labels.js';
import type { Actions, AllocationRequest, Selector } from '../model/request.js';

const SELECTORS_CONSIDERED = 12;
const NAMES_CONSIDERED = 16;
/** A game sets these labels once it runs, so no template has them. */
const GAME_LABEL_PREFIX = 'agones.dev/sdk-';

export interface CandidateFleet {
  readonly name: string;
  readonly traits: ServerTraits | undefined;
  /** Usher's webhook sizes it. */
  readonly isSized: boolean;
  /** Every server that it may have is in use. */
  readonly isFull: boolean;
}

/** A cluster's Fleets, by namespace and name. */
export type FleetDirectory = ReadonlyMap<string, ReadonlyMap<string, CandidateFleet>>;

/** A cluster that a call may go to. */
export interface Destination<Cluster> {
  readonly cluster: Cluster;
  readonly namespace: string;
  readonly fleets: FleetDirectory;
  /** Its directory may lack a Fleet that a selector names. */
  readonly isOwn: boolean;
}

export interface Attribution<Cluster> {
  readonly cluster: Cluster;
  /** Shares of a server, by the Fleet's id. */
  readonly shares: ReadonlyMap<string, number>;
}

function fleetsFor(selector: Selector, { fleets, namespace, isOwn }: Destination<unknown>): CandidateFleet[] {
  const known = fleets.get(namespace);
  const names = selector.labels.find(({ key, operator }) => key === FLEET_LABEL && operator === 'In')?.values;
  if (names) {
    const unknown = (name: string) => (isOwn ? { name, traits: undefined, isSized: false, isFull: false } : []);
    return [...names].slice(0, NAMES_CONSIDERED).flatMap((name) => known?.get(name) ?? unknown(name));
  }
  const labels = selector.labels.filter(({ key }) => !key.startsWith(GAME_LABEL_PREFIX));
  const has = (all: ReadonlyMap<string, unknown>, wanted: typeof all) =>
    [...wanted.keys()].every((key) => all.has(key));
  return [...(known?.values() ?? [])].filter(
    ({ name, traits = { labels: new Map([[FLEET_LABEL, name]]), counters: new Map(), lists: new Map() } }) =>
      matchesLabels(labels, traits.labels) &&
      has(traits.counters, selector.counters) &&
      has(traits.lists, selector.lists),
  );
}

/** The largest part of a counter or list that the call fills. A whole server if that is not known. */
function seatShare({ counters, lists }: Actions, traits: ServerTraits | undefined): number {
  const parts = [
    ...Array.from(
      counters,
      ([key, each]) => Number(each.change ?? 0) / Number(each.capacity ?? traits?.counters.get(key)),
    ),
    ...Array.from(lists, ([key, each]) => each.add.length / Number(each.capacity ?? traits?.lists.get(key))),
  ].filter((part) => part > 0);
  return parts.length > 0
    ? Math.min(
        1,
        parts.reduce((most, part) => Math.max(most, part)),
      )
    : 1;
}

/**
 * A call counts once: for its first Ready selector, in its first cluster. It moves on only to reach a Fleet that Usher
 * can grow, where the first is none. In a pool, the order of selectors holds over all clusters.
 */
export function attribute<Cluster>(
  { selectors, actions }: Pick<AllocationRequest, 'selectors' | 'actions'>,
  destinations: readonly Destination<Cluster>[],
  isPool: boolean,
): Attribution<Cluster> | undefined {
  const ready = selectors.filter(({ state }) => state === 'Ready').slice(0, SELECTORS_CONSIDERED);
  const tries = isPool
    ? ready.flatMap((selector) => destinations.map((destination) => ({ selector, destination })))
    : destinations.flatMap((destination) => ready.map((selector) => ({ selector, destination })));
  const rankOf = ({ isSized, isFull }: CandidateFleet) => (isSized ? Number(isFull) : 2);
  let best: ((typeof tries)[number] & { rank: number; fleets: CandidateFleet[] }) | undefined;
  for (const each of tries) {
    const fleets = fleetsFor(each.selector, each.destination);
    const rank = Math.min(...fleets.map(rankOf));
    if (rank < (best?.rank ?? Infinity))
      best = { ...each, rank, fleets: fleets.filter((fleet) => rankOf(fleet) === rank) };
    if (rank === 0) break;
  }
  if (!best) return undefined;
  const { selector, destination, fleets } = best;
  // A call that tries no running match first takes a whole server, whatever it fills.
  const isSeat = selectors.slice(0, selectors.indexOf(selector)).some(({ state }) => state === 'Allocated');
  const shares = fleets.map(({ name, traits }) => {
    const share = isSeat ? seatShare(actions, traits) : 1;
    return [idOf({ namespace: destination.namespace, name }), share / fleets.length] as const;
  });
  return { cluster: destination.cluster, shares: new Map(shares) };
}
