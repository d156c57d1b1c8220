import { asUsherError, notRun, quote, unavailable, UsherError } from '../protocol/errors.js';
import type { Shortfall } from '../protocol/types.js';
import { annotationOverflow } from '../ledger/annotation-room.js';
import { grant } from '../ledger/grants.js';
import { hashKey } from '../ledger/hash.js';
import { standingGrants } from '../ledger/match.js';
import { idOf, type GameServer } from '../model/game-server.js';
import type { AllocationRequest, Closing, ServerFilter } from '../model/request.js';
import { RETRY_GRACE_MS } from '../protocol/call-options.js';
import type { Finding } from '../routing/route.js';
import type { Store } from '../store/store.js';
import type {
  AllocatedServer,
  Allocation,
  Call,
  CallContext,
  Grant,
  GrantCall,
  Release,
  Survey,
  WithdrawalOutcome,
} from './allocator.js';
import { callAllowances, type CallKind } from './allowance.js';
import { CallState } from './call-state.js';
import { Attempts } from './choose/attempts.js';
import type { Job, StoredGrant } from './choose/chooser.js';
import { buildCore, type AllocatorSetup, type Core } from './core.js';
import type { EndingCensus, EndingFacts } from './endings/endings.js';
import { askedFleet } from './fleets/asked-fleet.js';
import { capacityOf } from './fleets/capacity.js';
import type { KnownFleets } from './fleets/known-fleets.js';
import { awaitConfirmation } from './grants/await-confirmation.js';
import type { GrantJob } from './grants/grant-finder.js';
import { heldGrantOf } from './grants/held-grant.js';
import type { FleetCapacity } from './inventory/inventory.js';
import { Query } from './inventory/query.js';
import { keyOf } from './keys/key-index.js';
import { isInTime } from './overload/admission.js';
import { Flood } from './overload/flood.js';
import { PatienceByCaller } from './overload/patience.js';
import { detailsOf, type ServerDetails } from './server-details.js';
import type { ServerPage } from './server-pages.js';
import { expiryOf, TimedCall } from './timed-call.js';
import type { ServerWatch } from './watch/server-watch.js';

const READY_WHILE_FAILING_MS = 3000;
const READY_WHILE_LISTING_MS = 30_000;

const HAS_SHUT_DOWN = 'this replica has shut down';
/** Callers of 7095244 know it by these words. */
const WRITES_HANG = new UsherError('UNAVAILABLE', 'writes to the API server hang', {
  wasNotRun: true,
  reason: 'WRITES_HANG',
});
export const SHUTTING_DOWN = unavailable('this replica is shutting down');

export interface DryRun {
  readonly match: { readonly server: AllocatedServer; readonly selector: string } | undefined;
  readonly shortfalls: readonly Shortfall[];
}

/** Allocates from this cluster's own servers. */
export class LocalAllocator {
  /** A call that may go to other clusters takes its place here once, before it is sent to this cluster or another. */
  readonly allowances = callAllowances();
  readonly flood: Flood;
  private readonly core: Core;
  private readonly work = new Map<TimedCall<unknown>, Promise<void>>();
  private readonly patience = new PatienceByCaller();
  private arrivals = 0;
  private isClosed = false;

  constructor(
    private readonly store: Store,
    private readonly setup: AllocatorSetup,
  ) {
    this.flood = new Flood(setup.report);
    this.core = buildCore(store, setup, (watch) => {
      for (const state of this.work.keys()) {
        if (!watch.covers(state.namespace)) continue;
        if (watch.failure?.kind === 'unreachable') state.cutOff(watch.staleError);
        else state.wake();
      }
    });
  }

  /** Why this replica should get no traffic, if so. */
  get unreadiness(): string | undefined {
    const stale = this.core.watches.find(
      ({ hasSynced, failure, staleForMs }) =>
        !hasSynced || staleForMs > (failure ? READY_WHILE_FAILING_MS : READY_WHILE_LISTING_MS),
    );
    if (stale) return stale.staleError.message;
    if (!this.core.nodes.hasSettled) return 'Nodes are still being loaded';
    if (!this.core.fleets.hasSettled) return 'Fleets are still being loaded';
    return this.store.unreadiness;
  }

  get gauges(): Record<'calls' | 'lanes' | 'queuedWrites' | 'pendingGrants' | 'staleSeconds', number> {
    const { lanes, scheduler, pendingGrants, watches } = this.core;
    return {
      calls: Object.values(this.allowances).reduce((sum, { used }) => sum + used, 0),
      lanes: lanes.count,
      queuedWrites: scheduler.waiting,
      pendingGrants: pendingGrants.count,
      staleSeconds: Math.max(...watches.map((watch) => watch.staleForMs)) / 1000,
    };
  }

