import type { Allocation } from '../allocator/allocator.js';
import type { Stopwatch } from '../allocator/stopwatch.js';
import type { UsherError } from '../protocol/errors.js';
import type { AllocationRequest, CallOptions, Closing } from '../model/request.js';
import type { Exchange } from '../net/transport/exchange.js';
import type { ReplyOf } from '../protocol/calls.js';
import type { Answer } from '../routing/cluster.js';

/** What is known of any call, also of one that could not be read. */
export interface CallFacts {
  readonly api: Exchange['api'];
  readonly client: string;
  readonly receivedAt: number;
  readonly stopwatch: Stopwatch;
  readonly traceparent: string | undefined;
  /** It comes from another Pod of the cluster set, which counts its result. */
  readonly isForwarded?: boolean;
  namespace?: string;
  /** The one that a failed Allocate call asked for, if it exists. */
  fleet?: string | undefined;
  options?: CallOptions;
}

/** What the API tells logs and metrics. */
export interface CallRecords {
  allocate(facts: CallFacts, request: AllocationRequest | undefined, outcome: Allocation | UsherError): void;
  /** An Allocate call over gRPC was refused before it was read. */
  turnedAway(client: string, namespace: string, error: UsherError): void;
  /** A call came with neither a certificate nor a valid token, and was not read. */
  unauthenticated(api: Exchange['api'], address: string, isAllocate: boolean, error: UsherError): void;
  close(facts: CallFacts, closing: Closing, servers: number): void;
  confirm(facts: CallFacts, outcome: Answer<ReplyOf<'Confirm'>> | UsherError): void;
  release(facts: CallFacts, outcome: Answer<ReplyOf<'Release'>> | UsherError): void;
}
