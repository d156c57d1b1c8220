import { randomUUID } from 'node:crypto';
import { loadingAllowanceMs, matchingOptions } from '../protocol/call-options.js';
import { invalid, unavailable, UsherError } from '../protocol/errors.js';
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
import { allFailed, type Failure } from '../routing/failures.js';
import { itineraryOver } from '../routing/itinerary.js';
import { dryRun, Poll, type QuestionName } from '../routing/questions.js';
import { friendsSeedOf, stepsOf } from '../routing/steps.js';
import { AllocateCall } from './allocate-call.js';
import { checkAllocateOptions, checkDryRunOptions, checkOptions, COMMON_TYPES } from './codec/check-options.js';
import {
  clusterOf,
  decodeCapacity,
  decodeDryRun,
  decodeGrant,
  decodeGranted,
  decodeServerPage,
} from './codec/decode-replies.js';
import { encodeQuestion, encodeRequest } from './codec/encode-request.js';
import { outlinesOf, placingOf } from './codec/outline.js';
import { Connection } from './connection.js';
import type { ClientStatus } from './pods/balancer.js';
import { LONGEST_TIMEOUT_MS, type RemoteContext } from './pods/retrier.js';

const DEFAULT_TIMEOUT_MS = 30_000;

/** Keep one for the life of the process, and close it at the end. Every failure is an UsherError. */
export class UsherClient {
  // Left out of the declarations, so that the type is the same in every copy of this package.
  /** @internal */
  private readonly connection: Connection;
  /** @internal */
  private readonly timeoutMs: number;

  constructor(options: ClientOptions) {
    this.connection = new Connection(options);
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  }

  get status(): ClientStatus {
    return this.connection.balancer.status;
  }

  /** The clusters that Pods have named so far, and those that have lately left DNS. */
  get clusters(): ClusterStatus[] {
    return this.connection.clusters.map((cluster) => ({
      name: cluster.label,
      pods: cluster.pods.length,
      servingPods: cluster.pods.filter(({ state }) => state === 'serving').length,
      pendingWithdrawals: this.connection.sender.unfinishedWithdrawals(cluster),
    }));
  }

  /** The addresses that have never answered. Each may be a cluster that `capacity` and `listServers` leave out. */
  get silentAddresses(): SilentAddress[] {
    return this.connection.balancer.silentAddresses;
  }

  /** Calls `listener` whenever `status` may have changed. Returns a function that stops that. */
  onStatus(listener: () => void): () => void {
    this.connection.balancer.listeners.add(listener);
    return () => this.connection.balancer.listeners.delete(listener);
  }

  async allocate(request: AllocationRequest, options: AllocateOptions = {}): Promise<Allocation> {
    checkAllocateOptions(options);
    const { idempotencyKey = randomUUID(), waitMs = 0 } = options;
    try {
      const context = this.begin(options, waitMs + (loadingAllowanceMs(options) || 0));
      const call = new AllocateCall(this.connection, encodeRequest(request), options, idempotencyKey, context);
      return decodeGranted(await call.run());
    } catch (error) {
      if (error instanceof UsherError) error.idempotencyKey = idempotencyKey;
      throw error;
    }
  }

  /** What `allocate` would do now, without doing it. */
  async dryRun(request: AllocationRequest, options: MatchOptions = {}): Promise<DryRun> {
    checkDryRunOptions(options);
    const { connection } = this;
    const context = { ...this.begin(options), match: { request: encodeRequest(request), options } };
    await connection.retrier.discover(context);
    if (connection.balancer.leavesToSet || connection.clusters.length < 2)
      return decodeDryRun(await connection.sender.ask(undefined, 'DryRun', {}, context));
    const selectors = outlinesOf(context.match.request);
    const seed = friendsSeedOf(request.namespace, selectors);
    const preference = { ...placingOf(options), seed, draw: '', named: options.clusters, near: undefined };
    const itinerary = itineraryOver({ clusters: connection.clusters, missing: [] }, preference);
    const match = { ...context.match, options: matchingOptions(options) };
    return decodeDryRun(await dryRun(itinerary, stepsOf(selectors), { ...context, match }));
  }

  /** Servers by fleet and state: in one namespace, or in all that this client may use. */
  async capacity(namespace = '', options: CallOptions = {}): Promise<Capacity> {
    return decodeCapacity(await this.ask('GetCapacity', { namespace }, options));
  }

