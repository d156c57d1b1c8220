import { loadingAllowanceMs, matchingOptions } from '../../protocol/call-options.js';
import { UsherError } from '../../protocol/errors.js';
import type { AllocationRequest } from '../../protocol/generated/allocation/AllocationRequest.js';
import { epochMsOf } from '../../protocol/timing.js';
import type { AllocateOptions } from '../../protocol/types.js';
import { endsEverywhere, followRoute, type Visit } from '../../routing/follow-route.js';
import { orderForKey } from '../../routing/key-order.js';
import { keyUseOf, type KeyUse } from '../../routing/route.js';
import { WaitQueues } from '../../routing/wait-queues.js';
import { allFailed, byLabel, silenceOf } from '../codec/cluster-failures.js';
import { selectorsIn } from '../codec/encode-request.js';
import { NO_CAPACITY } from '../codec/wire.js';
import { UNNAMED } from '../pods/pod.js';
import type { Balancer } from '../pods/balancer.js';
import type { PodGroup } from '../pods/pod-groups.js';
import type { CallContext, Retrier } from '../pods/retrier.js';
import { marksFor, type Allocating, type ClusterVisits, type Granted } from './cluster-visits.js';
import type { RecentGrants } from './recent-grants.js';

/** One Allocate call. */
interface AllocateCall {
  readonly context: CallContext;
  readonly request: AllocationRequest;
  readonly namespace: string;
  readonly options: AllocateOptions;
  readonly idempotencyKey: string;
  /** It follows allocation policies, so whichever Pod gets it goes on to other clusters. */
  readonly isForwarded: boolean;
  /** The only clusters to try, if the caller named any. */
  readonly named: readonly string[] | undefined;
  readonly waitsUntil: number;
  /** For a call without a key of the caller's: the cluster of the Pod whose turn it is. */
  first: PodGroup | undefined;
  key: KeyUse;
  /** An attempt may be marked as its key's first, as long as none can have been granted. */
  readonly mayMark: boolean;
  /** Some attempt's outcome is unknown. */
  isInDoubt: boolean;
  /** It may hold a server that cannot be withdrawn, so it goes to no other cluster. */
  isStuck: boolean;
}

/** "alone": there is one cluster, so the call may wait there. */
type RoundKind = 'alone' | 'among several' | 'key only';

/** Takes an Allocate call through the clusters behind the address, or leaves that to a Pod that serves them as a set. */
export class ClusterAllocator {
  private readonly waitQueues = new WaitQueues();
  private readonly underWay = new Set<Promise<Granted>>();

  constructor(
    private readonly balancer: Balancer,
    private readonly retrier: Retrier,
    private readonly visits: ClusterVisits,
    private readonly recentGrants: RecentGrants,
  ) {}

  /** Nothing is left that could leak a server. */
  get isIdle(): boolean {
    return this.underWay.size === 0 && this.visits.isIdle;
  }

  async allocate(
    request: AllocationRequest,
    options: AllocateOptions,
    idempotencyKey: string,
    context: CallContext,
  ): Promise<Granted> {
    const isForwarded = request.multiClusterSetting?.enabled === true;
    const isMadeUp = options.idempotencyKey === undefined;
    const call: AllocateCall = {
      context,
      request,
      namespace: request.namespace ?? '',
      options,
      idempotencyKey,
      isForwarded,
      named: isForwarded ? undefined : options.clusters,
      waitsUntil: performance.now() + (options.waitMs ?? 0),
      first: undefined,
      key: keyUseOf(options),
      mayMark:
        !options.isRetry && (options.isFirst ?? (isMadeUp && (options.callId ?? options.originId) === undefined)),
      isInDoubt: false,
      isStuck: false,
    };
    const serving = this.serve(call);
    this.underWay.add(serving);
    try {
      return await serving;
    } catch (error) {
      if (error instanceof UsherError) error.outcomeUnknown ||= call.isInDoubt;
      throw error;
    } finally {
      this.underWay.delete(serving);
    }
  }

  /** Resolves once the calls under way have ended, and their withdrawals are done or have had their time. */
  async finish(): Promise<void> {
    this.waitQueues.dismiss();
    const earlier = this.visits.finish();
    await Promise.allSettled(this.underWay);
    await Promise.all([earlier, this.visits.finish()]);
    this.visits.close();
  }

  private get isAmongSeveral(): boolean {
    return this.balancer.clusters.known.length > 1;
  }

