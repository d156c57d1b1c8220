import { randomUUID } from 'node:crypto';
import {
  UsherError as ClientError,
  type AllocateOptions,
  type Allocation as PeerAllocation,
  type CallOptions,
  type GrantRequest,
  type UsherClient,
} from '#client';
import type { SentCall } from '#client/shared/failover/withdrawals';
import type { Allocation, Call, Grant, GrantCall, Release, WithdrawalOutcome } from '../allocator/allocator.js';
import { unavailable, UsherError } from '../base/errors.js';
import type { Hop } from './hop.js';
import type { Peer } from './peer.js';
import { forwardedOptions, forwardedRequest, grantFrom, serverFrom } from './translate.js';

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
      const { outcome, kept, gameServerName } = await client.release({ ...request, keepServer }, options);
      return outcome === 'NOT_FOUND' ? undefined : { outcome, kept, serverName: gameServerName, source: this.endpoint };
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

    // The id is this hop's own, so that withdrawing it cannot touch an answer that came by another way.
    const { idempotencyKey = randomUUID(), originId } = call.options;
    const isFirst = call.options.idempotencyKey === undefined || call.options.isFirst;
    let forwarded = { namespace: peer.policy.serverNamespace, idempotencyKey, callId: randomUUID() };
    const { isUsher } = client.status;
    const giveBack = () => {
      if (isUsher) peer.withdrawals.add(forwarded);
      else peer.report.withdrew(peer.endpoint, 'abandoned');
    };

    const allowedMs = call.deadline - performance.now();
    // A peer that waits for a game to load gives up at its deadline, and is not slow.
    const share = isUsher && !call.options.replyWhen ? FIRST_ASK_SHARE : 1;
    let answer = await this.ask(client, call, { ...forwarded, originId, isFirst }, allowedMs * share);
    const mayHaveRun = answer instanceof ClientError && answer.outcomeUnknown;
    let isOwed = mayHaveRun;
    // Agones ignores the key, so asking it again could take a second server.
    if (mayHaveRun && isUsher && peer.client?.status.isUsher && !call.signal.aborted) {
      // A marked attempt that lands late keeps its server, whatever the next one gets.
      const marked = isFirst ? forwarded : undefined;
      if (marked) forwarded = { ...marked, callId: randomUUID() };
      const retry = { ...forwarded, originId, isRetry: true };
      answer = await this.ask(peer.client, call, retry, call.deadline - performance.now());
      if (marked) {
        peer.withdrawals.add(marked);
        isOwed = answer instanceof ClientError && answer.outcomeUnknown;
      }
    }
    if (answer instanceof ClientError) {
      if (isOwed) giveBack();
      peer.report.forwarded(answer.code === 'NO_CAPACITY' ? 'no_capacity' : mayHaveRun ? 'unknown' : 'failed');
      throw this.judge(answer, call, allowedMs);
    }
    peer.breaker.answered();
    peer.report.forwarded('granted');
    const { isRepeat, isUnrecorded } = answer;
    const source = peer.endpoint;
    return { server: serverFrom(answer), source, fleet: '', cluster: '', retries: 0, isRepeat, isUnrecorded, giveBack };
  }

  async holdsGrant(idempotencyKey: string, timeoutMs: number): Promise<boolean> {
    const client = await this.connected(Math.min(timeoutMs / 2, this.patienceMs));
    if (!client?.status.isUsher) return false;
    const request = { namespace: this.peer.policy.serverNamespace, idempotencyKey };
    return client.hasGrant(request, { timeoutMs }).catch(() => false);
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
      if (!(error instanceof ClientError)) throw error;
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
    { namespace, ...identity }: SentCall & Pick<AllocateOptions, 'originId' | 'isFirst' | 'isRetry'>,
    timeoutMs: number,
  ): Promise<PeerAllocation | ClientError> {
    if (timeoutMs < 1) return new ClientError('DEADLINE_EXCEEDED', 'no time was left');
    const sending = { ...forwardedOptions(options), ...identity, timeoutMs, signal, traceparent };
    return client.allocate(forwardedRequest(request, namespace), sending).catch((error: unknown) => {
      if (error instanceof ClientError) return error;
      throw error;
    });
  }

  private judge({ code, message, shortfalls }: ClientError, call: Call, allowedMs: number): UsherError {
    const { breaker } = this.peer;
    const verdict = VERDICTS.find((each) => each === code);
    if (verdict) {
      breaker.answered();
      const explained = shortfalls.map((each) => ({ ...each, ruledOut: new Map(Object.entries(each.ruledOut)) }));
      return new UsherError(verdict, message, { shortfalls: explained });
    }
    const isLate = code === 'DEADLINE_EXCEEDED';
    const cause = isLate ? `no answer within ${Math.round(allowedMs)} ms` : `${code}: ${message}`;
    if (isLate) breaker.timedOut(allowedMs, cause);
    else if (!call.signal.aborted) breaker.failed(cause);
    return unavailable(cause);
  }
}
