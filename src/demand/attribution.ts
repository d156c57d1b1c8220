// Which Fleet one call is demand for, and for how much of a server.
import { quickHash } from '../base/hash.js';
import { idOf, type GameServer } from '../model/game-server.js';
import { fleetsNamedBy, SELECTORS_CONSIDERED, type Selector } from '../model/request.js';
import { friendsSeedOf } from '../routing/steps.js';
import { sharingOn, Trial, type Wish } from './new-server.js';

const TRIALS_REMEMBERED = 1000;

export interface CandidateFleet {
  readonly name: string;
  /** From its template. If that cannot be read, its last Ready server, if there was one. */
  readonly newServer: GameServer | undefined;
  readonly hasTemplate: boolean;
  /** It has had Ready servers for a while. */
  readonly hasIdle: boolean;
  /** Usher's webhook sizes it. */
  readonly isSized: boolean;
  /** Every server that it may have is in use, or has a caller waiting for it. */
  readonly isFull: boolean;
  /** Its new servers are long overdue. */
  readonly isStalled: boolean;
}

const UNKNOWN: Omit<CandidateFleet, 'name'> = {
  newServer: undefined,
  hasTemplate: false,
  hasIdle: false,
  isSized: false,
  isFull: false,
  isStalled: false,
};

/** A cluster's Fleets, by namespace and name. */
export type FleetDirectory = ReadonlyMap<string, ReadonlyMap<string, CandidateFleet>>;

/** A cluster that a call may go to. */
export interface Destination<Cluster> {
  readonly cluster: Cluster;
  /** As an allocation names it. */
  readonly name: string;
  readonly rank: number;
  readonly namespace: string;
  readonly fleets: FleetDirectory;
  /** Its directory may lack a Fleet that a selector names. */
  readonly isOwn: boolean;
}

/** Where one call may go, as things stand. In a pool, the order of selectors holds over all clusters. */
export interface Route<Cluster> {
  readonly destinations: readonly Destination<Cluster>[];
  readonly isPool: boolean;
}

export interface Attribution<Cluster> {
  readonly destination: Destination<Cluster>;
  readonly selector: Selector;
  /** As namespace/name. */
  readonly fleet: string;
  readonly share: number;
  readonly group: number;
}

/**
 * How good a place for the call's demand a Fleet is. The least is the best. A stalled one keeps the calls that were
 * served elsewhere, so that it goes on trying to start servers.
 */
const standingOf = ({ isSized, isFull, isStalled }: CandidateFleet, isSoldOut: boolean) =>
  isSized ? Number(isFull || (isStalled && isSoldOut)) : 2;

function bestOf(fleets: readonly CandidateFleet[], isSoldOut: boolean): CandidateFleet[] {
  const best = fleets.reduce((least, each) => Math.min(least, standingOf(each, isSoldOut)), Infinity);
  return fleets.filter((each) => standingOf(each, isSoldOut) === best).sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** A directory lasts for a second, and many calls are alike. */
const remembered = new WeakMap<object, Map<string, CandidateFleet[]>>();

/** Where it is only a guess that a new server would do, idle servers that do not are the better evidence. */
function fleetsFor(selector: Selector, trial: Trial, isSoldOut: boolean, destination: Destination<unknown>) {
  const known = destination.fleets.get(destination.namespace);
  const names = fleetsNamedBy(selector);
  const wouldServe = ({ newServer, hasTemplate, hasIdle }: CandidateFleet) =>
    newServer && trial.passes(newServer)
      ? (trial.isWhole && isSoldOut) || !hasIdle
      : !hasTemplate && !hasIdle && (names !== undefined || (!newServer && selector.labels.length === 0));
  if (names) {
    const fleetNamed = (name: string) => known?.get(name) ?? (destination.isOwn ? { name, ...UNKNOWN } : []);
    return bestOf(names.flatMap(fleetNamed).filter(wouldServe), isSoldOut);
  }
  if (!known) return [];
  const [results, key] = [remembered.get(known) ?? new Map<string, CandidateFleet[]>(), `${isSoldOut} ${trial.key}`];
  const fleets = results.get(key) ?? bestOf([...known.values()].filter(wouldServe), isSoldOut);
  if (results.size < TRIALS_REMEMBERED) remembered.set(known, results.set(key, fleets));
  return fleets;
}

/**
 * A call counts once: for its first Ready selector that a new server would meet, in its first cluster. It moves on only
 * to reach a Fleet that Usher can grow. `id` chooses among Fleets that are as good. `isSoldOut` says that the lack of a
 * match is known to be why the call has no server.
 */
export function attribute<Cluster>(
  wish: Wish,
  { destinations, isPool }: Route<Cluster>,
  { id, isSoldOut }: { readonly id: number; readonly isSoldOut: boolean },
): Attribution<Cluster> | undefined {
  const { request, options } = wish;
  const selectors = request.selectors.slice(0, options.maxSelectors);
  const ready = selectors
    .filter(({ state }) => state === 'Ready')
    .slice(0, SELECTORS_CONSIDERED)
    .map((selector) => ({ selector, trial: new Trial(wish, selector) }));
  const tries = isPool
    ? ready.flatMap((each) => destinations.map((destination) => ({ ...each, destination })))
    : destinations.flatMap((destination) => ready.map((each) => ({ ...each, destination })));
  let best: ((typeof tries)[number] & { first: CandidateFleet; fleets: CandidateFleet[] }) | undefined;
  for (const each of tries) {
    const fleets = fleetsFor(each.selector, each.trial, isSoldOut, each.destination);
    const [first] = fleets;
    if (first && (!best || standingOf(first, isSoldOut) < standingOf(best.first, isSoldOut)))
      best = { ...each, first, fleets };
    if (best && standingOf(best.first, isSoldOut) === 0) break;
  }
  if (!best) return undefined;

  const { selector, destination, first, fleets } = best;
  const sharingIn = ({ newServer }: CandidateFleet) => {
    const sharing = newServer && sharingOn(newServer, request, selectors.slice(0, selectors.indexOf(selector)));
    return sharing && { share: sharing.share, group: quickHash(friendsSeedOf('', [sharing.selector]) ?? '') };
  };
  // Calls that could share a server must ask one Fleet for it.
  const fleet = fleets[(fleets.length > 1 ? (sharingIn(first)?.group ?? id) : 0) % fleets.length] ?? first;
  const place = idOf({ namespace: destination.namespace, name: fleet.name });
  return { destination, selector, fleet: place, ...(sharingIn(fleet) ?? { share: 1, group: 0 }) };
}
