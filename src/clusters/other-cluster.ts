import { randomUUID } from 'node:crypto';
import type { Allocation, Call } from '../allocator/allocator.js';
import { FLEET_LABEL } from '../model/game-server.js';
import type { AllocationRequest } from '../model/request.js';
import type { CallName, ReplyOf, RequestOf } from '../protocol/calls.js';
import { asUsherError, UsherError, type ErrorCode, type Reason } from '../protocol/errors.js';
import type { Shortfall } from '../protocol/types.js';
import { marksOn } from '../remote/codec/decode-replies.js';
import { encodeRequest } from '../remote/codec/encode-request.js';
import type { RemoteContext } from '../remote/pods/retrier.js';
import type { Allocating, Granted } from '../remote/sender.js';
import type { Answer } from '../routing/cluster.js';
import { positionOf } from '../routing/questions.js';
import { serverFrom } from './replies.js';
import type { Asking, ReachableCluster } from './scope.js';
import { forwardedOptions, forwardedRequest } from './translate.js';

export const FORWARD_OUTCOMES = ['granted', 'no_capacity', 'failed', 'unknown'] as const;

export interface ForwardReport {
  forwarded(outcome: (typeof FORWARD_OUTCOMES)[number]): void;
}

/** Answers that are about the call, and say nothing against the cluster. */
export const VERDICTS: readonly ErrorCode[] = [
  'NO_CAPACITY',
  'NOT_FOUND',
  'INVALID_ARGUMENT',
  'FAILED_PRECONDITION',
  'ABORTED',
];

/** They reach the caller as UNAVAILABLE, but waiting does not mend them. */
const LASTING_REFUSALS: Partial<Record<ErrorCode, Reason>> = {
  UNIMPLEMENTED: 'NOT_USHER',
  UNAUTHENTICATED: 'OUT_OF_REACH',
  PERMISSION_DENIED: 'OUT_OF_REACH',
};

/** Another cluster gets every selector in one list, and knows nothing of the caller's own field names. */
const fieldIn = (request: AllocationRequest | undefined, field: string): string =>
  request?.selectors[positionOf(field)]?.field ?? field;

const renamed = (request: AllocationRequest | undefined, shortfalls: readonly Shortfall[]): Shortfall[] =>
  shortfalls.map((each) => ({ ...each, selector: fieldIn(request, each.selector) }));

/** A cluster that a replica calls over gRPC, on behalf of its own caller. */
export abstract class OtherCluster implements ReachableCluster {
  abstract readonly name: string;
  abstract readonly id: string;
  abstract readonly label: string;
  abstract readonly isServing: boolean;
  abstract readonly isOutOfReach: boolean;
  abstract readonly namespace: string | undefined;

  constructor(private readonly forwardReport: ForwardReport) {}

  async allocate(call: Call, isLast: boolean): Promise<Allocation> {
    const { request, options, stopwatch } = call;
    const { idempotencyKey = randomUUID(), isFirst, isRetry, maxSelectors, hasFallback, replaces } = options;
    // Each cluster gets ids of its own. The caller's goes along, so that the caller can withdraw the call too.
    const originId = options.callId ?? options.originId;
    const marks = { idempotencyKey, isFirst, isRetry, maxSelectors, hasFallback, replaces, originId };
    stopwatch?.enter('forwarding');
    try {
      const sending = { ...this.contextFor(call), request: this.wireOf(request) };
      const granted = await this.take({ ...sending, options: { ...forwardedOptions(options), ...marks } }, isLast);
      this.forwardReport.forwarded('granted');
      const server = serverFrom(granted.reply);
      // A caller can set that label, and must not choose what metrics are filed under.
      const fleet = request.metadata.labels.has(FLEET_LABEL) ? '' : (server.labels.get(FLEET_LABEL) ?? '');
      const source = this.sourceOf(granted);
      return { server, source, fleet, cluster: '', retries: 0, ...marksOn(granted), giveBack: granted.withdraw };
    } catch (thrown) {
      const error = this.relayed(thrown, request);
      this.forwardReport.forwarded(
        error.code === 'NO_CAPACITY' ? 'no_capacity' : error.outcomeUnknown ? 'unknown' : 'failed',
      );
      throw error;
    } finally {
      stopwatch?.enter('waiting');
    }
  }

  async ask<Name extends CallName>(
    name: Name,
    request: RequestOf<Name>,
    context: Asking,
  ): Promise<Answer<ReplyOf<Name>>> {
    const { match: wanted, stopwatch } = context;
    const match = wanted && { request: this.wireOf(wanted.request), options: forwardedOptions(wanted.options) };
    const moved = this.namespace ? { ...request, namespace: this.namespace } : request;
    if (name !== 'FindGrant') stopwatch?.enter('forwarding');
    const answer = await this.send(name, moved, { ...this.contextFor(context), match }).catch((thrown: unknown) => {
      throw this.relayed(thrown, wanted?.request);
    });
    const { reply } = answer;
    if ('selector' in reply)
      Object.assign(reply, {
        selector: reply.selector && fieldIn(wanted?.request, reply.selector),
        shortfalls: renamed(wanted?.request, reply.shortfalls),
      });
    return { reply, cluster: this.name, source: this.sourceOf(answer) };
  }

  protected contextFor({ deadline, signal, seed, traceparent }: Asking): RemoteContext {
    return { deadline, signal, seed, traceparent };
  }

  /** Whether the caller gets the error with its own code. */
  protected isVerdict({ code }: UsherError): boolean {
    return VERDICTS.includes(code);
  }

  private wireOf(request: AllocationRequest) {
    return encodeRequest(forwardedRequest(request, this.namespace ?? request.namespace));
  }

  private relayed(thrown: unknown, request: AllocationRequest | undefined): UsherError {
    const error = asUsherError(thrown);
    const { code, message, outcomeUnknown, lostIds } = error;
    const isKept = this.isVerdict(error) || code === 'UNAVAILABLE';
    return new UsherError(isKept ? code : 'UNAVAILABLE', isKept ? message : `${code}: ${message}`, {
      shortfalls: renamed(request, error.shortfalls),
      reason: error.reason ?? (isKept ? undefined : LASTING_REFUSALS[code]),
      lostIds,
      outcomeUnknown,
      wasNotRun: !outcomeUnknown,
      retryAfterMs: outcomeUnknown ? undefined : error.retryAfterMs,
    });
  }

  protected abstract sourceOf(answer: Answer<unknown>): string;
  protected abstract take(call: Allocating, isLast: boolean): Promise<Granted>;
  protected abstract send<Name extends CallName>(
    name: Name,
    request: RequestOf<Name>,
    context: RemoteContext,
  ): Promise<Answer<ReplyOf<Name>>>;
}
