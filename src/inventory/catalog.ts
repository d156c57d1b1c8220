import { FLEET_LABEL, type GameServer } from '../allocation/game-server.js';
import { quickHash } from '../allocation/hash.js';
import { formatRequirements, type Requirement } from '../allocation/labels.js';
import { IndexCache } from './index-cache.js';
import type { Listing, ListingIndex, NodeLoad } from './listing.js';
import { Postings, sizeOf, type Pool } from './postings.js';
import type { Query } from './query.js';
import { RandomView } from './random-view.js';
import { RankedView } from './ranked-view.js';
import { addTo, Tally } from './tally.js';
import { GAVE_UP, type Found, type Search, type View } from './view.js';

/** What the inventory keeps for one GameServer. */
export interface Entry {
  /** The newest version that the store has shown. */
  observed: GameServer;
  /** That version with this replica's pending changes applied. */
  listing: Listing;
  /** Its fleet label when first seen. Callers can change the label, and must not choose what metrics are filed under. */
  readonly fleet: string;
}

export interface CatalogLimits {
  /** A pool up to this size is searched directly. */
  readonly smallPool: number;
  /** How many servers of a broad view are tried before a query gets a view of its own. */
  readonly patience: number;
}

const VIEW_MEMBERS_PER_SERVER = 8;
const MIN_VIEW_MEMBERS = 100_000;
const QUERIES_REMEMBERED = 4096;

export const fleetOf = (server: GameServer): string => server.labels.get(FLEET_LABEL) ?? '';

function filled<Index extends ListingIndex>(index: Index, pool: Pool<Entry>): Index {
  for (const entries of pool) for (const { listing } of entries) index.replace(undefined, listing);
  return index;
}

const newView = (query: Query): View =>
  query.scheduling === 'Distributed' && query.priorities.length === 0 ? new RandomView(query) : new RankedView(query);

/** The indexes of one namespace. */
export class Catalog {
  /** Servers by fleet, then by state. */
  readonly fleets = new Map<string, Map<string, number>>();
  private readonly postings = new Postings<Entry>();
  private readonly views = new IndexCache<View>();
  private readonly tallies = new IndexCache<Tally>();
  private readonly askedOnce = new Set<number>();

  constructor(private readonly limits: CatalogLimits) {}

  get size(): number {
    return this.postings.all.size;
  }

  replace(entry: Entry, before: Listing | undefined, after: Listing | undefined): void {
    this.postings.replace(entry, before?.server, after?.server);
    this.views.replace(before, after);
    this.tallies.replace(before, after);
    if (after) this.countInFleet(entry, after.server, 1);
    if (before) this.countInFleet(entry, before.server, -1);
  }

  loadChanged(load: NodeLoad): void {
    this.views.loadChanged(load);
  }

  /** Tries, from cheapest to dearest: the query's own view, a small pool, the head of a broad view, a new view. */
  find(query: Query, search: Search): Found | undefined {
    let view = this.views.get(query.key);
    if (!view) {
      const pool = this.postings.forSelector(query.selector);
      const size = sizeOf(pool);
      if (size === 0) return undefined;
      if (size > this.limits.smallPool) {
        const accept = (listing: Listing) => query.matches(listing) && (search.accept?.(listing) ?? true);
        const found = this.keptView(query.broadened()).search({ ...search, accept, patience: this.limits.patience });
        if (found !== GAVE_UP) return found;
      }
      // A query that holds a player's id never comes again, and must not push out the views of those that do.
      view = this.wasAskedBefore(query) ? this.keptView(query) : filled(newView(query), pool);
    }
    const found = view.search(search);
    return found === GAVE_UP ? undefined : found;
  }

  tally(labels: readonly Requirement[]): Tally {
    const key = formatRequirements(labels);
    const kept = this.tallies.get(key);
    if (kept) return kept;
    const pool = this.postings.forLabels(labels);
    const tally = filled(new Tally(labels), pool);
    return sizeOf(pool) > this.limits.smallPool ? this.tallies.add(key, tally, Infinity) : tally;
  }

  /** A superset of the servers that have the query's labels and state, unless it would exceed `limit`. */
  candidates({ selector }: Query, limit: number): Listing[] | undefined {
    const pool = this.postings.forSelector({ ...selector, counters: new Map(), lists: new Map() });
    return sizeOf(pool) > limit ? undefined : pool.flatMap((entries) => Array.from(entries, ({ listing }) => listing));
  }

  private keptView(query: Query): View {
    const maxMembers = Math.max(MIN_VIEW_MEMBERS, this.size * VIEW_MEMBERS_PER_SERVER);
    return (
      this.views.get(query.key) ??
      this.views.add(query.key, filled(newView(query), this.postings.forSelector(query.selector)), maxMembers)
    );
  }

  private wasAskedBefore(query: Query): boolean {
    const hash = quickHash(query.key);
    if (this.askedOnce.delete(hash)) return true;
    if (this.askedOnce.size >= QUERIES_REMEMBERED) this.askedOnce.clear();
    this.askedOnce.add(hash);
    return false;
  }

  private countInFleet({ fleet }: Entry, server: GameServer, amount: number): void {
    let states = this.fleets.get(fleet);
    if (!states) this.fleets.set(fleet, (states = new Map<string, number>()));
    addTo(states, server.deleting ? 'Deleting' : server.state || 'Unknown', amount);
    if (states.size === 0) this.fleets.delete(fleet);
  }
}
