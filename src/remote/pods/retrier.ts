import { Metadata } from '@grpc/grpc-js';
import { LOCAL_HEADER } from '../../protocol/call-options.js';
import { notRun, UsherError } from '../../protocol/errors.js';
import { backoffMs, epochMsOf, Sleeper } from '../../protocol/timing.js';
import type { AllocateOptions, ClientOptions } from '../../protocol/types.js';
import type { AllocationRequest } from '../../protocol/generated/allocation/AllocationRequest.js';
import type { CallContext } from '../../routing/cluster.js';
import type { PodAnswer } from '../codec/answers.js';
import type { Method } from '../codec/wire.js';
import type { Pod } from './pod.js';
import type { Aim, Balancer } from './balancer.js';
import { RetryBudget } from './retry-budget.js';

export const LONGEST_TIMEOUT_MS = 24 * 3_600_000;
const DEFAULT_ATTEMPTS = 5;
const DEFAULT_RETRY_RATIO = 0.2;
const BACKOFF = { firstMs: 120, longestMs: 2000 };
const RESOLVE_WHILE_WAITING_MS = 500;

/** What all the attempts of one call share. */
export interface RemoteContext extends CallContext {
  readonly traceparent?: string | undefined;
  /** Sent with every attempt. */
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** The Allocate call that a survey or a dry run is about. */
  readonly match?: { readonly request: AllocationRequest; readonly options: AllocateOptions } | undefined;
}

export interface Plan<Request, Reply> extends RemoteContext, Aim {
  readonly method: Method<Request, Reply>;
  readonly request: NoInfer<Request>;
  /** How much longer to wait for a usable Pod. Until the deadline if absent. */
  readonly patienceMs?: () => number;
  /** Asked for each attempt. */
  readonly metadata?: () => Metadata;
  /** Throws if a reply stands for an error. */
  readonly check?: (reply: Reply) => void;
  /** Told of each Pod on which the outcome is unknown. */
  readonly lostOn?: (pod: Pod) => void;
  /** Asked after an attempt whose outcome is unknown. True if absent. */
  readonly mayRepeatLost?: () => boolean;
  /** Another cluster can take the call. */
  readonly hasFallback?: boolean;
  /** It may still be sent while the client is closing. */
  readonly outlastsClose?: boolean;
}

interface Progress extends RemoteContext, Aim, Pick<Plan<unknown, unknown>, 'patienceMs' | 'outlastsClose'> {
  readonly tried: Set<Pod>;
  mayHaveRun: boolean;
  metOverload?: boolean;
  /** What an unready Pod answered. The call then waits for one that is serving. */
  refusal?: UsherError;
}

/** How a lost connection shows, depending on when it was lost. */
const isTransient = ({ code }: UsherError): boolean => code === 'UNAVAILABLE' || code === 'CANCELLED';

/** A busy Pod misses health checks as a frozen one does, so each attempt waits longer for it: 0, 2, 6, 14 s. */
const graceMsOf = (attempt: number): number => Math.min(LONGEST_TIMEOUT_MS, 1000 * (2 ** attempt - 2));

/** Sends a call, and again on another Pod if it is lost, within its deadline and the retry budget. */
export class Retrier {
  isClosed = false;
  private readonly budget: RetryBudget;
  /**
   * A cluster's Pods share one API server, so a call that one refuses for overload seldom fares better on another. It
   * does if that Pod alone is slow, and then each such retry earns the next.
   */
  private readonly overloadBudget = new RetryBudget(0.01, 3, 10);
  private readonly waitsForReady: boolean;
  private readonly maxAttempts: number;
  private readonly untilStatusChanges = new Sleeper();

  constructor(
    private readonly balancer: Balancer,
    private readonly options: ClientOptions,
  ) {
    this.budget = new RetryBudget(options.retryRatio ?? DEFAULT_RETRY_RATIO, 100, 2000);
    this.waitsForReady = options.waitForReady ?? true;
    this.maxAttempts = options.maxAttempts ?? DEFAULT_ATTEMPTS;
    balancer.listeners.add(this.untilStatusChanges.wake);
  }

