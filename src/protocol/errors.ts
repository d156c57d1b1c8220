import { status } from '@grpc/grpc-js';
import type { Shortfall } from './types.js';

/** A gRPC status name. "No capacity" is always NO_CAPACITY, whatever code the server is set to send for it. */
export type ErrorCode = Exclude<keyof typeof status, 'OK'> | 'NO_CAPACITY';

/** What failover acts on, beside an error's code. It travels as the reason of a google.rpc.ErrorInfo. See docs/protocol.md. */
export const REASONS = ['WRITES_HANG', 'NOT_A_PEER'] as const;
export type Reason = (typeof REASONS)[number];

const BRAND = Symbol.for('usher-client.UsherError');

export class UsherError extends Error {
  static {
    Object.defineProperty(this.prototype, BRAND, { value: true });
  }

  /** One process may load this package as an ES module, as CommonJS, and inside the testing kit. */
  static override [Symbol.hasInstance](value: unknown): value is UsherError {
    return this === UsherError
      ? typeof value === 'object' && value !== null && BRAND in value
      : super[Symbol.hasInstance](value);
  }

  override readonly name = 'UsherError';
  /** With NO_CAPACITY: why each selector had no match. Agones sends none. */
  readonly shortfalls: readonly Shortfall[];
  /** The call may have been granted although no answer came. Repeat it with the same key to find out. */
  outcomeUnknown: boolean;
  /** @internal A Pod got the call, and did nothing for it. */
  wasTurnedAway = false;
  /** @internal */
  reason: Reason | undefined;
  /** Set if the cluster is overloaded. A repeat before then only adds to that. */
  readonly retryAfterMs: number | undefined;
  /** The key that the call carried. */
  idempotencyKey: string | undefined;

  constructor(
    readonly code: ErrorCode,
    message: string,
    details: { shortfalls?: readonly Shortfall[]; outcomeUnknown?: boolean; retryAfterMs?: number | undefined } = {},
  ) {
    super(message);
    this.shortfalls = details.shortfalls ?? [];
    this.outcomeUnknown = details.outcomeUnknown ?? false;
    this.retryAfterMs = details.retryAfterMs;
  }
}

export const isNoCapacity = (error: unknown): error is UsherError =>
  error instanceof UsherError && error.code === 'NO_CAPACITY';

export const invalid = (field: string, problem: string): UsherError =>
  new UsherError('INVALID_ARGUMENT', `${field}: ${problem}`);

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