  get unsettled(): number {
    return this.core.giveBacks.unfinished;
  }

  get endingCensus(): EndingCensus {
    return this.core.endings.census;
  }

  get knownFleets(): KnownFleets {
    return this.core.fleets;
  }

  start(): this {
    for (const watch of this.core.watches) this.store.watchServers(watch.namespace, watch);
    this.store.watchNodes(this.core.nodes);
    void this.core.fleets.watch();
    return this;
  }

  async allocate(call: Call): Promise<Allocation> {
    if (this.lacksBuildsFor(call)) await this.core.fleets.load();
    const watch = this.admit(call);
    const { namespace } = call.request;
    const { hasFallback, idempotencyKey } = call.options;
    if (hasFallback && this.core.scheduler.isStalled(namespace) && !this.holds(watch, namespace, idempotencyKey))
      throw WRITES_HANG;
    const refusal = this.core.scheduler.refusalIn(namespace);
    if (refusal) throw notRun(refusal.message);
    const leave = call.isCounted ? undefined : this.allowances.allocate.take(namespace);
    const state = new CallState(call, ++this.arrivals, {
      patience: this.patience.of(call.api ?? 'grpc', call.client ?? '', namespace),
      flood: this.flood,
      progress: watch.progress,
    });
    this.work.set(state, this.serve({ state, watch, attempts: new Attempts() }, leave));
    return state.answer;
  }

  /** Whether `allocate` would refuse, in a flood, a call that needs a write of its own. It spares reading the call. */
  turnsAway(namespace: string, allowedMs: number, transitMs = 0): boolean {
    const leftMs = expiryOf(allowedMs, 0);
    const call = { standing: 'inFlood', leftMs, transitMs, patienceLeftMs: Infinity, queuedMs: 0, lagMs: 0 } as const;
    if (isInTime(this.core.scheduler.forecast(namespace), call)) return false;
    this.flood.refused();
    return true;
  }

  async dryRun(call: Pick<Call, 'request' | 'options'>): Promise<DryRun> {
    const { request, options } = call;
    const { inventory, chooser, newWrite } = this.core;
    if (this.lacksBuildsFor(call)) await this.core.fleets.load();
    const watch = this.admit(call);
    const queries = Query.allOf(request, options);
    await chooser.turns.takeFor(queries);
    for (const { query, found } of inventory.matchesOf(request.namespace, queries, this.setup)) {
      const overflow = annotationOverflow(found.best.server, request);
      if (overflow) throw overflow;
      const { server } = grant(found.best.server, request, newWrite());
      const shortfalls = inventory.explain(request.namespace, queries.slice(0, query.position));
      return { match: { server, selector: query.selector.field }, shortfalls };
    }
    if (!watch.isCurrent) throw watch.staleError;
    return { match: undefined, shortfalls: inventory.explain(request.namespace, queries) };
  }

  getGrant(call: GrantCall): Promise<Grant | undefined> {
    return this.serveGrantCall('getGrant', call, 'the key was looked up', (job) => this.core.grantCalls.get(job));
  }

  confirm(call: GrantCall): Promise<Grant | undefined> {
    return this.serveGrantCall('confirm', call, 'the grant was confirmed', (job) => this.core.grantCalls.confirm(job));
  }

  release(call: GrantCall, keepServer: boolean): Promise<Release | undefined> {
    return this.serveGrantCall('release', call, 'the grant was released', (job) =>
      this.core.grantCalls.release(job, keepServer),
    );
  }

  async listServers(filter: ServerFilter, context: CallContext): Promise<ServerPage> {
    this.currentWatch(filter.namespace);
    const leave = this.allowances.allocate.take(filter.namespace);
    const state = new TimedCall<ServerPage>(filter.namespace, context, 'the servers were listed');
    return this.track(state, this.core.pages.page(filter, state.isLive.bind(state)), leave);
  }

  /** Resolves to the names of the servers that were meant, which may be none. */
  async closeServers(closing: Closing, context: CallContext): Promise<string[]> {
    this.currentWatch(closing.namespace);
    const leave = this.allowances.release.take(closing.namespace);
    const state = new TimedCall<string[]>(closing.namespace, context, 'every server was changed');
    return this.track(state, this.core.closings.close(closing, state), leave);
  }

  endingOf(server: GameServer): EndingFacts | undefined {
    const entry = this.core.inventory.get(idOf(server));
    return entry && this.core.endings.factsOf(entry);
  }

  detailsOf(server: GameServer): ServerDetails | undefined {
    const entry = this.core.inventory.get(idOf(server));
    return entry && detailsOf(entry, this.core.endings);
  }