  get mayRetry(): boolean {
    return this.maxAttempts > 1;
  }

  /** Attempts that were sent go on, and no new ones start. */
  close(): void {
    this.isClosed = true;
    this.untilStatusChanges.wake();
  }

  /** The Pod whose turn it is, in any cluster. */
  anyPod({ deadline, signal }: RemoteContext): Promise<Pod> {
    return this.choose({ deadline, signal, tried: new Set(), mayHaveRun: false });
  }

  /** Resolves once a Pod can be used, and the clusters are known. */
  async discover(context: RemoteContext): Promise<void> {
    if (this.balancer.status.state !== 'up') await this.anyPod(context);
    await this.untilSettled(context);
  }

  /** Gives new Pods a moment to say which cluster they are in. With `needsAll`, it rejects if that is too little. */
  async untilSettled({ deadline, signal }: RemoteContext, needsAll = false): Promise<void> {
    const { balancer } = this;
    const share = (part: number) => performance.now() + (deadline - performance.now()) * part;
    const latest = Math.max(share(1 / 4), needsAll ? Math.min(balancer.startUpEndsAt, share(9 / 10)) : 0);
    for (let ms; (ms = Math.min(balancer.discoveryMsLeft, latest - performance.now())) > 0 && !signal?.aborted;) {
      await this.untilStatusChanges.sleep(ms, signal);
    }
    if (!needsAll || signal?.aborted || balancer.discoveryMsLeft === 0 || latest >= balancer.startUpEndsAt) return;
    const silent = balancer.silentAddresses.map(({ address, cause }) => `${address}: ${cause}`).join('; ');
    throw notRun(`the key may have a grant in a cluster that has yet to answer: ${silent}`);
  }

  async call<Request, Reply>(plan: Plan<Request, Reply>): Promise<PodAnswer<Reply>> {
    const { method, request, metadata, check, signal, traceparent, deadline, cluster } = plan;
    const progress: Progress = { ...plan, tried: new Set(), mayHaveRun: false };
    this.budget.earn();
    this.overloadBudget.earn();

    for (let attempt = 1; ; attempt++) {
      let pod: Pod | undefined;
      try {
        pod = await this.choose(progress);
        const sending = { metadata: metadata?.() ?? new Metadata(), deadline: epochMsOf(deadline), signal };
        // Tracing must never fail a call.
        if (traceparent && /^[\w-]+$/.test(traceparent)) sending.metadata.set('traceparent', traceparent);
        for (const [name, value] of Object.entries(plan.headers ?? {})) sending.metadata.set(name, value);
        if (this.balancer.token) sending.metadata.set('authorization', this.balancer.token.authorization);
        if (pod.home?.set && (cluster ?? this.options.local)) sending.metadata.set(LOCAL_HEADER, 'true');
        progress.tried.add(pod);
        // Without keys a call cannot be repeated elsewhere, so it may as well go on waiting.
        const graceMs = pod.isUsher ? graceMsOf(attempt) : undefined;
        const answer = await pod.channel.unary(method, request, { ...sending, graceMs });
        check?.(answer.reply);
        if (progress.metOverload) this.overloadBudget.earn(1);
        return answer;
      } catch (error) {
        if (!(error instanceof UsherError)) throw error;
        if (error.outcomeUnknown && pod) plan.lostOn?.(pod);
        progress.mayHaveRun ||= error.outcomeUnknown;
        // Agones ignores the key, so a call that may have run there must not be repeated.
        const isSafe = !error.outcomeUnknown || (pod?.isUsher === true && plan.mayRepeatLost?.() !== false);
        const isAllowed = pod !== undefined && attempt < this.maxAttempts && !signal?.aborted;
        // A call that waits for a Pod to serve adds no load meanwhile, so it needs none of the budget.
        const willWait = this.waitsForReady && !this.balancer.hasServingBesides(new Set(), cluster);
        const mayRetry = isTransient(error) && isSafe && isAllowed && !this.isClosed;
        if (willWait && pod?.state === 'unready') progress.refusal = error;
        const isOverload = error.retryAfterMs !== undefined;
        const isAffordable = () =>
          isOverload ? this.triesAnotherPod(plan, progress) : willWait || this.budget.spend();
        const isOutOfReach =
          error.reason === 'OUT_OF_REACH' &&
          (plan.patienceMs?.() ?? Infinity) < Infinity &&
          !this.balancer.hasServingBesides(progress.tried, cluster);
        if (!mayRetry || isOutOfReach || !isAffordable()) {
          // Also after "no capacity": this replica may not have seen the earlier attempt's grant yet.
          error.outcomeUnknown = progress.mayHaveRun;
          throw error;
        }
        // With another cluster at hand, a call that was turned away has no reason to stay.
        const isLastPod = pod?.state === 'serving' && !this.balancer.hasServingBesides(progress.tried, cluster);
        const isHopeless = error.reason === 'WRITES_HANG' || (isLastPod && !progress.mayHaveRun);
        if (plan.hasFallback && error.wasNotRun && isHopeless) {
          error.outcomeUnknown = progress.mayHaveRun;
          throw error;
        }
      }
      if (!this.balancer.hasServingBesides(progress.tried, cluster)) {
        await new Sleeper().sleep(
          Math.min(backoffMs(attempt - 1, BACKOFF), (deadline - performance.now()) / 2),
          signal,
        );
      }
    }
  }