  /** What the key holds. Rejects with NOT_FOUND if that is nothing. */
  async getGrant(request: LookUpRequest, options: CallOptions = {}): Promise<Grant> {
    return decodeGrant(await this.ask('GetGrant', request, options));
  }

  /** Keeps the grant from lapsing. Rejects with NOT_FOUND if it has lapsed already. */
  async confirm(request: GrantRequest, options: CallOptions = {}): Promise<Grant> {
    return decodeGrant(await this.ask('Confirm', request, options));
  }

  /** Undoes the grant, and frees its key. Repeating it changes nothing. */
  async release(request: ReleaseRequest, options: CallOptions = {}): Promise<Release> {
    const { endsAt, ...release } = (await this.ask('Release', request, options)).reply;
    return { ...release, kept: [...release.kept], ...(endsAt && { endsAt }) };
  }

  /** Stops servers from matching any selector, in every cluster that has them. Their matches go on. */
  async closeServers(request: CloseRequest, options: CallOptions = {}): Promise<ClosedServer[]> {
    checkOptions(options, COMMON_TYPES);
    const [closing, context] = [encodeQuestion('Close', request), this.begin(options)];
    await this.connection.retrier.discover(context);
    const poll = new Poll(this.connection.ushers({ withMissing: false }), context);
    const answers = await (this.connection.clusters.length > 1
      ? poll.find('Close', closing, ({ gameServerNames }) => gameServerNames.length > 0)
      : Promise.all([this.connection.sender.ask(undefined, 'Close', closing, context)]));
    return answers.flatMap((answer) =>
      answer.reply.gameServerNames.map((gameServerName) => ({ gameServerName, ...clusterOf(answer) })),
    );
  }

  /** One page of a namespace's servers, by cluster and then by name. */
  async listServers(filter: ServerFilter, options: CallOptions = {}): Promise<ServerPage> {
    return decodeServerPage(await this.ask('ListServers', filter, options));
  }

  /** The servers of every page. After the last, it throws UNAVAILABLE if a cluster had to be left out. */
  async *servers(filter: ServerFilter, options: CallOptions = {}): AsyncGenerator<Server, void> {
    const failures = new Map<string, Failure>();
    let { pageToken } = filter;
    do {
      const page = await this.listServers({ ...filter, pageToken }, options);
      for (const { cluster, cause } of page.unanswered ?? [])
        failures.set(cluster, [{ label: cluster }, unavailable(cause)]);
      yield* page.servers;
      pageToken = page.nextPageToken;
    } while (pageToken);
    if (failures.size > 0) throw allFailed([...failures.values()], 'the list is incomplete');
  }

  /** Whether the key holds a grant, at once. One that was made a moment ago may be missed, unless it `waits`. */
  async hasGrant(
    request: { namespace: string; idempotencyKey: string; waits?: boolean },
    options: CallOptions = {},
  ): Promise<boolean> {
    return (await this.ask('FindGrant', request, options)).reply.found;
  }

  /** Withdraws a call that was made with this `callId` or `originId`, and whose answer was never used. */
  async giveBack(
    request: Omit<GrantRequest, 'gameServerName'> & { callId: string },
    options: CallOptions = {},
  ): Promise<'GIVEN_BACK' | 'REFUSED' | 'NOT_FOUND'> {
    return (await this.ask('GiveBack', request, options)).reply.outcome;
  }

  /**
   * Calls under way are still answered, and those whose outcome is unknown are withdrawn. Resolves when that is done, or
   * after 5 s. Await it before the process exits.
   */
  close(): Promise<void> {
    return this.connection.close();
  }

  /** @internal */
  private ask<Name extends QuestionName>(name: Name, request: object, options: CallOptions) {
    checkOptions(options, COMMON_TYPES);
    return this.connection.ask(name, encodeQuestion(name, request), this.begin(options));
  }

  /** @internal Starts a call's clock. `waitingMs` is added to the client's own timeout, but not to the call's. */
  private begin({ timeoutMs: given, signal, traceparent }: CallOptions, waitingMs = 0): RemoteContext {
    const timeoutMs = given ?? this.timeoutMs + waitingMs;
    if (!(timeoutMs > 0)) throw invalid('timeoutMs', 'must be above 0');
    return { deadline: performance.now() + Math.min(timeoutMs, LONGEST_TIMEOUT_MS), signal, traceparent };
  }
}