  private async serve(call: AllocateCall): Promise<Granted> {
    const { context, request, options, idempotencyKey, named, isForwarded, waitsUntil } = call;
    const { balancer, retrier } = this;
    const needsAll = call.key !== 'none' || named !== undefined || Boolean(options.waitMs) || selectorsIn(request) > 1;
    if (balancer.status.state !== 'up') await retrier.anyPod(context);
    if (balancer.leavesToSet) {
      const marked = {
        ...options,
        idempotencyKey,
        isFirst: call.mayMark,
        prefersNear: options.prefersNear ?? call.key === 'none',
      };
      return this.visits.allocate({ ...context, request, options: marked, waitsUntil });
    }
    if (needsAll) await retrier.untilSettled(context);
    if (call.key === 'none' && this.isAmongSeveral) {
      const pod = await retrier.anyPod(context);
      call.first = balancer.clusters.known.find(({ pods }) => pods.includes(pod));
    }

    const waitsHere = () => Boolean(options.waitMs) && this.isAmongSeveral && !isForwarded;
    const tried = balancer.clusters.known;
    let outcome = waitsHere() ? undefined : await this.round(call, this.isAmongSeveral ? 'among several' : 'alone');
    if (outcome instanceof UsherError && !options.waitMs) {
      // At the start, a Pod of another cluster may be about to answer.
      await retrier.untilSettled(context);
      if (balancer.clusters.known.some((each) => !tried.includes(each)))
        outcome = await this.round(call, 'among several');
    }
    if (!outcome || (outcome instanceof UsherError && waitsHere())) outcome = await this.keepAsking(call);
    if (outcome instanceof UsherError) throw outcome;
    return outcome;
  }

  /** A call that waited in one cluster would miss the others, so it waits here. */
  private async keepAsking(call: AllocateCall): Promise<Granted | UsherError> {
    const { request, options, waitsUntil, context } = call;
    const { metadata, metaPatch, counters, lists, ...wanted } = request;
    const isGranted = (each: Granted | UsherError) => !(each instanceof UsherError);
    const outcome = await this.waitQueues.keepAsking({
      key: JSON.stringify([wanted, options.nodeSelector, options.clusters, options.strict && [counters, lists]]),
      waitMs: waitsUntil - performance.now(),
      availableMs: context.deadline - Date.now(),
      signal: context.signal,
      ask: () => this.round(call, 'among several'),
      recover: () => this.round(call, 'key only').then((each) => (isGranted(each) ? each : undefined)),
      isGranted,
    });
    return outcome ?? new UsherError('CANCELLED', 'the client is closed');
  }

  private orderFor({ named, idempotencyKey, key, first }: AllocateCall): readonly PodGroup[] {
    const order = orderForKey(this.balancer.clusters.known, idempotencyKey);
    if (named) return [...new Set(named)].flatMap((name) => order.filter((each) => each.name === name));
    const rank = (cluster: PodGroup) => (cluster.isServing ? (cluster === first ? 0 : 1) : 2);
    return key === 'none' ? order.toSorted((a, b) => rank(a) - rank(b)) : order;
  }

  /** Resolves to the error if every cluster fails, and rejects if another round would be pointless. */
  private async round(call: AllocateCall, kind: RoundKind): Promise<Granted | UsherError> {
    const { context, request, options, namespace, idempotencyKey, named, isForwarded, key } = call;
    const { known } = this.balancer.clusters;
    const order = this.orderFor(call);
    const plan = {
      order,
      others: known.filter((cluster) => !order.includes(cluster)),
      key,
      selectors: selectorsIn(request),
      isPool: !named && !isForwarded,
      isKeyOnly: kind === 'key only',
      needsRefusal: true,
      told: this.recentGrants.get(call)?.cluster,
    };
    // Another copy of the call may be answered before the next round.
    if (key !== 'none') call.key = 'unmarked';
    const match = isForwarded ? undefined : { request, options: matchingOptions(options) };
    /** By name, the clusters that a Pod's policies have found sold out. */
    const soldOut = new Map<string, UsherError>();

    const arrival = await followRoute<PodGroup, Granted, UsherError>(plan, {
      deadline: performance.now() + context.deadline - Date.now(),
      loadingMs: loadingAllowanceMs(options) + (isForwarded ? (options.waitMs ?? 0) : 0),
      isInReach: ({ isServing }) => isServing,
      survey: (cluster, { waits, deadline }) =>
        this.visits
          .survey(cluster, { namespace, idempotencyKey, waits, match }, { ...context, deadline: epochMsOf(deadline) })
          .catch((error: unknown) => {
            if (error instanceof UsherError) error.outcomeUnknown = false;
            // Its policies may lead to another namespace, or to clusters that work.
            if (isForwarded) return { holdsKey: false };
            throw error;
          }),
      attempt: (cluster, visit) => {
        const known = soldOut.get(cluster.name);
        return known
          ? Promise.reject(known)
          : this.visit(call, cluster, { ...visit, isRetry: visit.isRetry || (isForwarded && key === 'retry') }, kind);
      },
      failureOf: (error) => {
        const isOver = call.isStuck || context.signal?.aborted === true || this.retrier.isClosed;
        if (!(error instanceof UsherError) || isOver || endsEverywhere(error, options)) throw error;
        for (const { selector } of isForwarded ? error.shortfalls : [])
          soldOut.set(selector.replace(/: [^:]*$/, ''), new UsherError('NO_CAPACITY', NO_CAPACITY));
        return error;
      },
    });
    if ('granted' in arrival) return arrival.granted;
    if (arrival.isHeld) throw allFailed(byLabel(arrival.failures), 'the key has a grant that cannot be fetched');
    const error = this.errorFor(call, arrival.failures);
    if (kind !== 'key only' && (error.code === 'PERMISSION_DENIED' || error.code === 'FAILED_PRECONDITION'))
      throw error;
    return error;
  }

