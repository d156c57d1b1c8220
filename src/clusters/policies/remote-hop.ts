import { randomUUID } from 'node:crypto';
import type {
  Allocation,
  Call,
  Grant,
  GrantCall,
  Release,
  Survey,
  WithdrawalOutcome,
} from '../../allocator/allocator.js';
import { unavailable, UsherError } from '../../protocol/errors.js';
import type { Hop } from '../hop.js';
import { forwardedOptions, forwardedRequest, grantFrom, serverFrom, timeFrom } from '../translate.js';
import type { Allocation as PeerAllocation, CallOptions, GrantRequest } from '../../protocol/types.js';
import type { UsherClient } from '../../remote/client.js';
import { AttemptMarks } from '../../routing/attempt-marks.js';
import type { Finding } from '../../routing/route.js';
import type { Peer } from './peer.js';

/** A new connection is waited for this long in all, not by each call, so a silent peer holds up only the first. */
const CONNECT_PATIENCE_MS = 2000;
/** The rest of the time is kept for asking again. */
const FIRST_ASK_SHARE = 2 / 3;

/** Answers that are about the call, and say nothing against the peer. */
const VERDICTS = ['NO_CAPACITY', 'INVALID_ARGUMENT', 'FAILED_PRECONDITION', 'ABORTED'] as const;

/** Forwards calls to one peer. */
export class RemoteHop implements Hop {
  constructor(private readonly peer: Peer) {}

  get endpoint(): string {
    return this.peer.endpoint;
  }

  get isUsable(): boolean {
    const { state } = this.peer.condition;
    return state === 'up' || (state === 'connecting' && this.patienceMs > 0);
  }

  allocate(call: Call, isLast: boolean): Promise<Allocation> {
    this.peer.calls++;
    call.stopwatch?.enter('forwarding');
    return this.forward(call, isLast).finally(() => {
      this.peer.calls--;
      call.stopwatch?.enter('waiting');
    });
  }

  getGrant(call: GrantCall): Promise<Grant | undefined> {
    return this.askAboutGrant(call, async (client, request, options) =>
      grantFrom(await client.getGrant({ ...request, peek: call.isPeek }, options), this.endpoint),
    );
  }

  confirm(call: GrantCall): Promise<Grant | undefined> {
    return this.askAboutGrant(call, async (client, ...args) => grantFrom(await client.confirm(...args), this.endpoint));
  }

  release(call: GrantCall, keepServer: boolean): Promise<Release | undefined> {
    return this.askAboutGrant(call, async (client, request, options) => {
      const { outcome, kept, gameServerName, endsAt } = await client.release({ ...request, keepServer }, options);
      if (outcome === 'NOT_FOUND') return undefined;
      return { outcome, kept, endsAt: timeFrom(endsAt), serverName: gameServerName, source: this.endpoint };
    });
  }

  async withdraw(call: GrantCall, callId: string): Promise<WithdrawalOutcome> {
    const { state, isUsher } = this.peer.client?.status ?? {};
    // Agones can take nothing back.
    if (state === 'up' && !isUsher) return 'NOT_FOUND';
    const outcome = await this.askAboutGrant(call, (client, { namespace, idempotencyKey }, options) =>
      client.giveBack({ namespace, idempotencyKey, callId }, options),
    );
    return outcome ?? 'NOT_FOUND';
  }

  private async forward(call: Call, isLast: boolean): Promise<Allocation> {
    const { peer } = this;
    const client = await this.connected(
      Math.min(call.deadline - performance.now(), isLast ? Infinity : this.patienceMs),
    );
    const { state, cause } = peer.condition;
    if (state === 'broken') throw new UsherError('FAILED_PRECONDITION', `policy ${peer.policy.name}: ${cause}`);
    if (state !== 'up' || !client) throw unavailable(cause || 'still connecting');

    const { idempotencyKey = randomUUID(), isFirst = false, isRetry = false } = call.options;
    const marks = new AttemptMarks({ isFirst, isRetry, newId: randomUUID });
    const { isUsher } = client.status;
    const withdraw = (callId: string) => {
      if (isUsher) peer.withdrawals.add({ namespace: peer.policy.serverNamespace, idempotencyKey, callId });
      else peer.report.withdrew(peer.endpoint, 'abandoned');
    };

    const allowedMs = call.deadline - performance.now();
    // A peer that waits for a game to load gives up at its deadline, and is not slow.
    const share = isUsher && !call.options.replyWhen ? FIRST_ASK_SHARE : 1;
    let answer = await this.ask(client, call, idempotencyKey, marks, allowedMs * share);
    // Agones ignores the key, so asking it again could take a second server.
    if (marks.isInDoubt && isUsher && peer.client?.status.isUsher && !call.signal.aborted)
      answer = await this.ask(peer.client, call, idempotencyKey, marks, call.deadline - performance.now());
    marks.unanswered.forEach(withdraw);
    if (answer instanceof UsherError) {
      peer.report.forwarded(answer.code === 'NO_CAPACITY' ? 'no_capacity' : marks.isInDoubt ? 'unknown' : 'failed');
      throw this.judge(answer, call, allowedMs, marks.isInDoubt);
    }
    peer.breaker.answered();
    peer.report.forwarded('granted');
    const { isRepeat, isUnrecorded } = answer;
    const source = peer.endpoint;
    const giveBack = withdraw.bind(null, marks.latest?.id ?? '');
    return { server: serverFrom(answer), source, fleet: '', cluster: '', retries: 0, isRepeat, isUnrecorded, giveBack };
  }

