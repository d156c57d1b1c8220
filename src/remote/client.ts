import { randomUUID } from 'node:crypto';
import { loadingAllowanceMs } from '../protocol/call-options.js';
import { UsherError } from '../protocol/errors.js';
import { atMost } from '../protocol/timing.js';
import type {
  AllocateOptions,
  Allocation,
  AllocationRequest,
  CallOptions,
  Capacity,
  ClientOptions,
  ClosedServer,
  CloseRequest,
  ClusterStatus,
  DryRun,
  Grant,
  GrantRequest,
  LookUpRequest,
  MatchOptions,
  Release,
  ReleaseRequest,
  Server,
  ServerFilter,
  ServerPage,
  SilentAddress,
} from '../protocol/types.js';
import { CLOSE_PATIENCE_MS } from '../routing/withdrawals.js';
import { ClusterAllocator } from './clusters/cluster-allocator.js';
import { ClusterCalls } from './clusters/cluster-calls.js';
import { ClusterVisits } from './clusters/cluster-visits.js';
import { RecentGrants } from './clusters/recent-grants.js';
import { checkAllocateOptions, checkOptions, COMMON_TYPES, MATCH_TYPES } from './codec/check-options.js';
import { allFailed } from './codec/cluster-failures.js';
import { clusterOf, decodeCapacity, decodeDryRun, decodeGrant, decodeGranted } from './codec/decode-replies.js';
import {
  encodeCloseRequest,
  encodeGiveBackRequest,
  encodeGrantRequest,
  encodeLookUpRequest,
  encodeReleaseRequest,
  encodeRequest,
  encodeServerFilter,
} from './codec/encode-request.js';
import { headersFor } from './codec/headers.js';
import { usherService } from './codec/wire.js';
import { Balancer, type ClientStatus } from './pods/balancer.js';
import { Retrier, type CallContext } from './pods/retrier.js';

/** Keep one for the life of the process, and close it at the end. Every failure is an UsherError. */
export class UsherClient {
  // Left out of the declarations, so that the type is the same in every copy of this package.
  /** @internal */
  private readonly balancer: Balancer;
  /** @internal */
  private readonly retrier: Retrier;
  /** @internal */
  private readonly visits: ClusterVisits;
  /** @internal */
  private readonly calls: ClusterCalls;
  /** @internal */
  private readonly allocator: ClusterAllocator;
  /** @internal */
  private closing: Promise<void> | undefined;

  constructor(options: ClientOptions) {
    this.balancer = new Balancer(options);
    this.retrier = new Retrier(this.balancer, options);
    this.visits = new ClusterVisits(this.balancer, this.retrier);
    const parts = [this.balancer, this.retrier, this.visits, new RecentGrants()] as const;
    this.calls = new ClusterCalls(...parts);
    this.allocator = new ClusterAllocator(...parts);
  }

  get status(): ClientStatus {
    return this.balancer.status;
  }

  /** The clusters that Pods have named so far, and those that have lately left DNS. */
  get clusters(): ClusterStatus[] {
    return this.balancer.clusters.known.map((cluster) => ({
      name: cluster.label,
      pods: cluster.pods.length,
      servingPods: cluster.pods.filter(({ state }) => state === 'serving').length,
      pendingWithdrawals: this.visits.unfinishedWithdrawalsIn(cluster),
    }));
  }

  /** The addresses that have never answered. Each may be a cluster that `capacity` and `listServers` leave out. */
  get silentAddresses(): SilentAddress[] {
    return this.balancer.silentAddresses;
  }

  /** Calls `listener` whenever `status` may have changed. Returns a function that stops that. */
  onStatus(listener: () => void): () => void {
    this.balancer.listeners.add(listener);
    return () => this.balancer.listeners.delete(listener);
  }

  async allocate(request: AllocationRequest, options: AllocateOptions = {}): Promise<Allocation> {
    checkAllocateOptions(options);
    const { idempotencyKey = randomUUID(), waitMs = 0 } = options;
    try {
      const context = this.retrier.begin(options, waitMs + (loadingAllowanceMs(options) || 0));
      const answer = await this.allocator.allocate(encodeRequest(request), options, idempotencyKey, context);
      return decodeGranted(answer);
    } catch (error) {
      if (error instanceof UsherError) error.idempotencyKey = idempotencyKey;
      throw error;
    }
  }

  /** What `allocate` would do now, without doing it. */
  async dryRun(request: AllocationRequest, options: MatchOptions = {}): Promise<DryRun> {
    const context = this.begin(options, MATCH_TYPES);
    const question = {
      method: usherService().DryRun,
      request: encodeRequest(request),
      metadata: () => headersFor(options),
    };
    return decodeDryRun(await this.calls.everywhere(question, context));
  }