  private errorFor({ named }: AllocateCall, byCluster: ReadonlyMap<PodGroup, UsherError>): UsherError {
    const {
      clusters: { known },
      silentAddresses,
    } = this.balancer;
    const failures = byLabel(byCluster);
    const names = known.map(({ name }) => JSON.stringify(name)).join(', ');
    for (const name of named ?? []) {
      if (known.some((cluster) => cluster.name === name)) continue;
      failures.set(name, new UsherError('UNAVAILABLE', `no Pod has that name, only ${names}`));
    }
    const [only] = failures.values();
    const error = only && failures.size === 1 && !named ? only : allFailed(failures, 'no cluster could allocate');
    const mayBeMore = !named && silentAddresses.length > 0 && known.some(({ name }) => name !== UNNAMED);
    if (error.code !== 'NO_CAPACITY' || !mayBeMore) return error;
    return silenceOf(silentAddresses, 'the clusters that answered have no capacity, but there may be servers');
  }

  private async visit(call: AllocateCall, cluster: PodGroup, visit: Visit, kind: RoundKind): Promise<Granted> {
    const { context, request, options, idempotencyKey, isForwarded, waitsUntil } = call;
    const { deadline, isLast, ...terms } = visit;
    const waitsThere = Boolean(options.waitMs) && (kind === 'alone' || isForwarded);
    const interruption = waitsThere && !isForwarded ? this.untilSeveral(context.signal) : undefined;
    const allocating: Allocating = {
      ...context,
      request,
      cluster,
      key: call.key !== 'none' && kind !== 'alone' ? idempotencyKey : undefined,
      signal: interruption?.signal ?? context.signal,
      deadline: isLast ? context.deadline : epochMsOf(deadline),
      waitsUntil: waitsThere ? waitsUntil : undefined,
      // With nowhere else to go, a call waits for a Pod until its deadline.
      patienceMs: () =>
        this.balancer.clusters.known.some((each) => each !== cluster) ? cluster.graceMsLeft : Infinity,
      options: {
        ...options,
        idempotencyKey,
        clusters: isForwarded ? options.clusters : undefined,
        isFirst: terms.isFirst && call.mayMark && !call.isInDoubt,
        isRetry: terms.isRetry,
        ...(!isForwarded && {
          maxSelectors: terms.maxSelectors ?? options.maxSelectors,
          hasFallback: terms.hasFallback,
        }),
      },
    };
    const marks = marksFor(allocating);
    try {
      const granted = await this.visits.allocate(allocating, marks);
      const { gameServerName } = granted.reply;
      if (call.key !== 'none' && this.isAmongSeveral) this.recentGrants.set(call, { cluster, gameServerName });
      return granted;
    } finally {
      interruption?.stop();
      call.isInDoubt ||= marks.isInDoubt;
      call.isStuck ||= marks.isInDoubt && !(marks.isWithdrawable && this.retrier.mayRetry && this.isAmongSeveral);
    }
  }

  /** A signal that is also aborted when a second cluster turns up. */
  private untilSeveral(signal: AbortSignal | undefined): { signal: AbortSignal; stop(): void } {
    const controller = new AbortController();
    const check = () => {
      if (this.isAmongSeveral || signal?.aborted) controller.abort();
    };
    this.balancer.listeners.add(check);
    signal?.addEventListener('abort', check);
    check();
    return {
      signal: controller.signal,
      stop: () => {
        this.balancer.listeners.delete(check);
        signal?.removeEventListener('abort', check);
      },
    };
  }
}
