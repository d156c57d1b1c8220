import type { UsherError } from '../../protocol/errors.js';
import type { Shortfall } from '../../protocol/types.js';
import { SET_LABEL, type ServerSet } from '../../model/fleet.js';
import { idOf, type ClusterNode, type GameServer } from '../../model/game-server.js';
import type { Requirement } from '../../model/labels.js';
import { Catalog, fleetOf, type CatalogLimits } from './catalog.js';
import { explain, SELECTORS_EXPLAINED, noCapacity } from './explain.js';
import { Tier, tierOf, type Entry, type Listing, type NodeLoad } from './listing.js';
import type { Query } from './query.js';
import type { Found, Search } from './view.js';

/** Why the autoscaler webhook gives a Fleet its size. Calls count in servers. */
export interface FleetDemand {
  readonly perSecond: number;
  readonly waiting: number;
  readonly startUpSeconds: number;
  readonly size: number;
  /** A SizeReason, unless it is from a later release. */
  readonly reason: string;
  readonly askedSecondsAgo: number;
}

export interface FleetCapacity {
  readonly namespace: string;
  readonly fleet: string;
  readonly states: ReadonlyMap<string, number>;
  readonly draining?: boolean;
  readonly demand?: FleetDemand | undefined;
  /** By the name of a counter or list. */
  readonly freeSeats?: ReadonlyMap<string, number> | undefined;
}

type Choice = Pick<Search, 'random' | 'accept'>;

export interface Match {
  readonly query: Query;
  readonly found: Found;
}

/** 0 unless the server should drain. A Node that is about to go counts for more than an old build. */
const latenessOf = ({ query, found: { best } }: Match): number =>
  2 * tierOf(best) + Number(query.newest !== undefined && best.isOldBuild);

interface Host extends NodeLoad {
  readonly entries: Set<Entry>;
}

const writable = (entry: Entry): { -readonly [Field in keyof Entry]: Entry[Field] } => entry;

const sameNode = (a: ClusterNode | undefined, b: ClusterNode | undefined): boolean =>
  a?.ready === b?.ready &&
  a?.cordoned === b?.cordoned &&
  a?.labels.size === b?.labels.size &&
  [...(a?.labels ?? [])].every(([key, value]) => b?.labels.get(key) === value);

/** One replica's view of the cluster. Everything here is synchronous, so a choice and its claim cannot be separated. */
export class Inventory {
  /** No Ready server is offered. To be set before the first is added. */
  isDraining = false;
  private readonly byId = new Map<string, Entry>();
  private readonly catalogs = new Map<string, Catalog>();
  private readonly hosts = new Map<string, Host>();
  private readonly nodes = new Map<string, ClusterNode>();
  /** The ids of the Fleets that are known to exist, with or without servers. */
  readonly fleetIds = new Set<string>();
  /** The ids of the GameServerSets that their Fleets are rolling away from. */
  private readonly oldBuilds = new Set<string>();
  private nodesNotReady = 0;
  /** By namespace, and under the empty name for all. */
  private readonly offerCounts = new Map<string, number>();

  constructor(
    /** Called when a server may have become a match; with no entry, when any may have. */
    private readonly onOffer: (entry?: Entry) => void = () => undefined,
    private readonly limits: CatalogLimits = { smallPool: 16, patience: 128, directChecks: 100_000 },
  ) {}

  get(id: string): Entry | undefined {
    return this.byId.get(id);
  }

  entries(): Iterable<Entry> {
    return this.byId.values();
  }

  entriesIn(namespace: string): Iterable<Entry> {
    return this.catalogs.get(namespace)?.entries ?? [];
  }

  /** It rises whenever a server in the namespace may have become a match. */
  offersIn(namespace: string): number {
    return (this.offerCounts.get(namespace) ?? 0) + (this.offerCounts.get('') ?? 0);
  }

  hasServersOf(namespace: string, fleet: string): boolean {
    return this.catalogs.get(namespace)?.fleets.has(fleet) === true;
  }

  fleetWith(namespace: string, labels: readonly Requirement[]): string | undefined {
    return this.catalogs.get(namespace)?.fleetWith(labels);
  }

  nodeNames(): string[] {
    return [...this.nodes.keys()];
  }

  add(server: GameServer): Entry {
    const entry = { observed: server, listing: this.listingOf(server, false), fleet: fleetOf(server) };
    this.byId.set(idOf(server), entry);
    this.reindex(entry, undefined, entry.listing);
    return entry;
  }

  /** Records a newer version. What calls are offered changes only with `project`. */
  observe(entry: Entry, server: GameServer): void {
    writable(entry).observed = server;
  }

  /** Offers `server` to calls in place of what the entry offered before. */
  project(entry: Entry, server: GameServer, outdated = false): void {
    const before = entry.listing;
    writable(entry).listing = this.listingOf(server, outdated);
    this.reindex(entry, before, entry.listing);
  }

  remove(entry: Entry): void {
    this.byId.delete(idOf(entry.observed));
    this.reindex(entry, entry.listing, undefined);
  }

  setNode(name: string, node: ClusterNode | undefined): void {
    const before = this.nodes.get(name);
    if (sameNode(before, node)) return;
    const maxTier = this.maxTier;
    this.nodesNotReady += Number(node?.ready === false) - Number(before?.ready === false);
    if (node) this.nodes.set(name, node);
    else this.nodes.delete(name);
    for (const entry of this.hosts.get(name)?.entries ?? []) {
      this.project(entry, entry.listing.server, entry.listing.outdated);
    }
    if (this.maxTier > maxTier) this.offer();
  }

