import { loadingAllowanceMs, matchingOptions } from '../protocol/call-options.js';
import { NO_CAPACITY_PREFIX, UsherError } from '../protocol/errors.js';
import type { AllocationRequest } from '../protocol/generated/allocation/AllocationRequest.js';
import type { AllocateOptions } from '../protocol/types.js';
import type { Visit } from '../routing/follow-route.js';
import { itineraryOver, type Itinerary } from '../routing/itinerary.js';
import { keyUseOf, mayBeHeld, type KeyUse } from '../routing/route.js';
import { friendsSeedOf, stepsOf } from '../routing/steps.js';
import { Trip } from '../routing/trip.js';
import { outlinesOf, placingOf } from './codec/outline.js';
import type { Connection, RemoteCluster } from './connection.js';
import type { RemoteContext } from './pods/retrier.js';
import { followsPolicies, marksFor, type Allocating, type Granted } from './sender.js';

/** Takes an Allocate call through the clusters of a connection, or leaves that to a Pod that serves them as a set. */
export class AllocateCall {
  private readonly key: KeyUse;
  /** It follows allocation policies, so whichever Pod gets it goes on to other clusters. */
  private readonly isForwarded: boolean;
  /** An attempt may be marked as its key's first, as long as none can have been granted. */
  private readonly mayMark: boolean;
  private readonly waitsUntil: number;
  private readonly steps: readonly number[];
  /** Undefined if the call need meet no other. */
  private readonly seed: string | undefined;
  /** The clusters that a Pod's policies have found sold out, by name. */
  private readonly soldOut = new Set<string>();
  /** Some attempt's outcome is unknown. */
  private isInDoubt = false;
  /** It may hold a server that cannot be withdrawn, so it goes to no other cluster. */
  private isStuck = false;

  constructor(
    private readonly connection: Connection,
    private readonly request: AllocationRequest,
    private readonly options: AllocateOptions,
    /** The caller's key, or a random one. */
    private readonly idempotencyKey: string,
    private readonly context: RemoteContext,
  ) {
    const isUnnamed = (options.idempotencyKey ?? options.callId ?? options.originId) === undefined;
    this.key = keyUseOf(options);
    this.isForwarded = followsPolicies(request);
    this.mayMark = !options.isRetry && (options.isFirst ?? isUnnamed);
    this.waitsUntil = performance.now() + (options.waitMs ?? 0);
    const selectors = outlinesOf(request);
    this.steps = stepsOf(selectors);
    this.seed = friendsSeedOf(request.namespace ?? '', selectors) ?? (this.key === 'none' ? undefined : idempotencyKey);
  }

  async run(): Promise<Granted> {
    const serving = this.serve();
    this.connection.underWay.add(serving);
    try {
      return await serving;
    } catch (error) {
      if (error instanceof UsherError) error.outcomeUnknown ||= this.isInDoubt;
      throw error;
    } finally {
      this.connection.underWay.delete(serving);
    }
  }

  private get isAmongSeveral(): boolean {
    return this.connection.clusters.length > 1;
  }

  private async serve(): Promise<Granted> {
    const { connection, context, request, options, idempotencyKey, key, isForwarded, waitsUntil } = this;
    const { balancer, retrier } = connection;
    if (balancer.status.state !== 'up') await retrier.anyPod(context);
    if (balancer.leavesToSet) {
      const marks = { idempotencyKey, isFirst: this.mayMark, prefersNear: options.prefersNear ?? key === 'none' };
      return connection.sender.allocate({ ...context, request, options: { ...options, ...marks }, waitsUntil });
    }
    const isChoosy = Boolean(this.seed ?? options.clusters ?? options.pings ?? options.waitMs) || this.steps.length > 1;
    const isRanked = connection.clusters.some(({ place }) => place.priority !== 0);
    if (isChoosy || isRanked) await retrier.untilSettled(context, mayBeHeld(key));
    const pod = key === 'none' && this.isAmongSeveral ? await retrier.anyPod(context) : undefined;
    const near = connection.clusters.find(({ pods }) => pod && pods.includes(pod));
    const itinerary = this.itineraryFrom.bind(this, near);
    const trip = this.tripAlong(itinerary);

    // A call that waited in one cluster would miss the others.
    const waitsHere = () => Boolean(options.waitMs) && this.isAmongSeveral && !isForwarded;
    const tried = connection.clusters;
    let outcome = waitsHere() ? undefined : await trip.round();
    if (outcome instanceof UsherError && !options.waitMs) {
      // At the start, a Pod of another cluster may be about to answer.
      await retrier.untilSettled(context);
      if (connection.clusters.some((each) => !tried.includes(each))) outcome = await trip.round();
    }
    if (!outcome || (outcome instanceof UsherError && waitsHere())) {
      const { metadata, metaPatch, counters, lists, ...wanted } = request;
      const queue = JSON.stringify([
        wanted,
        options.nodeSelector,
        itinerary()
          .order.map(({ label }) => label)
          .sort(),
        options.strict && [counters, lists],
      ]);
      outcome = await trip.wait(connection.waitQueues, {
        key: queue,
        group: request.namespace ?? '',
        waitMs: waitsUntil - performance.now(),
        itinerary,
        asker: { deadline: Infinity },
      });
    }
    if (!outcome || outcome instanceof UsherError) throw outcome ?? new UsherError('CANCELLED', 'the client is closed');
    return outcome;
  }

