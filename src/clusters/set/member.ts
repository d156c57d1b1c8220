import { randomUUID } from 'node:crypto';
import type {
  Allocation,
  Call,
  CallContext,
  Grant,
  GrantCall,
  Release,
  Survey,
  WithdrawalOutcome,
} from '../../allocator/allocator.js';
import { expiryOf } from '../../allocator/timed-call.js';
import { UsherError, type ErrorCode } from '../../protocol/errors.js';
import type { Shortfall } from '../../protocol/types.js';
import type { Hop } from '../hop.js';
import type { Readable } from '../reader.js';
import { forwardedOptions, forwardedRequest, grantFactsFrom, grantFrom, serverFrom, timeFrom } from '../translate.js';
import { pageTokenAfter } from '../../input/read-server-filter.js';
import { FLEET_LABEL } from '../../model/game-server.js';
import { formatRequirements } from '../../model/labels.js';
import type { AllocationRequest, ServerFilter } from '../../model/request.js';
import type { ShareDemandRequest } from '../../protocol/generated/usher/v1/ShareDemandRequest.js';
import type { ShareDemandResponse__Output } from '../../protocol/generated/usher/v1/ShareDemandResponse.js';
import { headersFor } from '../../remote/codec/headers.js';
import {
  decodeCapacity,
  decodeDryRun,
  decodeGrant,
  decodeGranted,
  decodeServerPage,
  encodeRequest,
  usherService,
  type CallContext as Sending,
  type PodGroup,
  type Peers,
  type Question,
} from '../../remote/peers.js';
import { positionOf } from '../../routing/dry-runs.js';
import type { Finding } from '../../routing/route.js';
import type { SetReport } from './report.js';
import { vouchingFor } from './vouching.js';

/** Answers that are about the call, and go to its caller as they are. */
const VERDICTS: readonly ErrorCode[] = [
  'NO_CAPACITY',
  'NOT_FOUND',
  'INVALID_ARGUMENT',
  'PERMISSION_DENIED',
  'FAILED_PRECONDITION',
  'ABORTED',
];
/** A slow cluster is left out of an answer that covers the set, well before the caller gives up on all of it. */
const LONGEST_READ_MS = 5000;
const SHARE_DEMAND_MS = 2000;

const wireOf = (request: AllocationRequest) => encodeRequest(forwardedRequest(request, request.namespace));

/** Another cluster gets every selector in one list, and knows nothing of the caller's own field names. */
const fieldIn = ({ selectors }: AllocationRequest, field: string): string =>
  selectors[positionOf(field)]?.field ?? field;

const renamed = (request: AllocationRequest | undefined, shortfalls: readonly Shortfall[]): Shortfall[] =>
  shortfalls.map((each) => (request ? { ...each, selector: fieldIn(request, each.selector) } : each));

interface MemberParts {
  readonly peers: Peers;
  readonly report: Pick<SetReport, 'forwarded' | 'asked'>;
  /** It is this Pod's own cluster. */
  readonly isOwn: boolean;
}

/** A cluster of the set, reached through other Pods. */
export class Member implements Hop, Readable {
  readonly endpoint = '';
  /** Why it does not take this Pod for a peer, if its last answer said so. */
  refusal: string | undefined;

  constructor(
    private readonly cluster: PodGroup,
    private readonly parts: MemberParts,
  ) {}

  get name(): string {
    return this.cluster.name;
  }

  get id(): string {
    return this.cluster.id;
  }

  get label(): string {
    return this.cluster.label;
  }

  get isHere(): boolean {
    return this.parts.isOwn;
  }

  get isUsable(): boolean {
    return this.cluster.isServing;
  }