  /** This and the next are what was last seen, however stale. */
  serverCounts(): FleetCapacity[] {
    return this.core.inventory.capacity();
  }

  fleets(): FleetCapacity[] {
    return capacityOf(this.core, this.setup);
  }

  fleetAskedFor(request: AllocationRequest, { shortfalls }: UsherError): string {
    return askedFleet(request, shortfalls, this.core);
  }

  /** An empty namespace means all. */
  capacity(namespace: string): FleetCapacity[] {
    const stale = (namespace ? [this.watchOf(namespace)] : this.core.watches).find((watch) => !watch.isCurrent);
    if (stale) throw stale.staleError;
    return capacityOf(this.core, this.setup, namespace);
  }

  /** Whether the lack of a match or of a key in any namespace is a fact. */
  get isCurrent(): boolean {
    return this.core.watches.every(({ isCurrent }) => isCurrent);
  }

  /** It opens no server, and has no match left. */
  get isDrained(): boolean {
    const hasMatch = () => this.serverCounts().some(({ states }) => states.get('Allocated'));
    return this.setup.isDraining === true && this.isCurrent && !hasMatch();
  }

  /** By what the watch has shown. */
  hasGrantFor(namespace: string, keyHash: string): boolean {
    const watch = this.core.watches.find((each) => each.covers(namespace));
    return watch !== undefined && watch.keys.grantsOf(keyOf(namespace, keyHash)).length > 0;
  }

  /** A text that differs after any change that may give a call a match. */
  changesIn(namespace: string): string {
    return `${this.setup.replica.slice(-6)} ${this.core.inventory.offersIn(namespace)}`;
  }

  /** How long the namespace's writes have gone without any answer. */
  silenceMsIn(namespace: string): number {
    return this.core.scheduler.silenceMsIn(namespace);
  }

  /** Throws for a namespace that this allocator is not set up for. */
  checkServes(namespace: string): void {
    this.watchOf(namespace);
  }

  /** Rejects as Allocate would, if there is neither the key's grant nor a match. */
  async survey(survey: Survey): Promise<Finding> {
    const { namespace, idempotencyKey, waits, match } = survey;
    const { inventory, chooser, writes } = this.core;
    if (waits) {
      const deadline = (performance.now() + survey.deadline) / 2;
      // It is only the wait that counts. What the watch has shown by then is read below.
      await this.getGrant({ ...survey, serverName: undefined, deadline, isPeek: true }).catch(() => undefined);
    }
    if (match && this.lacksBuildsFor(match)) await this.core.fleets.load();
    const queries = match ? Query.allOf(match.request, match.options) : [];
    await chooser.turns.takeFor(queries);
    const watch = this.syncedWatch(namespace);
    const holdsKey = this.holds(watch, namespace, idempotencyKey);
    if (!holdsKey && !watch.isCurrent) throw watch.staleError;
    if (holdsKey)
      return { holdsKey, grant: heldGrantOf(keyOf(namespace, hashKey(idempotencyKey)), watch.keys, inventory) };
    if (!match) return { holdsKey };

    this.admit(match);
    const [first] = inventory.matchesOf(namespace, queries, this.setup);
    const isUnsure = () =>
      writes.withholding(namespace, queries) !== undefined ||
      watch.progress.isWrongSince(performance.now(), () => undefined);
    if (first || isUnsure()) return { holdsKey, firstMatch: first?.query.position };
    throw inventory.noCapacity(namespace, queries);
  }

  async withdraw({ namespace, idempotencyKey }: GrantCall, callId: string): Promise<WithdrawalOutcome> {
    return this.core.unowned.withdraw(this.currentWatch(namespace), namespace, idempotencyKey, callId);
  }

  /** Sends calls that only wait for a match to another replica. */
  dismissWaitingCalls(): void {
    for (const state of this.work.keys()) if (state instanceof CallState) state.stopWaiting(SHUTTING_DOWN);
  }

  /** Resolves when every write is settled and every unanswered grant is given back. */
  async finish(): Promise<void> {
    while (this.work.size > 0) await Promise.all(this.work.values());
    await this.core.giveBacks.finish();
  }

  close(): void {
    this.isClosed = true;
    for (const state of this.work.keys()) state.fail(unavailable(HAS_SHUT_DOWN));
    this.core.giveBacks.close();
    this.core.grantCalls.close();
    this.core.pendingGrants.close();
    this.core.endings.close();
    this.core.writes.close();
    for (const { progress } of this.core.watches) progress.close();
    this.store.close();
  }

