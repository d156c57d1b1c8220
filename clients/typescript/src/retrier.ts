import { Metadata } from '@grpc/grpc-js';
import type { Backend } from './backend.js';
import type { Balancer } from './balancer.js';
import { invalid, UsherError } from './errors.js';
import { RetryBudget } from './retry-budget.js';
import { backoffMs, Sleeper } from './timing.js';
import type { CallOptions, ClientOptions } from './types.js';
import type { Method } from './wire.js';

export const DEFAULT_TIMEOUT_MS = 30_000;
const LONGEST_TIMEOUT_MS = 24 * 3_600_000;
const DEFAULT_ATTEMPTS = 5;
const DEFAULT_RETRY_RATIO = 0.2;
const BACKOFF = { firstMs: 120, longestMs: 2000 };
const RESOLVE_WHILE_WAITING_MS = 500;

interface Plan<Request, Reply> extends CallOptions {
  readonly method: Method<Request, Reply>;
  readonly request: NoInfer<Request>;
  /** `mayHaveRun` says that an earlier attempt's outcome is unknown. */
  readonly metadata?: (mayHaveRun: boolean) => Metadata;
  /** Throws if a reply stands for an error. */
  readonly check?: (reply: Reply) => void;
}

interface Progress {
  readonly deadline: number;
  readonly signal: AbortSignal | undefined;
  readonly tried: Set<Backend>;
  mayHaveRun: boolean;
  /** What an unready Pod answered. The call then waits for one that is serving. */
  refusal?: UsherError;
}

/** How a lost connection shows, depending on when it was lost. */
const isTransient = ({ code, message }: UsherError): boolean =>
  code === 'UNAVAILABLE' || code === 'CANCELLED' || (code === 'INTERNAL' && /RST_STREAM|Write error/.test(message));

/** Sends a call, and again on another Pod if it is lost, within its deadline and the retry budget. */
export class Retrier {
  private readonly budget: RetryBudget;
  private readonly waitsForReady: boolean;
  private readonly untilStatusChanges = new Sleeper();

  constructor(
    private readonly balancer: Balancer,
    private readonly options: ClientOptions,
  ) {
    this.budget = new RetryBudget(options.retryRatio ?? DEFAULT_RETRY_RATIO);
    this.waitsForReady = options.waitForReady ?? true;
    balancer.listeners.add(this.untilStatusChanges.wake);
  }

  async call<Request, Reply>({
    method,
    request,
    metadata,
    check,
    signal,
    traceparent,
    ...plan
  }: Plan<Request, Reply>): Promise<Reply> {
    const timeoutMs = plan.timeoutMs ?? this.options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    if (!(timeoutMs > 0)) throw invalid('timeoutMs', 'must be above 0');
    const deadline = Date.now() + Math.min(timeoutMs, LONGEST_TIMEOUT_MS);
    const progress: Progress = { deadline, signal, tried: new Set(), mayHaveRun: false };
    this.budget.earn();

    for (let attempt = 1; ; attempt++) {
      let backend: Backend | undefined;
      try {
        backend = await this.choose(progress);
        const sending = { metadata: metadata?.(progress.mayHaveRun) ?? new Metadata(), deadline, signal };
        // Tracing must never fail a call.
        if (traceparent && /^[\w-]+$/.test(traceparent)) sending.metadata.set('traceparent', traceparent);
        progress.tried.add(backend);
        const reply = await backend.channel.unary(method, request, sending);
        check?.(reply);
        return reply;
      } catch (error) {
        if (!(error instanceof UsherError)) throw error;
        progress.mayHaveRun ||= error.outcomeUnknown;
        // Agones ignores the key, so a call that may have run there must not be repeated.
        const isSafe = !error.outcomeUnknown || backend?.isUsher === true;
        const isAllowed = attempt < (this.options.maxAttempts ?? DEFAULT_ATTEMPTS) && !signal?.aborted;
        // A call that waits for a Pod to serve adds no load meanwhile, so it needs none of the budget.
        const willWait = this.waitsForReady && this.balancer.status.state !== 'up';
        // During an upgrade, the next Pod may know the call.
        const isOutdated = error.code === 'UNIMPLEMENTED' && this.balancer.hasServingBesides(progress.tried);
        const mayRetry = (isTransient(error) || isOutdated) && isSafe && isAllowed && !this.balancer.isClosed;
        if (willWait && backend?.state === 'unready') progress.refusal = error;
        if (!mayRetry || !(willWait || this.budget.spend())) {
          // Also after "no capacity": this replica may not have seen the earlier attempt's grant yet.
          error.outcomeUnknown = progress.mayHaveRun;
          throw error;
        }
      }
      if (!this.balancer.hasServingBesides(progress.tried)) {
        await new Sleeper().sleep(Math.min(backoffMs(attempt - 1, BACKOFF), (deadline - Date.now()) / 2), signal);
      }
    }
  }

  private async choose({ deadline, signal, tried, mayHaveRun, refusal }: Progress): Promise<Backend> {
    const isEligible = ({ isUsher, state }: Backend) => (isUsher || !mayHaveRun) && (!refusal || state === 'serving');
    for (;;) {
      if (signal?.aborted) throw new UsherError('CANCELLED', 'the call was aborted');
      if (this.balancer.isClosed) throw new UsherError('CANCELLED', 'the client is closed');
      const backend = this.balancer.pick(tried, isEligible);
      if (backend) return backend;
      const { state, cause } = this.balancer.status;
      const msLeft = deadline - Date.now();
      if (state !== 'connecting' && (msLeft <= 0 || !this.waitsForReady)) {
        throw new UsherError('UNAVAILABLE', refusal?.message ?? (cause || 'no Usher replica is serving'));
      }
      if (msLeft <= 0) throw new UsherError('DEADLINE_EXCEEDED', 'the deadline passed while connecting');
      this.balancer.refreshSoon();
      await this.untilStatusChanges.sleep(Math.min(msLeft, RESOLVE_WHILE_WAITING_MS), signal);
    }
  }
}