  async allocate(call: Call): Promise<Allocation> {
    const { cluster } = this;
    const { report } = this.parts;
    const { request, options, stopwatch } = call;
    const { idempotencyKey = randomUUID(), isFirst, isRetry, maxSelectors, hasFallback } = options;
    // The hop has ids of its own. The caller's goes along, so that the caller can withdraw the call too.
    const originId = options.callId ?? options.originId;
    const marks = { idempotencyKey, isFirst, isRetry, maxSelectors, hasFallback, originId };
    stopwatch?.enter('forwarding');
    try {
      const granted = await this.answerTo(request, () =>
        this.parts.peers.visits.allocate({
          ...this.sending(call),
          cluster,
          key: options.idempotencyKey,
          patienceMs: () => cluster.graceMsLeft,
          request: wireOf(request),
          options: { ...forwardedOptions(options), ...marks },
        }),
      );
      report.forwarded('granted');
      const allocation = decodeGranted(granted);
      const { isRepeat, isUnrecorded } = allocation;
      const server = serverFrom(allocation);
      // A caller can set that label, and must not choose what metrics are filed under.
      const fleet = request.metadata.labels.has(FLEET_LABEL) ? '' : (server.labels.get(FLEET_LABEL) ?? '');
      const giveBack = granted.withdraw.bind(granted);
      return {
        server,
        source: this.sourceOf(granted),
        fleet,
        cluster: '',
        retries: 0,
        isRepeat,
        isUnrecorded,
        giveBack,
      };
    } catch (error) {
      if (error instanceof UsherError) {
        const isUnknown = error.code === 'UNAVAILABLE' && !error.wasNotRun;
        report.forwarded(error.code === 'NO_CAPACITY' ? 'no_capacity' : isUnknown ? 'unknown' : 'failed');
      }
      throw error;
    } finally {
      stopwatch?.enter('waiting');
    }
  }

  survey(survey: Survey): Promise<Finding> {
    const { namespace, idempotencyKey, waits, match } = survey;
    const wanted = match && { request: wireOf(match.request), options: forwardedOptions(match.options) };
    const question = { namespace, idempotencyKey, waits, match: wanted };
    return this.answerTo(match?.request, () =>
      this.parts.peers.visits.survey(this.cluster, question, this.sending(survey)),
    );
  }

  async getGrant(call: GrantCall): Promise<Grant | undefined> {
    const answer = await this.askAboutGrant(usherService().GetGrant, call, { peek: call.isPeek === true });
    return answer && grantFrom(decodeGrant(answer), this.sourceOf(answer));
  }

  async confirm(call: GrantCall): Promise<Grant | undefined> {
    const answer = await this.askAboutGrant(usherService().Confirm, call, {});
    return answer && grantFrom(decodeGrant(answer), this.sourceOf(answer));
  }

  async release(call: GrantCall, keepServer: boolean): Promise<Release | undefined> {
    const answer = await this.askAboutGrant(usherService().Release, call, { keepServer });
    if (!answer || answer.reply.outcome === 'NOT_FOUND') return undefined;
    const { outcome, kept, gameServerName, endsAt } = answer.reply;
    return { outcome, kept, endsAt: timeFrom(endsAt), serverName: gameServerName, source: this.sourceOf(answer) };
  }

  async withdraw(call: GrantCall, callId: string): Promise<WithdrawalOutcome> {
    return (await this.askAboutGrant(usherService().GiveBack, call, { callId }))?.reply.outcome ?? 'NOT_FOUND';
  }

  async dryRun(call: Call): ReturnType<Readable['dryRun']> {
    const { request, options } = call;
    const metadata = () => headersFor(forwardedOptions(options));
    const answer = await this.read({ method: usherService().DryRun, request: wireOf(request), metadata }, call);
    const { allocation, selector, shortfalls } = decodeDryRun({ answers: [answer], failures: new Map() });
    return {
      match: allocation && { server: serverFrom(allocation), selector: fieldIn(request, selector) },
      shortfalls: renamed(request, shortfalls),
      source: this.sourceOf(answer),
    };
  }

  async capacity(namespace: string, context: CallContext): ReturnType<Readable['capacity']> {
    const answer = await this.read({ method: usherService().GetCapacity, request: { namespace } }, context);
    const { fleets } = decodeCapacity({ answers: [answer], failures: new Map() });
    return fleets.map((fleet) => ({ ...fleet, states: new Map(Object.entries(fleet.states)) }));
  }

