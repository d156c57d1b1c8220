import { loadingAllowanceMs, matchingOptions } from '../protocol/call-options.js';
import { NO_CAPACITY_PREFIX, UsherError } from '../protocol/errors.js';
import type { AllocationRequest } from '../protocol/generated/allocation/AllocationRequest.js';
import type { AllocateOptions } from '../protocol/types.js';
import type { Visit } from '../routing/follow-route.js';
import { itineraryOver } from '../routing/itinerary.js';
import { keyUseOf, type KeyUse } from '../routing/route.js';
import { Trip } from '../routing/trip.js';
import { selectorsIn } from './codec/encode-request.js';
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
    const needsAll = key !== 'none' || options.clusters !== undefined || Boolean(options.waitMs);
    if (needsAll || selectorsIn(request) > 1) await retrier.untilSettled(context);
    const pod = key === 'none' && this.isAmongSeveral ? await retrier.anyPod(context) : undefined;
    const trip = this.tripFrom(connection.clusters.find(({ pods }) => pod && pods.includes(pod)));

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
        options.clusters,
        options.strict && [counters, lists],
      ]);
      outcome = await trip.wait(connection.waitQueues, queue, waitsUntil - performance.now());
    }
    if (!outcome || outcome instanceof UsherError) throw outcome ?? new UsherError('CANCELLED', 'the client is closed');
    return outcome;
  }

  /** `near` is the cluster of the Pod whose turn it is. */
  private tripFrom(near: RemoteCluster | undefined) {
    const { connection, context, request, options, idempotencyKey, key, isForwarded } = this;
    const named = isForwarded ? undefined : options.clusters;
    return new Trip<RemoteContext, RemoteCluster, Granted>({
      context: { ...context, match: isForwarded ? undefined : { request, options: matchingOptions(options) } },
      namespace: request.namespace ?? '',
      idempotencyKey,
      key,
      replyWhen: options.replyWhen,
      selectors: selectorsIn(request),
      asksForMatches: !isForwarded,
      needsRefusal: true,
      loadingMs: loadingAllowanceMs(options) + (isForwarded ? (options.waitMs ?? 0) : 0),
      itinerary: () =>
        itineraryOver(connection, {
          seed: idempotencyKey,
          named,
          near: key === 'none' ? { cluster: near } : undefined,
        }),
      attempt: this.attempt.bind(this),
      endingFor: (error) => {
        for (const { selector } of isForwarded ? error.shortfalls : [])
          this.soldOut.add(selector.replace(/: [^:]*$/, ''));
        return this.isStuck || context.signal?.aborted || connection.retrier.isClosed ? error : undefined;
      },
    });
  }

  private async attempt(cluster: RemoteCluster, { deadline, isLast, ...terms }: Visit): Promise<Granted> {
    const { connection, context, request, options, idempotencyKey, key, isForwarded, isAmongSeveral } = this;
    if (this.soldOut.has(cluster.name)) throw new UsherError('NO_CAPACITY', NO_CAPACITY_PREFIX);
    const waitsThere = Boolean(options.waitMs) && (!isAmongSeveral || isForwarded);
    const interruption = waitsThere && !isForwarded ? this.untilSeveral() : undefined;
    const allocating: Allocating = {
      ...context,
      request,
      cluster,
      key: key !== 'none' && isAmongSeveral ? idempotencyKey : undefined,
      signal: interruption?.signal ?? context.signal,
      deadline,
      waitsUntil: waitsThere ? this.waitsUntil : undefined,
      // With nowhere else to go, a call waits for a Pod until its deadline.
      patienceMs: () => (connection.clusters.some((each) => each !== cluster) ? cluster.graceMsLeft : Infinity),
      options: {
        ...options,
        idempotencyKey,
        clusters: isForwarded ? options.clusters : undefined,
        isFirst: terms.isFirst && this.mayMark && !this.isInDoubt,
        isRetry: terms.isRetry || (isForwarded && key === 'retry'),
        ...(!isForwarded && {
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