  setBuild(set: Pick<ServerSet, 'namespace' | 'name'>, isOld: boolean): void {
    if (this.oldBuilds.has(idOf(set)) === isOld) return;
    this.oldBuilds[isOld ? 'add' : 'delete'](idOf(set));
    for (const entry of this.catalogs.get(set.namespace)?.withLabel(SET_LABEL, set.name) ?? []) {
      this.project(entry, entry.listing.server, entry.listing.outdated);
    }
  }

  find(namespace: string, query: Query, search: Choice): Found | undefined {
    if (this.withholds(query)) return undefined;
    const catalog = this.catalogs.get(namespace);
    const found = catalog?.find(query, { ...search, maxTier: this.maxTier });
    if (!found || !query.newest || this.oldBuilds.size === 0) return found;
    // An old build on a healthy Node still comes before a new one on a Node that is about to go.
    return catalog?.find(query.newest, { ...search, maxTier: tierOf(found.best) }) ?? found;
  }

  /** The queries that have a match, in the order in which to use them. A server that should drain comes last in its step. */
  *matchesOf(namespace: string, queries: readonly Query[], search: Choice): Iterable<Match> {
    const matchOf = (query: Query): Match[] => {
      const found = this.find(namespace, query, search);
      return found ? [{ query, found }] : [];
    };
    let retiring: Match[] = [];
    for (const [at, query] of queries.entries()) {
      for (const match of matchOf(query)) {
        if (latenessOf(match) === 0) yield match;
        else retiring.push(match);
      }
      if (retiring.length === 0 || query.isInStepWith(queries[at + 1])) continue;
      const stepEnds = query.cutOff.findIndex((each) => !query.isInStepWith(each));
      const withheld = query.cutOff.slice(0, stepEnds < 0 ? undefined : stepEnds).flatMap(matchOf);
      const latest = Math.min(...withheld.map(latenessOf));
      yield* retiring.filter((each) => latenessOf(each) <= latest).sort((a, b) => latenessOf(a) - latenessOf(b));
      retiring = [];
    }
  }

  /** Whether `find` could return this listing for the query. */
  offers(listing: Listing, query: Query): boolean {
    return !this.withholds(query) && query.matches(listing) && tierOf(listing) <= this.maxTier;
  }

  /** The same for another version of the entry's server. */
  wouldOffer({ listing }: Entry, server: GameServer, query: Query): boolean {
    return this.offers({ ...listing, server, outdated: false }, query);
  }

  explain(namespace: string, unmatched: readonly Query[]): Shortfall[] {
    const catalog = this.catalogs.get(namespace);
    return unmatched
      .slice(0, SELECTORS_EXPLAINED)
      .map((query) => explain(catalog, query, this.maxTier, this.withholds(query)));
  }

  noCapacity(namespace: string, queries: readonly Query[]): UsherError {
    return noCapacity(namespace, queries, this.explain(namespace, queries), this.fleetIds);
  }

  capacity(): FleetCapacity[] {
    return [...this.catalogs].flatMap(([namespace, { fleets }]) =>
      Array.from(fleets, ([fleet, states]) => ({ namespace, fleet, states, draining: this.isDraining })),
    );
  }

  /** When most Nodes look dead, the control plane is the likelier fault, so their servers stay in use. */
  private get maxTier(): number {
    return this.nodesNotReady * 2 > this.nodes.size ? Tier.notReady : Tier.cordoned;
  }

  private withholds({ selector }: Query): boolean {
    return this.isDraining && selector.state === 'Ready';
  }

  private listingOf(server: GameServer, outdated: boolean): Listing {
    const { namespace, labels, nodeName } = server;
    const isOldBuild =
      this.oldBuilds.size > 0 && this.oldBuilds.has(idOf({ namespace, name: labels.get(SET_LABEL) ?? '' }));
    return { server, load: this.hostOf(server), node: this.nodes.get(nodeName), isOldBuild, outdated };
  }

  private hostOf({ nodeName: name }: GameServer): Host {
    let host = this.hosts.get(name);
    if (!host) this.hosts.set(name, (host = { name, allocated: 0, ready: 0, entries: new Set() }));
    return host;
  }

  private reindex(entry: Entry, before: Listing | undefined, after: Listing | undefined): void {
    const { namespace } = entry.observed;
    let catalog = this.catalogs.get(namespace);
    if (!catalog) this.catalogs.set(namespace, (catalog = new Catalog(this.limits)));
    catalog.replace(entry, before, after);
    if (catalog.size === 0) this.catalogs.delete(namespace);

    const changedHost = before?.load !== after?.load;
    if (changedHost || before?.server.state !== after?.server.state) {
      if (after) this.count(after.server, 1).entries.add(entry);
      const host = before && this.count(before.server, -1);
      if (changedHost && host?.entries.delete(entry) && host.entries.size === 0) this.hosts.delete(host.name);
    }
    if (after) this.offer(entry);
  }

  private offer(entry?: Entry): void {
    const { namespace = '', state = 'Ready' } = entry?.listing.server ?? {};
    if (state === 'Ready' || state === 'Allocated')
      this.offerCounts.set(namespace, (this.offerCounts.get(namespace) ?? 0) + 1);
    this.onOffer(entry);
  }

  private count(server: GameServer, amount: number): Host {
    const host = this.hostOf(server);
    if (server.state === 'Allocated') host.allocated += amount;
    else if (server.state === 'Ready') host.ready += amount;
    else return host;
    for (const catalog of this.catalogs.values()) catalog.loadChanged(host);
    return host;
  }
}
