import { randomUUID } from 'node:crypto';
import { Balancer, type ClientStatus } from './balancer.js';
import { ALLOCATE_TYPES, checkOptions, COMMON_TYPES, MATCH_TYPES } from './check-options.js';
import { encodeRequest } from './encode-request.js';
import { invalid, UsherError } from './errors.js';
import { headersFor } from './headers.js';
import { DEFAULT_TIMEOUT_MS, Retrier } from './retrier.js';
import type {
  AllocateOptions,
  Allocation,
  AllocationRequest,
  CallOptions,
  Capacity,
  ClientOptions,
  DryRun,
  MatchOptions,
} from './types.js';
import { decodeAllocation, METHODS, NO_CAPACITY } from './wire.js';

/** Keep one for the life of the process, and close it at the end. Every failure is an UsherError. */
export class UsherClient {
  private readonly balancer: Balancer;
  private readonly retrier: Retrier;

  constructor(private readonly options: ClientOptions) {
    this.balancer = new Balancer(options);
    this.retrier = new Retrier(this.balancer, options);
  }

  get status(): ClientStatus {
    return this.balancer.status;
  }

  /** Calls `listener` whenever `status` may have changed. Returns a function that stops that. */
  onStatus(listener: () => void): () => void {
    this.balancer.listeners.add(listener);
    return () => this.balancer.listeners.delete(listener);
  }

  async allocate(request: AllocationRequest, options: AllocateOptions = {}): Promise<Allocation> {
    checkOptions(options, ALLOCATE_TYPES);
    const { idempotencyKey = randomUUID(), waitMs = 0, signal } = options;
    const begun = performance.now();
    if (!(waitMs >= 0 && Number.isFinite(waitMs))) throw invalid('waitMs', 'must be 0 or more');
    try {
      const reply = await this.retrier.call({
        method: METHODS.allocate,
        request: encodeRequest(request),
        timeoutMs: options.timeoutMs ?? (this.options.timeoutMs ?? DEFAULT_TIMEOUT_MS) + waitMs,
        signal,
        metadata: (mayHaveRun) =>
          headersFor({
            ...options,
            idempotencyKey,
            isRetry: mayHaveRun || options.isRetry,
            waitMs: Math.max(0, waitMs - (performance.now() - begun)),
          }),
        check({ gameServerName }) {
          // What a server sends when its status code for "no capacity" is set to 200.
          if (gameServerName === '') throw new UsherError('NO_CAPACITY', NO_CAPACITY);
        },
      });
      return decodeAllocation(reply);
    } catch (error) {
      if (error instanceof UsherError) error.idempotencyKey = idempotencyKey;
      throw error;
    }
  }

  /** What `allocate` would do now, without doing it. */
  async dryRun(request: AllocationRequest, options: MatchOptions = {}): Promise<DryRun> {
    checkOptions(options, MATCH_TYPES);
    const { allocation, ...explanation } = await this.retrier.call({
      timeoutMs: options.timeoutMs,
      signal: options.signal,
      method: METHODS.dryRun,
      request: encodeRequest(request),
      metadata: () => headersFor(options),
    });
    return { allocation: allocation ? decodeAllocation(allocation) : undefined, ...explanation };
  }

  /** Servers by fleet and state: in one namespace, or in all that this client may use. */
  async capacity(namespace = '', options: CallOptions = {}): Promise<Capacity> {
    checkOptions({ namespace, ...options }, { namespace: 'string', ...COMMON_TYPES });
    return this.retrier.call({ ...options, method: METHODS.capacity, request: { namespace } });
  }

  /** Whether the key holds a grant in the allocator's own cluster. */
  async hasGrant(request: { namespace: string; idempotencyKey: string }, options: CallOptions = {}): Promise<boolean> {
    return (await this.retrier.call({ ...options, method: METHODS.findGrant, request })).found;
  }

  /** Withdraws a call that was made with this `callId` and whose answer was never used. */
  async giveBack(request: { namespace: string; idempotencyKey: string; callId: string }, options: CallOptions = {}) {
    return (await this.retrier.call({ ...options, method: METHODS.giveBack, request })).outcome;
  }

  /** Calls under way are still answered. */
  close(): void {
    this.balancer.close();
  }
}
