import type { status } from '@grpc/grpc-js';
import type { Shortfall } from './types.js';

/** A gRPC status name. "No capacity" is always NO_CAPACITY, whatever code the server is set to send for it. */
export type ErrorCode = Exclude<keyof typeof status, 'OK'> | 'NO_CAPACITY';

/** What failover acts on, beside an error's code. It travels as the reason of a google.rpc.ErrorInfo. See docs/protocol.md. */
export const REASONS = ['WRITES_HANG', 'NOT_A_PEER', 'OUT_OF_REACH', 'NOT_USHER'] as const;
export type Reason = (typeof REASONS)[number];

const BRAND = Symbol.for('usher-client.UsherError');

type Details = { readonly [Name in Exclude<keyof UsherError, keyof Error | 'code'>]?: UsherError[Name] | undefined };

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
  readonly shortfalls: readonly Shortfall[] = [];
  /** The call may have been granted although no answer came. Repeat it with the same key to find out. */
  outcomeUnknown = false;
  /** Set if the cluster is overloaded. A repeat before then only adds to that. */
  readonly retryAfterMs: number | undefined;
  /** The key that the call carried. */
  idempotencyKey: string | undefined;
  /** @internal The call was turned away before anything was done for it, so there is nothing to recover or withdraw. */
  declare readonly wasNotRun?: boolean;
  /** @internal */
  declare readonly reason?: Reason;
  /** @internal No connection could be made, and the message has the transport's words for why. */
  declare readonly hadNoPod?: boolean;
  /** @internal The ids of the attempts whose outcome is unknown, and which will be withdrawn. */
  declare lostIds?: readonly string[];
  /** @internal The part of the request that is invalid. */
  declare readonly field?: string;
  /** @internal The message has nothing of the request in it. */
  declare readonly isFixedText?: boolean;

  /** `details` may be another error, whose details this one then has. */
  constructor(
    readonly code: ErrorCode,
    message: string,
    details: Details = {},
  ) {
    super(message);
    const given = Object.entries<unknown>(details).filter(([name, value]) => value !== undefined && name !== 'code');
    Object.assign(this, Object.fromEntries(given));
  }
}

export const isNoCapacity = (error: unknown): error is UsherError =>
  error instanceof UsherError && error.code === 'NO_CAPACITY';

export const NO_CAPACITY_PREFIX = 'there is no available GameServer to allocate';

export const invalid = (field: string, problem: string): UsherError =>
  new UsherError('INVALID_ARGUMENT', `${field}: ${problem}`, { field });

export const unavailable = (cause: string, reason?: Reason): UsherError =>
  new UsherError('UNAVAILABLE', cause, { reason });

export const notRun = (cause: string, reason?: Reason): UsherError =>
  new UsherError('UNAVAILABLE', cause, { wasNotRun: true, reason });

export const overloaded = (cause: string, retryAfterMs = 1000): UsherError =>
  new UsherError('UNAVAILABLE', `overloaded: ${cause}`, { wasNotRun: true, retryAfterMs });

export const messageOf = (error: unknown): string =>
  error instanceof AggregateError && !error.message
    ? error.errors.map(messageOf).join('; ')
    : error instanceof Error
      ? error.message
      : String(error);

export const asUsherError = (error: unknown): UsherError =>
  error instanceof UsherError ? error : new UsherError('INTERNAL', `internal error: ${messageOf(error)}`);

/** Control characters other than the line feed, line separators, hidden spaces, and those that reorder the text around them. */
const UNPRINTABLE = /[^\P{Cc}\n]|[\p{Zl}\p{Zp}\p{Bidi_Control}\u200b\ufeff]/gu;

/** Text that cannot steer a terminal. The escapes are JSON's, so JSON stays valid and keeps its value. */
export const printable = (text: string): string =>
  text.replace(UNPRINTABLE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** A caller's text as it may appear in a message: short, on one line and in quotes. */
export const quote = (text: string, limit = 80): string =>
  printable(JSON.stringify(text.length > limit ? `${text.slice(0, limit)}...` : text));