  async survey({ idempotencyKey, waits, deadline }: Survey): Promise<Finding> {
    const client = await this.connected(Math.min((deadline - performance.now()) / 2, this.patienceMs));
    if (!client?.status.isUsher) return { holdsKey: false };
    const request = { namespace: this.peer.policy.serverNamespace, idempotencyKey, waits };
    return { holdsKey: await client.hasGrant(request, { timeoutMs: Math.max(1, deadline - performance.now()) }) };
  }

  /** These calls change no peer's standing: a grant must be released even where no new one can be made. */
  private async askAboutGrant<Result>(
    { idempotencyKey, serverName, deadline, signal, traceparent, stopwatch }: GrantCall,
    ask: (client: UsherClient, request: GrantRequest, options: CallOptions) => Promise<Result | undefined>,
  ): Promise<Result | undefined> {
    const { peer } = this;
    stopwatch?.enter('forwarding');
    const client = await this.connected(Math.min(deadline - performance.now(), this.patienceMs));
    if (client?.status.state !== 'up') throw unavailable(peer.condition.cause || 'still connecting');
    if (!client.status.isUsher) throw unavailable('it runs the Agones allocator, which keeps no keys');
    const request = { namespace: peer.policy.serverNamespace, idempotencyKey, gameServerName: serverName };
    const timeoutMs = Math.max(1, deadline - performance.now());
    return ask(client, request, { timeoutMs, signal, traceparent }).catch((error: unknown) => {
      if (!(error instanceof UsherError)) throw error;
      if (error.code === 'NOT_FOUND') return undefined;
      throw unavailable(`${error.code}: ${error.message}`);
    });
  }

  private get patienceMs(): number {
    return this.peer.connectingSince + CONNECT_PATIENCE_MS - performance.now();
  }

  private async connected(withinMs: number): Promise<UsherClient | undefined> {
    if (withinMs > 0 && this.peer.condition.state === 'connecting') await this.peer.settled(withinMs);
    return this.peer.client;
  }

  private async ask(
    client: UsherClient,
    { request, options, signal, traceparent }: Call,
    idempotencyKey: string,
    marks: AttemptMarks,
    timeoutMs: number,
  ): Promise<PeerAllocation | UsherError> {
    if (timeoutMs < 1) return new UsherError('DEADLINE_EXCEEDED', 'no time was left');
    const { id: callId, ...marked } = marks.next();
    const { originId, maxSelectors } = options;
    const sending = { ...forwardedOptions(options), ...marked, idempotencyKey, callId, originId, maxSelectors };
    try {
      const forwarded = forwardedRequest(request, this.peer.policy.serverNamespace);
      const allocation = await client.allocate(forwarded, { ...sending, timeoutMs, signal, traceparent });
      marks.answered();
      return allocation;
    } catch (error) {
      if (!(error instanceof UsherError)) throw error;
      // What cannot be withdrawn from Agones is reported in the same place.
      if (error.outcomeUnknown) marks.lost({ isUsher: true });
      return error;
    }
  }

  private judge(error: UsherError, call: Call, allowedMs: number, isInDoubt: boolean): UsherError {
    const { code, message, shortfalls, retryAfterMs } = error;
    const { breaker } = this.peer;
    const verdict = VERDICTS.find((each) => each === code);
    if (verdict) {
      breaker.answered();
      return new UsherError(verdict, message, { shortfalls });
    }
    // An overloaded peer still grants, so it stays in use.
    if (retryAfterMs !== undefined) {
      breaker.answered();
      return new UsherError('UNAVAILABLE', message, isInDoubt ? {} : { wasNotRun: true, retryAfterMs });
    }
    const isLate = code === 'DEADLINE_EXCEEDED';
    const cause = isLate ? `no answer within ${Math.round(allowedMs)} ms` : `${code}: ${message}`;
    if (isLate) breaker.timedOut(allowedMs, cause);
    else if (!call.signal.aborted) breaker.failed(cause);
    return unavailable(cause);
  }
}