  /** Servers by fleet and state: in one namespace, or in all that this client may use. */
  async capacity(namespace = '', options: CallOptions = {}): Promise<Capacity> {
    checkOptions({ namespace }, { namespace: 'string' });
    return decodeCapacity(
      await this.calls.everywhere({ method: usherService().GetCapacity, request: { namespace } }, this.begin(options)),
    );
  }

  /** What the key holds. Rejects with NOT_FOUND if that is nothing. */
  async getGrant(request: LookUpRequest, options: CallOptions = {}): Promise<Grant> {
    const question = { method: usherService().GetGrant, request: encodeLookUpRequest(request) };
    return decodeGrant(await this.calls.whereGranted(request, question, this.begin(options)));
  }

  /** Keeps the grant from lapsing. Rejects with NOT_FOUND if it has lapsed already. */
  async confirm(request: GrantRequest, options: CallOptions = {}): Promise<Grant> {
    const question = { method: usherService().Confirm, request: encodeGrantRequest(request) };
    return decodeGrant(await this.calls.whereGranted(request, question, this.begin(options)));
  }

  /** Undoes the grant, and frees its key. Repeating it changes nothing. */
  async release(request: ReleaseRequest, options: CallOptions = {}): Promise<Release> {
    const question = { method: usherService().Release, request: encodeReleaseRequest(request) };
    const isFound = ({ outcome }: Release) => outcome !== 'NOT_FOUND';
    const answer = await this.calls.whereGranted(request, question, this.begin(options), { isForAll: true, isFound });
    if (!answer) return { outcome: 'NOT_FOUND', kept: [], gameServerName: '' };
    const { endsAt, ...release } = answer.reply;
    return { ...release, ...(endsAt && { endsAt }) };
  }

  /** Stops servers from matching any selector, in every cluster that has them. Their matches go on. */
  async closeServers(request: CloseRequest, options: CallOptions = {}): Promise<ClosedServer[]> {
    const question = { method: usherService().Close, request: encodeCloseRequest(request) };
    const answers = await this.calls.anywhere(
      question,
      this.begin(options),
      (reply) => reply.gameServerNames.length > 0,
    );
    return answers.flatMap((answer) =>
      answer.reply.gameServerNames.map((gameServerName) => ({ gameServerName, ...clusterOf(answer) })),
    );
  }

  /** One page of a namespace's servers, by cluster and then by name. */
  async listServers(filter: ServerFilter, options: CallOptions = {}): Promise<ServerPage> {
    return this.calls.page(encodeServerFilter(filter), this.begin(options));
  }

  /** The servers of every page. After the last, it throws UNAVAILABLE if a cluster had to be left out. */
  async *servers(filter: ServerFilter, options: CallOptions = {}): AsyncGenerator<Server, void> {
    const failures = new Map<string, UsherError>();
    let { pageToken } = filter;
    do {
      const page = await this.listServers({ ...filter, pageToken }, options);
      for (const { cluster, cause } of page.unanswered ?? [])
        failures.set(cluster, new UsherError('UNAVAILABLE', cause));
      yield* page.servers;
      pageToken = page.nextPageToken;
    } while (pageToken);
    if (failures.size > 0) throw allFailed(failures, 'the list is incomplete');
  }

  /** Whether the key holds a grant, at once. One that was made a moment ago may be missed, unless it `waits`. */
  async hasGrant(
    request: { namespace: string; idempotencyKey: string; waits?: boolean },
    options: CallOptions = {},
  ): Promise<boolean> {
    const answers = await this.calls.anywhere(
      { method: usherService().FindGrant, request },
      this.retrier.begin(options),
      ({ found }) => found,
    );
    return answers.some(({ reply }) => reply.found);
  }

  /** Withdraws a call that was made with this `callId` or `originId`, and whose answer was never used. */
  async giveBack(
    request: Omit<GrantRequest, 'gameServerName'> & { callId: string },
    options: CallOptions = {},
  ): Promise<'GIVEN_BACK' | 'REFUSED' | 'NOT_FOUND'> {
    const question = { method: usherService().GiveBack, request: encodeGiveBackRequest(request) };
    const answers = await this.calls.anywhere(
      question,
      this.retrier.begin(options),
      ({ outcome }) => outcome === 'GIVEN_BACK',
    );
    return answers.map(({ reply }) => reply.outcome).find((outcome) => outcome !== 'NOT_FOUND') ?? 'NOT_FOUND';
  }

  /**
   * Calls under way are still answered, and those whose outcome is unknown are withdrawn. Resolves when that is done, or
   * after 5 s. Await it before the process exits.
   */
  async close(): Promise<void> {
    this.retrier.close();
    if (this.allocator.isIdle) this.balancer.close();
    this.closing ??= this.allocator.finish().then(this.balancer.close.bind(this.balancer));
    await atMost(CLOSE_PATIENCE_MS, this.closing);
  }

  /** @internal */
  private begin(options: CallOptions, types: Record<string, string> = COMMON_TYPES): CallContext {
    checkOptions(options, types);
    return this.retrier.begin(options);
  }
}
