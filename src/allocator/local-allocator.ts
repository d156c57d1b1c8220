import { asUsherError, quote, unavailable, UsherError, type Shortfall } from '../allocation/errors.js';
import { idOf, type ClusterNode } from '../allocation/game-server.js';
import { grant } from '../allocation/grants.js';
import { Inventory, type FleetCapacity } from '../inventory/inventory.js';
import { Query } from '../inventory/query.js';
import type { AllocatedServer, Allocation, Allocator, Call } from './allocator.js';
import { WriteScheduler, type WriteLimits } from './write/write-scheduler.js';
import { ServerWatch } from './server-watch.js';
import { GiveBacks } from './grants/give-backs.js';
import { KeyedCalls, type Withdrawal } from './keys/keyed-calls.js';
import { Lanes } from './choose/lanes.js';
import { Mirror } from '../store/mirror.js';
import { checkAnnotationRoom, Chooser, staleError, type Placement } from './choose/chooser.js';
import type { Report } from './report.js';
import type { Store } from '../store/store.js';
import { CallState } from './call-state.js';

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
  private readonly writes: WriteScheduler;
  private readonly lanes: Lanes;
  private readonly chooser: Chooser;
  private readonly giveBacks: GiveBacks;
  private readonly keyedCalls: KeyedCalls;
  private readonly watches: readonly ServerWatch[];
  private readonly nodes: Mirror<ClusterNode>;
  private readonly work = new Map<CallState, Promise<void>>();
  private arrivals = 0;

  constructor(
    private readonly store: Store,
    private readonly setup: AllocatorSetup,
  ) {
    const { namespaces, report } = setup;
    this.lanes = new Lanes(setup.replica);
    this.writes = new WriteScheduler(this.inventory, store, this.lanes, setup);
    this.chooser = new Chooser(this.writes, this.lanes, setup.random);
    this.giveBacks = new GiveBacks(this.writes, report);
    this.keyedCalls = new KeyedCalls(this.writes, this.chooser, this.giveBacks, setup);
    this.watches = (namespaces.length > 0 ? namespaces : ['']).map((namespace) => this.startWatch(namespace));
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
    const stale = this.watches.find(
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
      staleSeconds: Math.max(...this.watches.map((watch) => watch.staleForMs)) / 1000,
    };
  }

  async allocate(call: Call): Promise<Allocation> {
    const watch = this.admit(call);
    if (this.work.size >= MAX_CALLS) throw OVERLOADED;
    if (this.writes.trouble) throw this.writes.trouble;
    const state = new CallState(call, ++this.arrivals);
    this.work.set(state, this.serve(state, watch));
    return state.answer;
  }

  dryRun(call: Pick<Call, 'request' | 'options'>): DryRun {
    const { request, options } = call;
    const watch = this.admit(call);
    const queries = Query.allOf(request, options);
    for (const [index, query] of queries.entries()) {
      const found = this.inventory.find(request.namespace, query, this.setup);
      if (!found) continue;
      checkAnnotationRoom(found.best.server, request);
      const { server } = grant(found.best.server, request, this.writes.newWrite());
      const shortfalls = this.inventory.explain(request.namespace, queries.slice(0, index));
      return { match: { server, selector: query.selector.field }, shortfalls };
    }
    if (!watch.isCurrent) throw staleError(watch);
    return { match: undefined, shortfalls: this.inventory.explain(request.namespace, queries) };
  }

  /** What was last seen, however stale. */
  fleets(): FleetCapacity[] {
    return this.inventory.capacity();
  }

  /** An empty namespace means all. */
  capacity(namespace: string): FleetCapacity[] {
    const stale = (namespace ? [this.watchOf(namespace)] : this.watches).find((watch) => !watch.isCurrent);
    if (stale) throw staleError(stale);
    return this.fleets().filter((fleet) => !namespace || fleet.namespace === namespace);
  }

  /** Throws for a namespace that this allocator is not set up for. */
  checkServes(namespace: string): void {
    this.watchOf(namespace);
  }

  hasGrant(namespace: string, idempotencyKey: string): boolean {
    return this.keyedCalls.has(this.currentWatch(namespace), namespace, idempotencyKey);
  }

  withdraw(namespace: string, idempotencyKey: string, callId: string): Promise<Withdrawal> {
    return this.keyedCalls.withdraw(this.currentWatch(namespace), namespace, idempotencyKey, callId);
  }

  /** Sends calls that only wait for a match to another replica. */
  dismissWaiters(): void {
    for (const state of this.work.keys()) state.stopWaiting(SHUTTING_DOWN);
  }

  /** Resolves when every write is settled and every unanswered grant is given back. */
  async finish(): Promise<void> {
    while (this.work.size > 0) await Promise.all(this.work.values());
    await this.giveBacks.finish();
  }

  close(): void {
    for (const state of this.work.keys()) state.fail(unavailable('this replica has shut down'));
    this.giveBacks.close();
    this.writes.close();
    for (const watch of this.watches) watch.close();
    this.store.close();
  }

  private startWatch(namespace: string): ServerWatch {
    const watch = new ServerWatch(namespace, this.writes, this.lanes, this.setup.report);
    this.keyedCalls.follow(watch);
    watch.onStatus = () => {
      for (const state of this.work.keys()) {
        if (!watch.covers(state.namespace)) continue;
        if (watch.failure?.kind === 'unreachable') state.fail(staleError(watch));
        else state.wake();
      }
    };
    this.store.watchServers(namespace, watch);
    return watch;
  }

  private watchOf(namespace: string): ServerWatch {
    const watch = this.watches.find((each) => each.covers(namespace));
    if (watch) return watch;
    throw new UsherError('PERMISSION_DENIED', `namespace ${quote(namespace)} is not among this allocator's NAMESPACES`);
  }

  private currentWatch(namespace: string): ServerWatch {
    const watch = this.watchOf(namespace);
    if (!watch.isCurrent) throw staleError(watch);
    return watch;
  }

  private admit({ request, options }: Pick<Call, 'request' | 'options'>): ServerWatch {
    const watch = this.watchOf(request.namespace);
    if (!watch.hasSynced || watch.failure?.kind === 'unreachable') throw staleError(watch);
    if (!this.nodes.hasSettled) throw unavailable('Nodes are still being loaded');
    if (options.nodeSelector && this.nodes.refusal) {
      const message = `usher-node-selector is off, because Usher may not read Nodes: ${this.nodes.refusal.cause}`;
      throw new UsherError('FAILED_PRECONDITION', message);
    }
    return watch;
  }

  private async serve(state: CallState, watch: ServerWatch): Promise<void> {
    const { idempotencyKey } = state.call.options;
    const answer = this.answer.bind(this, state);
    try {
      if (idempotencyKey !== undefined) await this.keyedCalls.serve(state, watch, idempotencyKey, answer);
      else {
        let placement;
        do placement = await (state.isLive() ? this.chooser.place(state, watch) : undefined);
        while (!placement && state.isLive());
        if (placement) answer(placement);
      }
    } catch (error) {
      state.fail(asUsherError(error));
    } finally {
      this.work.delete(state);
    }
  }

  private answer(state: CallState, { server, hold, skipped, entry, isRepeat }: Placement): void {
    const mayBeAdopted = hold.holder !== undefined && server.ledger?.soleGrants === 1;
    const giveBack = () => void this.giveBacks.start(idOf(server), hold, mayBeAdopted ? RETRY_GRACE_MS : 0);
    const { retries } = state;
    if (!state.succeed({ server, source: 'local', fleet: entry.fleet, cluster: '', retries, giveBack })) giveBack();
    else if (!isRepeat) {
      for (const { type, key, cause } of skipped) {
        const message = `Skipped an action on ${quote(key)}: ${cause}`;
        this.store.recordEvent(server, { type: 'Warning', reason: `${type}ActionError`, message });
      }
      this.store.recordEvent(server, { type: 'Normal', reason: 'Allocated', message: 'Allocated' });
    }
  }
}