  /** `near` is the cluster of the Pod whose turn it is. */
  private itineraryFrom(near: RemoteCluster | undefined): Itinerary<RemoteCluster> {
    const { connection, options, idempotencyKey, seed, isForwarded } = this;
    return itineraryOver(connection, {
      ...(!isForwarded && placingOf(options)),
      seed,
      draw: idempotencyKey,
      named: isForwarded ? undefined : options.clusters,
      near: this.key === 'none' ? { cluster: near } : undefined,
    });
  }

  private tripAlong(itinerary: () => Itinerary<RemoteCluster>) {
    const { connection, context, request, options, idempotencyKey, key, seed, steps, isForwarded } = this;
    return new Trip<RemoteContext, RemoteCluster, Granted>({
      context: { ...context, seed, match: isForwarded ? undefined : { request, options: matchingOptions(options) } },
      namespace: request.namespace ?? '',
      idempotencyKey,
      key,
      replyWhen: options.replyWhen,
      steps,
      asksForMatches: !isForwarded,
      needsRefusal: true,
      loadingMs: loadingAllowanceMs(options) + (isForwarded ? (options.waitMs ?? 0) : 0),
      itinerary,
      attempt: this.attempt.bind(this),
      endingFor: (error) => {
        for (const { selector } of isForwarded ? error.shortfalls : [])
          this.soldOut.add(selector.replace(/: [^:]*$/, ''));
        return this.isStuck || context.signal?.aborted || connection.retrier.isClosed ? error : undefined;
      },
    });
  }

  private async attempt(
    cluster: RemoteCluster,
    { deadline, isLast, isNear, replaces, ...terms }: Visit & AllocateOptions,
  ): Promise<Granted> {
    const { connection, context, request, options, idempotencyKey, key, isForwarded, isAmongSeveral } = this;
    if (this.soldOut.has(cluster.name)) throw new UsherError('NO_CAPACITY', NO_CAPACITY_PREFIX);
    const waitsThere = Boolean(options.waitMs) && (!isAmongSeveral || isForwarded);
    const interruption = waitsThere && !isForwarded ? this.untilSeveral() : undefined;
    const allocating: Allocating = {
      ...context,
      request,
      cluster,
      seed: isAmongSeveral && !isNear ? this.seed : undefined,
      signal: interruption?.signal ?? context.signal,
      deadline,
      waitsUntil: waitsThere ? this.waitsUntil : undefined,
      // With nowhere else to go, a call waits for a Pod until its deadline.
      patienceMs: () => (connection.clusters.some((each) => each !== cluster) ? cluster.graceMsLeft : Infinity),
      options: {
        ...options,
        idempotencyKey,
        replaces: replaces ?? options.replaces,
        isFirst: terms.isFirst && this.mayMark && !this.isInDoubt,
        isRetry: terms.isRetry || (isForwarded && key === 'retry'),
        ...(!isForwarded && {
          clusters: undefined,
          pings: undefined,
          maxPingMs: undefined,
          maxSelectors: terms.maxSelectors ?? options.maxSelectors,
          hasFallback: terms.hasFallback,
        }),
      },
    };
    const marks = marksFor(allocating);
    try {
      const granted = await connection.sender.allocate(allocating, marks);
      const { gameServerName } = granted.reply;
      if (key !== 'none' && isAmongSeveral)
        connection.told.add({ ...request, idempotencyKey }, { cluster, gameServerName });
      return granted;
    } finally {
      interruption?.stop();
      this.isInDoubt ||= marks.isInDoubt;
      this.isStuck ||= marks.isInDoubt && !(marks.isWithdrawable && connection.retrier.mayRetry && this.isAmongSeveral);
    }
  }

  /** The caller's signal, which is also aborted when a second cluster turns up. */
  private untilSeveral(): { signal: AbortSignal; stop(): void } {
    const [{ signal }, { listeners }] = [this.context, this.connection.balancer];
    const controller = new AbortController();
    const check = () => {
      if (this.isAmongSeveral || signal?.aborted) controller.abort();
    };
    listeners.add(check);
    signal?.addEventListener('abort', check);
    check();
    return {
      signal: controller.signal,
      stop: () => {
        listeners.delete(check);
        signal?.removeEventListener('abort', check);
      },
    };
  }
}