  /** After a refusal for overload. */
  private triesAnotherPod(
    { hasFallback, cluster }: Pick<Plan<unknown, unknown>, 'hasFallback' | 'cluster'>,
    progress: Progress,
  ): boolean {
    if (hasFallback || progress.metOverload || !this.balancer.hasServingBesides(progress.tried, cluster)) return false;
    return (progress.metOverload = this.overloadBudget.spend());
  }

  private async choose(progress: Progress): Promise<Pod> {
    const { deadline, signal, tried, mayHaveRun, refusal, cluster, patienceMs, outlastsClose } = progress;
    const isEligible = ({ isUsher, state }: Pod) => (isUsher || !mayHaveRun) && (!refusal || state === 'serving');
    for (;;) {
      if (signal?.aborted) throw new UsherError('CANCELLED', 'the call was aborted');
      if (outlastsClose ? this.balancer.isClosed : this.isClosed)
        throw new UsherError('CANCELLED', 'the client is closed');
      const pod = this.balancer.pick(tried, isEligible, progress);
      if (pod) return pod;
      const { state, cause } = this.balancer.status;
      const msLeft = Math.min(deadline - performance.now(), patienceMs?.() ?? Infinity);
      const isHopeless = !this.waitsForReady || (!cluster && this.balancer.isMistaken);
      if (state !== 'connecting' ? msLeft <= 0 || isHopeless : msLeft <= 0 && cluster) {
        const isAboutOne = cluster && !cluster.isServing && (state === 'up' || this.balancer.clusters.known.length > 1);
        const why = isAboutOne ? cluster.cause : cause;
        const hadNoPod = !refusal && !isAboutOne && state === 'down';
        throw new UsherError('UNAVAILABLE', refusal?.message ?? (why || 'no Usher replica is serving'), { hadNoPod });
      }
      if (msLeft <= 0) throw new UsherError('DEADLINE_EXCEEDED', 'the deadline passed while connecting');
      this.balancer.refreshSoon();
      await this.untilStatusChanges.sleep(Math.min(msLeft, RESOLVE_WHILE_WAITING_MS), signal);
    }
  }
}
