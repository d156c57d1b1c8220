import { asUsherError, quote, unavailable, UsherError, type Shortfall } from '../allocation/errors.js';
import { idOf, type ClusterNode } from '../allocation/game-server.js';
import { grant } from '../allocation/grants.js';
import { Inventory, type FleetCapacity } from '../inventory/inventory.js';
import { Query } from '../inventory/query.js';
import type { AllocatedServer, Allocation, Allocator, Call } from './allocator.js';
import { Desks, type WriteLimits } from './desks.js';
import { Feed } from './feed.js';
import { GiveBacks } from './give-backs.js';
import { KeyedCalls, type Withdrawal } from './keyed-calls.js';
import { Lanes } from './lanes.js';
import { Mirror } from './mirror.js';
import { checkAnnotationRoom, Placer, staleError, type Placement } from './placer.js';
import type { Report } from './report.js';
import type { Store } from './store.js';
import { Ticket } from './ticket.js';

export const MAX_CALLS = 10_000;
/** Long enough for the caller's retry to adopt a whole server that would otherwise be shut down. */
export const RETRY_GRACE_MS = 2000;
const READY_WHILE_FAILING_MS = 3000;
const READY_WHILE_LISTING_MS = 30_000;

export const OVERLOADED = unavailable(`overloaded: ${MAX_CALLS} calls are already waiting`);
export const SHUTTING_DOWN = unavailable('this replica is shutting down');

export interface AllocatorSetup {
  /** Unique to this process, also in its last six characters. */
  readonly replica: string;
  /** Empty for all. */
  readonly namespaces: readonly string[];
  readonly limits: WriteLimits;
  readonly report: Report;
  readonly random: () => number;
}

export interface DryRun {
  readonly match: { readonly server: AllocatedServer; readonly selector: string } | undefined;
  readonly shortfalls: readonly Shortfall[];
}

/** Allocates from this cluster's own servers. */
export class LocalAllocator implements Allocator {
  private readonly inventory = new Inventory();
  private readonly desks: Desks;
  private readonly lanes: Lanes;
  private readonly placer: Placer;
  private readonly giveBacks: GiveBacks;
  private readonly keyedCalls: KeyedCalls;
  private readonly feeds: readonly Feed[];
  private readonly nodes: Mirror<ClusterNode>;
  private readonly work = new Map<Ticket, Promise<void>>();
  private arrivals = 0;

  constructor(
    private readonly store: Store,
    private readonly setup: AllocatorSetup,
  ) {
    const { namespaces, report } = setup;
    this.lanes = new Lanes(setup.replica);
    this.desks = new Desks(this.inventory, store, this.lanes, setup);
    this.placer = new Placer(this.desks, this.lanes, setup.random);
    this.giveBacks = new GiveBacks(this.desks, report);
    this.keyedCalls = new KeyedCalls(this.desks, this.placer, this.giveBacks, setup);
    this.feeds = (namespaces.length > 0 ? namespaces : ['']).map((namespace) => this.watch(namespace));
    this.nodes = new Mirror<ClusterNode>({
      resource: 'nodes',
      idOf: ({ name }) => name,
      set: this.inventory.setNode.bind(this.inventory),
      report,
    });
    store.watchNodes(this.nodes);
  }

  /** Why this replica should get no traffic, if so. */
  get unreadiness(): string | undefined {
    const stale = this.feeds.find(
      ({ hasSynced, failure, staleForMs }) =>
        !hasSynced || staleForMs > (failure ? READY_WHILE_FAILING_MS : READY_WHILE_LISTING_MS),
    );
    return stale ? staleError(stale).message : this.nodes.hasSettled ? undefined : 'Nodes are still being loaded';
  }

  get gauges(): { calls: number; lanes: number; giveBacks: number; staleSeconds: number } {
    return {
      calls: this.work.size,
      lanes: this.lanes.count,
      giveBacks: this.giveBacks.pending,
      staleSeconds: Math.max(...this.feeds.map((feed) => feed.staleForMs)) / 1000,
    };
  }

  async allocate(call: Call): Promise<Allocation> {
    const feed = this.admit(call);
    if (this.work.size >= MAX_CALLS) throw OVERLOADED;
    if (this.desks.trouble) throw this.desks.trouble;
    const ticket = new Ticket(call, ++this.arrivals);
    this.work.set(ticket, this.serve(ticket, feed));
    return ticket.answer;
  }

  dryRun(call: Pick<Call, 'request' | 'options'>): DryRun {
    const { request, options } = call;
    const feed = this.admit(call);
    const queries = Query.allOf(request, options);
    for (const [index, query] of queries.entries()) {
      const found = this.inventory.find(request.namespace, query, this.setup);
      if (!found) continue;
      checkAnnotationRoom(found.best.server, request);
      const { server } = grant(found.best.server, request, this.desks.newWrite());
      const shortfalls = this.inventory.explain(request.namespace, queries.slice(0, index));
      return { match: { server, selector: query.selector.field }, shortfalls };
    }
    if (!feed.isCurrent) throw staleError(feed);
    return { match: undefined, shortfalls: this.inventory.explain(request.namespace, queries) };
  }

