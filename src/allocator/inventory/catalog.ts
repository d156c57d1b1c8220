import { quickHash } from '../../base/hash.js';
import { FLEET_LABEL, type GameServer } from '../../model/game-server.js';
import { formatRequirements, matchesLabels, type Requirement } from '../../model/labels.js';
import type { Selector } from '../../model/request.js';
import type { Criteria } from './criteria.js';
import { IndexCache } from './index-cache.js';
import { tierOf, type Entry, type Listing, type ListingIndex, type NodeLoad } from './listing.js';
import { Postings, sizeOf, type Pool } from './postings.js';
import type { Query } from './query.js';
import { RandomView } from './random-view.js';
import { RankedView } from './ranked-view.js';
import { Sieve } from './sieve.js';
import { addTo, Tally } from './tally.js';
import { GAVE_UP, type Found, type Search, type View } from './view.js';

export interface CatalogLimits {
  /** A pool up to this size is searched directly. */
  readonly smallPool: number;
  /** How many servers of a broad view are tried before a query gets a view of its own. */
  readonly patience: number;
  /** How many terms are checked server by server, between two changes, before a sieve is worth building. */
  readonly directChecks: number;
}

const VIEW_MEMBERS_PER_SERVER = 8;
const MIN_VIEW_MEMBERS = 100_000;
const QUERIES_REMEMBERED = 4096;
/** Every view is kept up to date, so one call may not leave a thousand behind. */
const SELECTORS_WITH_VIEWS = 12;
/** Building a broad view costs a sort of the fleet. A later selector gets one only after it has had a match. */
const SELECTORS_SORTED_ON_TRUST = 2;
const MOST_HOLDERS_CHECKED = 1000;
const FEW_PRIORITIES = 4;
const SERVERS_SAMPLED = 64;

export const fleetOf = (server: GameServer): string => server.labels.get(FLEET_LABEL) ?? '';

function listingsIn(pool: Pool): Listing[] {
  const listings: Listing[] = [];
  for (const entries of pool) for (const { listing } of entries) listings.push(listing);
  return listings;
}

function filled<Index extends ListingIndex>(index: Index, listings: readonly Listing[]): Index {
  for (const listing of listings) index.replace(undefined, listing);
  return index;
}

function newView(query: Query): View {
  const { scheduling, priorities } = query.criteria;
  return scheduling === 'Distributed' && priorities.length === 0 ? new RandomView(query) : new RankedView(query);
}

/** The indexes of one namespace. */
export class Catalog {
  /** Servers by fleet, then by state. */
  readonly fleets = new Map<string, Map<string, number>>();
  private readonly postings = new Postings();
  private readonly views = new IndexCache<View>();
  private readonly tallies = new IndexCache<Tally>();
  private readonly askedOnce = new Set<number>();
  /** A call that loses a race, or waits, searches again with the same selector. */
  private readonly searchedFor = new WeakSet<Selector>();
  // These three last until the next change.
  private sieve: Sieve | undefined;
  private directChecks = 0;
  private trimmed: { readonly from: Criteria; readonly to: Criteria } | undefined;

  constructor(private readonly limits: CatalogLimits) {}

  get entries(): Iterable<Entry> {
    return this.postings.all;
  }

  get size(): number {
    return this.postings.all.size;
  }

  replace(entry: Entry, before: Listing | undefined, after: Listing | undefined): void {
    this.sieve = this.trimmed = undefined;
    this.directChecks = 0;
    this.postings.replace(entry, before?.server, after?.server);
    this.views.replace(before, after);
    this.tallies.replace(before, after);
    if (after) this.countInFleet(entry, after.server, 1);
    if (before) this.countInFleet(entry, before.server, -1);
  }

  loadChanged(load: NodeLoad): void {
    this.views.loadChanged(load);
  }

  find(query: Query, search: Search): Found | undefined {
    const hasMany = query.criteria.priorities.length > FEW_PRIORITIES;
    const found = this.search(hasMany ? query.with(this.trim(query.criteria)) : query, search);
    return found === GAVE_UP ? undefined : found;
  }

  withLabel(key: string, value: string): Entry[] {
    return [...this.postings.withLabel(key, value)];
  }

  /** The Fleet of some server with these labels. It looks at only a few. */
  fleetWith(labels: readonly Requirement[]): string | undefined {
    let sampled = 0;
    for (const entries of this.postings.forLabels(labels)) {
      for (const { fleet, listing } of entries) {
        if (fleet && matchesLabels(labels, listing.server.labels)) return fleet;
        if (++sampled === SERVERS_SAMPLED) return undefined;
      }
    }
    return undefined;
  }

  /** Counts the servers that have the query's labels. */
  tally(query: Query): Tally {
    const { labels } = query.selector;
    const key = formatRequirements(labels);
    const kept = this.tallies.get(key);
    if (kept) return kept;
    const pool = this.postings.forLabels(labels);
    if (query.isLight && sizeOf(pool) > this.limits.smallPool) {
      return this.tallies.add(key, filled(new Tally(labels), listingsIn(pool)), Infinity);
    }
    const labelled =
      this.sieveFor(pool, query)?.labelled(labels) ??
      listingsIn(pool).filter(({ server }) => matchesLabels(labels, server.labels));
    return filled(new Tally([]), labelled);
  }