  /** Also while this replica is writing the key's grant. */
  private holds({ keys }: ServerWatch, namespace: string, idempotencyKey: string | undefined): boolean {
    if (idempotencyKey === undefined) return false;
    const key = keyOf(namespace, hashKey(idempotencyKey));
    return keys.grantsOf(key).length > 0 || this.core.keyedCalls.isAheadOfWatch(key);
  }

  private watchOf(namespace: string): ServerWatch {
    const watch = this.core.watches.find((each) => each.covers(namespace));
    if (watch) return watch;
    throw new UsherError('PERMISSION_DENIED', `namespace ${quote(namespace)} is not among this allocator's NAMESPACES`);
  }

  private currentWatch(namespace: string): ServerWatch {
    const watch = this.watchOf(namespace);
    if (!watch.isCurrent) throw watch.staleError;
    return watch;
  }

  private syncedWatch(namespace: string): ServerWatch {
    const watch = this.watchOf(namespace);
    // A call that has been to other clusters can get here late.
    if (this.isClosed) throw notRun(HAS_SHUT_DOWN);
    if (!watch.hasSynced || watch.failure?.kind === 'unreachable')
      throw notRun(watch.staleError.message, watch.staleError.reason);
    return watch;
  }

  private track<Answer>(state: TimedCall<Answer>, work: Promise<Answer>, leave?: () => void): Promise<Answer> {
    const fail = (error: unknown) => {
      state.fail(asUsherError(error));
    };
    const done = work.then(state.succeed.bind(state), fail).then(() => {
      this.work.delete(state);
      leave?.();
    });
    this.work.set(state, done);
    return state.answer;
  }

  private async serveGrantCall<Answer>(
    kind: CallKind,
    call: GrantCall,
    goal: string,
    work: (job: GrantJob) => Promise<Answer>,
  ) {
    const watch = this.syncedWatch(call.namespace);
    const leave = call.isCounted ? undefined : this.allowances[kind].take(call.namespace);
    const state = new TimedCall<Answer>(call.namespace, call, goal);
    return this.track(state, work({ call, state, watch }), leave);
  }

  private lacksBuildsFor({ options }: Pick<Call, 'options'>): boolean {
    return options.prefersNewest === true && !this.core.fleets.hasSettled && !this.isClosed;
  }

  private admit({ request, options }: Pick<Call, 'request' | 'options'>): ServerWatch {
    const { nodes } = this.core;
    const watch = this.syncedWatch(request.namespace);
    if (!nodes.hasSettled) throw notRun('Nodes are still being loaded');
    if (options.nodeSelector && nodes.refusal) {
      const message = `usher-node-selector is off, because Usher may not read Nodes: ${nodes.refusal.cause}`;
      throw new UsherError('FAILED_PRECONDITION', message);
    }
    if (options.prefersNewest) this.core.fleets.checkBuildsKnown(request.namespace);
    return watch;
  }

  private async serve(job: Job, leave?: () => void): Promise<void> {
    const { state } = job;
    const { idempotencyKey, replyWhen } = state.call.options;
    const answer = this.answer.bind(this, job);
    try {
      if (idempotencyKey === undefined) {
        let stored;
        do stored = await this.core.chooser.chooseAndStore(job);
        while (!stored && state.isLive());
        if (stored) answer(stored);
      } else if (replyWhen) await awaitConfirmation(this.core, job, idempotencyKey, answer);
      else await this.core.keyedCalls.serve(job, idempotencyKey, answer);
    } catch (error) {
      state.fail(asUsherError(error));
    } finally {
      this.work.delete(state);
      leave?.();
    }
  }

  private answer({ state, attempts: { retries }, watch }: Job, stored: StoredGrant): void {
    const { server, hold, skipped, entry, isRecorded, isRepeat = false } = stored;
    const mayBeAdopted = hold.holder !== undefined && server.ledger && standingGrants(server.ledger) === 1;
    const giveBack = () => void this.core.giveBacks.startFor(stored, watch, mayBeAdopted ? RETRY_GRACE_MS : 0);
    const { fleet } = entry;
    const isUnrecorded = !isRecorded;
    if (
      !state.succeed({
        server,
        source: 'local',
        fleet,
        cluster: '',
        retries,
        isRepeat,
        isUnrecorded,
        skipped,
        giveBack,
      })
    )
      giveBack();
    else if (!isRepeat) {
      for (const { type, key, cause } of skipped) {
        const message = `Skipped an action on ${quote(key)}: ${cause}`;
        this.store.recordEvent(server, { type: 'Warning', reason: `${type}ActionError`, message });
      }
      this.store.recordEvent(server, { type: 'Normal', reason: 'Allocated', message: 'Allocated' });
    }
  }
}