  /** What was last seen, however stale. */
  fleets(): FleetCapacity[] {
    return this.inventory.capacity();
  }

  /** An empty namespace means all. */
  capacity(namespace: string): FleetCapacity[] {
    const stale = (namespace ? [this.feedFor(namespace)] : this.feeds).find((feed) => !feed.isCurrent);
    if (stale) throw staleError(stale);
    return this.fleets().filter((fleet) => !namespace || fleet.namespace === namespace);
  }

  /** Throws for a namespace that this allocator is not set up for. */
  checkServes(namespace: string): void {
    this.feedFor(namespace);
  }

  hasGrant(namespace: string, idempotencyKey: string): boolean {
    return this.keyedCalls.has(this.currentFeed(namespace), namespace, idempotencyKey);
  }

  withdraw(namespace: string, idempotencyKey: string, callId: string): Promise<Withdrawal> {
    return this.keyedCalls.withdraw(this.currentFeed(namespace), namespace, idempotencyKey, callId);
  }

  /** Sends calls that only wait for a match to another replica. */
  dismissWaiters(): void {
    for (const ticket of this.work.keys()) ticket.stopWaiting(SHUTTING_DOWN);
  }

  /** Resolves when every write is settled and every unanswered grant is given back. */
  async finish(): Promise<void> {
    while (this.work.size > 0) await Promise.all(this.work.values());
    await this.giveBacks.finish();
  }

  close(): void {
    for (const ticket of this.work.keys()) ticket.fail(unavailable('this replica has shut down'));
    this.giveBacks.close();
    this.desks.close();
    for (const feed of this.feeds) feed.close();
    this.store.close();
  }

  private watch(namespace: string): Feed {
    const feed = new Feed(namespace, this.desks, this.lanes, this.setup.report);
    this.keyedCalls.follow(feed);
    feed.onStatus = () => {
      for (const ticket of this.work.keys()) {
        if (!feed.covers(ticket.namespace)) continue;
        if (feed.failure?.kind === 'unreachable') ticket.fail(staleError(feed));
        else ticket.wake();
      }
    };
    this.store.watchServers(namespace, feed);
    return feed;
  }

  private feedFor(namespace: string): Feed {
    const feed = this.feeds.find((each) => each.covers(namespace));
    if (feed) return feed;
    throw new UsherError('PERMISSION_DENIED', `namespace ${quote(namespace)} is not among this allocator's NAMESPACES`);
  }

  private currentFeed(namespace: string): Feed {
    const feed = this.feedFor(namespace);
    if (!feed.isCurrent) throw staleError(feed);
    return feed;
  }

  private admit({ request, options }: Pick<Call, 'request' | 'options'>): Feed {
    const feed = this.feedFor(request.namespace);
    if (!feed.hasSynced || feed.failure?.kind === 'unreachable') throw staleError(feed);
    if (!this.nodes.hasSettled) throw unavailable('Nodes are still being loaded');
    if (options.nodeSelector && this.nodes.refusal) {
      const message = `usher-node-selector is off, because Usher may not read Nodes: ${this.nodes.refusal.cause}`;
      throw new UsherError('FAILED_PRECONDITION', message);
    }
    return feed;
  }

  private async serve(ticket: Ticket, feed: Feed): Promise<void> {
    const { idempotencyKey } = ticket.call.options;
    const answer = this.answer.bind(this, ticket);
    try {
      if (idempotencyKey !== undefined) await this.keyedCalls.serve(ticket, feed, idempotencyKey, answer);
      else {
        let placement;
        do placement = await (ticket.isLive() ? this.placer.place(ticket, feed) : undefined);
        while (!placement && ticket.isLive());
        if (placement) answer(placement);
      }
    } catch (error) {
      ticket.fail(asUsherError(error));
    } finally {
      this.work.delete(ticket);
    }
  }

  private answer(ticket: Ticket, { server, hold, skipped, entry, isRepeat }: Placement): void {
    const mayBeAdopted = hold.holder !== undefined && server.ledger?.soleGrants === 1;
    const giveBack = () => void this.giveBacks.start(idOf(server), hold, mayBeAdopted ? RETRY_GRACE_MS : 0);
    const { retries } = ticket;
    if (!ticket.succeed({ server, source: 'local', fleet: entry.fleet, cluster: '', retries, giveBack })) giveBack();
    else if (!isRepeat) {
      for (const { type, key, cause } of skipped) {
        const message = `Skipped an action on ${quote(key)}: ${cause}`;
        this.store.recordEvent(server, { type: 'Warning', reason: `${type}ActionError`, message });
      }
      this.store.recordEvent(server, { type: 'Normal', reason: 'Allocated', message: 'Allocated' });
    }
  }
}