  /** A superset of the servers that have the query's labels and state, unless it would exceed `limit`. */
  candidates({ selector }: Query, limit: number): Listing[] | undefined {
    const pool = this.postings.forSelector({ ...selector, counters: new Map(), lists: new Map() });
    return sizeOf(pool) > limit ? undefined : listingsIn(pool);
  }

  /** Tries, from cheapest to dearest: the query's own view, a small pool, the head of a broad view, every candidate. */
  private search(query: Query, search: Search): ReturnType<View['search']> {
    const own = query.isLight && this.views.get(query.key);
    if (own) return own.search(search);
    const pool = this.postings.forSelector(query.selector);
    const size = sizeOf(pool);
    if (size === 0) return undefined;

    const mayHaveViews = query.position < SELECTORS_WITH_VIEWS;
    const isWide = mayHaveViews && size > this.limits.smallPool;
    const broad = query.broadened();
    if (isWide && (query.position < SELECTORS_SORTED_ON_TRUST || this.views.get(broad.key))) {
      const accept = (listing: Listing) => query.matches(listing) && (search.accept?.(listing) ?? true);
      const found = this.keptView(broad).search({ ...search, accept, patience: this.limits.patience });
      // Looking at the runners-up would cost a heavy query as much as a scan.
      if (found !== GAVE_UP) return found && !query.isLight ? { best: found.best } : found;
    }
    const anonymous = isWide && this.anonymised(query);
    if (anonymous) return this.search(anonymous, search);
    // A query that holds a player's id never comes again, and must not push out the views of those that do.
    if (mayHaveViews && query.isLight && this.wasAskedByAnotherCall(query)) return this.keptView(query).search(search);

    const matches = this.matchesOf(query, pool, search);
    if (matches.length === 0) return undefined;
    if (isWide) this.keptView(broad);
    return filled(newView(broad), matches).search(search);
  }

  private matchesOf(query: Query, pool: Pool, { maxTier }: Search): Listing[] {
    return (
      this.sieveFor(pool, query)?.matches(query, maxTier) ??
      listingsIn(pool).filter((listing) => query.matches(listing) && tierOf(listing) <= maxTier)
    );
  }

  /** A strict query without the list values that it adds, if it has the same matches. That one comes again. */
  private anonymised(query: Query): Query | undefined {
    const needs = query.criteria.filters?.needs;
    if (!query.isLight || !needs?.lists.some(([, { values }]) => values.size > 0)) return undefined;
    const anonymous = query.with(query.criteria.anonymous);
    const holders = needs.lists.flatMap(([key, { values }]) =>
      [...values].flatMap((value) => this.postings.mayHold(key, value)),
    );
    if (sizeOf(holders) > MOST_HOLDERS_CHECKED) return undefined;
    return listingsIn(holders).some((each) => query.matches(each) !== anonymous.matches(each)) ? undefined : anonymous;
  }

  /** Without the priorities that cannot decide anything here: repeats, and those whose key no server has. */
  private trim(criteria: Criteria): Criteria {
    if (this.trimmed?.from === criteria) return this.trimmed.to;
    const { priorities } = criteria;
    const deciding = priorities.filter(
      (each, index) =>
        // With none left, Distributed would go by chance and not by name.
        index === 0 ||
        (this.postings.canOrderBy(each) &&
          priorities.findIndex(({ type, key }) => type === each.type && key === each.key) === index),
    );
    this.trimmed = { from: criteria, to: criteria.orderedBy(deciding) };
    return this.trimmed.to;
  }

  private sieveFor(pool: Pool, query: Query): Sieve | undefined {
    this.directChecks += sizeOf(pool) * query.terms;
    return this.directChecks > this.limits.directChecks ? (this.sieve ??= new Sieve(this.postings)) : undefined;
  }

  private keptView(query: Query): View {
    const maxMembers = Math.max(MIN_VIEW_MEMBERS, this.size * VIEW_MEMBERS_PER_SERVER);
    const build = () => filled(newView(query), listingsIn(this.postings.forSelector(query.selector)));
    return this.views.get(query.key) ?? this.views.add(query.key, build(), maxMembers);
  }

  private wasAskedByAnotherCall(query: Query): boolean {
    if (this.searchedFor.has(query.selector)) return false;
    this.searchedFor.add(query.selector);
    const hash = quickHash(query.key);
    if (this.askedOnce.delete(hash)) return true;
    if (this.askedOnce.size >= QUERIES_REMEMBERED) this.askedOnce.clear();
    this.askedOnce.add(hash);
    return false;
  }

  private countInFleet({ fleet }: Entry, server: GameServer, amount: number): void {
    let states = this.fleets.get(fleet);
    if (!states) this.fleets.set(fleet, (states = new Map<string, number>()));
    const state = server.isClosed && server.state === 'Ready' ? 'Closed' : server.state || 'Unknown';
    addTo(states, server.deleting ? 'Deleting' : state, amount);
    if (states.size === 0) this.fleets.delete(fleet);
  }
}
