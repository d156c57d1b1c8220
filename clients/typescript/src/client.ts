import { randomUUID } from 'node:crypto';
import { Balancer, type ClientStatus } from './balancer.js';
import { loadingAllowanceMs } from './call-options.js';
import { ALLOCATE_TYPES, checkOptions, COMMON_TYPES, MATCH_TYPES } from './check-options.js';
import { decodeAllocation, decodeGrant, decodeServerPage } from './decode-replies.js';
import { encodeGrantRequest, encodeReleaseRequest, encodeRequest, encodeServerFilter } from './encode-request.js';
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
  Grant,
  GrantRequest,
  MatchOptions,
  Release,
  ReleaseRequest,
  Server,
  ServerFilter,
  ServerPage,
} from './types.js';
import { METHODS, NO_CAPACITY } from './wire.js';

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
    const { idempotencyKey = randomUUID(), waitMs = 0, signal, traceparent } = options;
    const begun = performance.now();
    if (!(waitMs >= 0 && Number.isFinite(waitMs))) throw invalid('waitMs', 'must be 0 or more');
    if (options.confirmWithinMs !== undefined && options.idempotencyKey === undefined) {
      throw invalid('confirmWithinMs', 'needs an idempotencyKey, which names the grant');
    }
    try {
      const reply = await this.retrier.call({
        method: METHODS.allocate,
        request: encodeRequest(request),
        timeoutMs:
          options.timeoutMs ??
          (this.options.timeoutMs ?? DEFAULT_TIMEOUT_MS) + waitMs + (loadingAllowanceMs(options) || 0),
        signal,
        traceparent,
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
      traceparent: options.traceparent,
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

  /** What the key holds. Rejects with NOT_FOUND if that is nothing. */
  async getGrant(request: GrantRequest, options: CallOptions = {}): Promise<Grant> {
    checkOptions(options, COMMON_TYPES);
    return decodeGrant(
      await this.retrier.call({ ...options, method: METHODS.getGrant, request: encodeGrantRequest(request) }),
    );
  }

  /** Keeps the grant from lapsing. Rejects with NOT_FOUND if it has lapsed already. */
  async confirm(request: GrantRequest, options: CallOptions = {}): Promise<Grant> {
    checkOptions(options, COMMON_TYPES);
    return decodeGrant(
      await this.retrier.call({ ...options, method: METHODS.confirm, request: encodeGrantRequest(request) }),
    );
  }

  /** Undoes the grant, and frees its key. Repeating it changes nothing. */
  async release(request: ReleaseRequest, options: CallOptions = {}): Promise<Release> {
    checkOptions(options, COMMON_TYPES);
    return this.retrier.call({ ...options, method: METHODS.release, request: encodeReleaseRequest(request) });
  }

  /** One page of a namespace's servers, by name. */
  async listServers(filter: ServerFilter, options: CallOptions = {}): Promise<ServerPage> {
    checkOptions(options, COMMON_TYPES);
    return decodeServerPage(
      await this.retrier.call({ ...options, method: METHODS.listServers, request: encodeServerFilter(filter) }),
    );
  }

  /** The servers of every page. */
  async *servers(filter: ServerFilter, options: CallOptions = {}): AsyncGenerator<Server, void> {
    let { pageToken } = filter;
    do {
      const page = await this.listServers({ ...filter, pageToken }, options);
      yield* page.servers;
      pageToken = page.nextPageToken;
    } while (pageToken);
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