  async listServers(filter: ServerFilter, context: CallContext): ReturnType<Readable['listServers']> {
    const { namespace, labels, state = '', listed, allocatedBefore, pageSize, after } = filter;
    const request = {
      namespace,
      labelSelector: formatRequirements(labels),
      state,
      list: listed?.list ?? '',
      containsValue: listed?.value ?? '',
      allocatedBefore: allocatedBefore === undefined ? '' : new Date(allocatedBefore).toISOString(),
      pageSize,
      pageToken: pageTokenAfter(after),
    };
    const page = decodeServerPage(await this.read({ method: usherService().ListServers, request }, context));
    const servers = page.servers.map((each) => ({
      ...each,
      server: serverFrom(each),
      closed: each.closed === true,
      emptySince: timeFrom(each.emptySince),
      endsAt: timeFrom(each.endsAt),
      pendingGrants: each.pendingGrants.map(grantFactsFrom),
    }));
    return { servers, hasMore: page.nextPageToken !== '' };
  }

  /** A replica's counts always go to the same Pod, where each replaces the last. No caller waits for this. */
  async shareDemand(request: ShareDemandRequest): Promise<ShareDemandResponse__Output> {
    const { visits, retrier } = this.parts.peers;
    const question = { method: usherService().ShareDemand, request, key: request.replica };
    try {
      return (await visits.ask(this.cluster, question, retrier.begin({ timeoutMs: SHARE_DEMAND_MS }))).reply;
    } catch (error) {
      if (error instanceof UsherError && error.code === 'UNIMPLEMENTED') return { sizesFleets: false, fleets: [] };
      throw error;
    }
  }

  private sourceOf({ address }: { readonly address: string }): string {
    return this.parts.isOwn ? 'local' : address;
  }

  private sending({ deadline, signal, traceparent, caller }: CallContext, longestMs = Infinity): Sending {
    const now = performance.now();
    const timeoutMs = Math.max(1, Math.min(longestMs, expiryOf(deadline, now) - now));
    return { ...this.parts.peers.retrier.begin({ timeoutMs, signal, traceparent }), headers: vouchingFor(caller) };
  }

  private read<Request, Reply>(question: Question<Request, Reply>, context: CallContext) {
    const longestMs = Math.min(LONGEST_READ_MS, (context.deadline - performance.now()) / 2);
    return this.answerTo(undefined, () =>
      this.parts.peers.visits.ask(this.cluster, question, this.sending(context, longestMs)),
    );
  }

  /** Undefined if the key has no grant there. */
  private askAboutGrant<Request, Reply>(method: Question<Request, Reply>['method'], call: GrantCall, more: object) {
    const { namespace, idempotencyKey, serverName: gameServerName = '', stopwatch } = call;
    const request = { namespace, idempotencyKey, gameServerName, ...more } as Request;
    stopwatch?.enter('forwarding');
    return this.answerTo(undefined, () =>
      this.parts.peers.visits.ask(this.cluster, { method, request, key: idempotencyKey }, this.sending(call)),
    ).catch((error: unknown) => {
      if (error instanceof UsherError && error.code === 'NOT_FOUND') return undefined;
      throw error;
    });
  }

  /** Rejects with the server's own kind of error. */
  private async answerTo<Answer>(request: AllocationRequest | undefined, ask: () => Promise<Answer>): Promise<Answer> {
    this.parts.report.asked();
    try {
      const answer = await ask();
      this.refusal = undefined;
      return answer;
    } catch (error) {
      if (!(error instanceof UsherError)) throw error;
      const { code, message, shortfalls, outcomeUnknown, retryAfterMs, reason } = error;
      const isRefused = reason === 'NOT_A_PEER';
      const verdict = isRefused ? undefined : VERDICTS.find((each) => each === code);
      if (verdict ?? isRefused) this.refusal = isRefused ? message : undefined;
      const details = {
        shortfalls: renamed(request, shortfalls),
        reason,
        wasNotRun: !outcomeUnknown,
        retryAfterMs: outcomeUnknown ? undefined : retryAfterMs,
      };
      throw new UsherError(
        verdict ?? 'UNAVAILABLE',
        (verdict ?? code === 'UNAVAILABLE') ? message : `${code}: ${message}`,
        details,
      );
    }
  }
}
