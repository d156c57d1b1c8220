import type { SkippedAction } from '../model/actions.js';
import type { GameServer } from '../model/game-server.js';
import type { KeyedGrant } from '../model/ledger-types.js';
import type { AllocationRequest, CallOptions } from '../model/request.js';
import type { Caller, Exchange } from '../net/transport/exchange.js';
import type { Stopwatch } from './stopwatch.js';

export interface CallContext {
  /** On the clock of `performance.now()`. */
  readonly deadline: number;
  /** Aborted when the caller has left. */
  readonly signal: AbortSignal;
  /** Calls with one seed go to the same Pod of a cluster. */
  readonly seed?: string | undefined;
  readonly stopwatch?: Stopwatch;
  readonly traceparent?: string | undefined;
  /** Whether the caller may make this call in a namespace that an allocation policy leads to. */
  readonly mayUse?: (namespace: string) => boolean;
  /** It is about this cluster alone, also in a cluster set. */
  readonly isLocal?: boolean;
  /** It entered at another Pod of the cluster set, which counts it. */
  readonly isForwarded?: boolean;
  /** For other clusters to apply their client policies to. */
  readonly caller?: Caller;
  /** It has its place among the calls in progress already. */
  readonly isCounted?: boolean;
}

export interface Call extends CallContext {
  readonly request: AllocationRequest;
  readonly options: CallOptions;
  readonly client?: string;
  readonly api?: Exchange['api'];
  /** How much of its time the call and its reply spend on the way. */
  readonly transitMs?: number | undefined;
  /** The size of the request as it was sent. */
  readonly bytes?: number;
}

/** A call about the grant that a key holds. */
export interface GrantCall extends CallContext {
  readonly namespace: string;
  readonly idempotencyKey: string;
  /** The key's grant on any other server is not found. */
  readonly serverName?: string | undefined;
  /** For GetGrant: no caller is told of the grant, so it may still be given back. */
  readonly isPeek?: boolean | undefined;
}

/** Asks whether a cluster holds a key's grant, and with `match`, which of a call's selectors it has a server for. */
export interface Survey extends GrantCall {
  /** For a grant that the watch has yet to show. */
  readonly waits: boolean;
  readonly match?: Pick<Call, 'request' | 'options'> | undefined;
}

export type AllocatedServer = Pick<
  GameServer,
  'name' | 'nodeName' | 'address' | 'addresses' | 'ports' | 'labels' | 'annotations' | 'counters' | 'lists'
>;

export interface Allocation {
  readonly server: AllocatedServer;
  /** "local", or the endpoint that answered. */
  readonly source: string;
  /** For metrics; empty if unknown. */
  readonly fleet: string;
  /** Its cluster, as the policy or the cluster set that led to it has it. Empty if neither did. */
  readonly cluster: string;
  readonly retries: number;
  /** The grant was made for an earlier call with the same key. Undefined if that is not known. */
  readonly isRepeat?: boolean | undefined;
  /** Something removed the ledger from its write, so keys and give-backs do not hold. */
  readonly isUnrecorded?: boolean | undefined;
  /** Known only for a grant in this cluster. */
  readonly skipped?: readonly SkippedAction[];
  /** Must be called if the reply could not be sent. */
  giveBack(): void;
}

/** Times are in milliseconds since the epoch, and undefined where they are not known. */
export interface GrantFacts {
  readonly grantedAt: number | undefined;
  /** Undefined once the grant is confirmed. */
  readonly lapsesAt: number | undefined;
  readonly client: string;
}

export interface Grant extends GrantFacts, Pick<Allocation, 'server'>, Pick<KeyedGrant, 'lapsed'> {}

export interface Release {
  readonly outcome: 'SHUT_DOWN' | 'RETURNED';
  readonly serverName: string;
  /** What could not be undone, and why. */
  readonly kept: readonly string[];
  /** When the server ends if it stays empty, in milliseconds since the epoch. */
  readonly endsAt: number | undefined;
}

export type WithdrawalOutcome = 'NOT_FOUND' | 'GIVEN_BACK' | 'REFUSED';
