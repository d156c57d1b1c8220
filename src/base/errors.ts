import type { Reason } from '../protocol/errors.js';

/** gRPC status names, plus NO_CAPACITY, whose code on the wire is a setting. */
export type ErrorCode =
  | 'NO_CAPACITY'
  | 'INVALID_ARGUMENT'
  | 'PERMISSION_DENIED'
  | 'UNAUTHENTICATED'
  | 'FAILED_PRECONDITION'
  | 'NOT_FOUND'
  | 'ALREADY_EXISTS'
  | 'OUT_OF_RANGE'
  | 'RESOURCE_EXHAUSTED'
  | 'ABORTED'
  | 'UNAVAILABLE'
  | 'DEADLINE_EXCEEDED'
  | 'CANCELLED'
  | 'UNIMPLEMENTED'
  | 'INTERNAL';

/** Why one selector had no match. */
export interface Shortfall {
  readonly selector: string;
  readonly matchedLabels: number;
  readonly ruledOut: ReadonlyMap<string, number>;
}

interface ErrorDetails {
  readonly field?: string;
  readonly reason?: Reason | undefined;
  /** The message is a fixed text, with nothing of the request in it. */
  readonly isFixedText?: boolean;
  readonly shortfalls?: readonly Shortfall[];
  /** The call was turned away before anything was done for it, so its caller has nothing to recover or withdraw. */
  readonly wasNotRun?: boolean;
  /** The whole cluster is overloaded, so a repeat is of no use before this, on any of its replicas. */
  readonly retryInMs?: number | undefined;
}

export class UsherError extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly details: ErrorDetails = {},
  ) {
    super(message);
  }

  get reason(): Reason | undefined {
    return this.details.reason;
  }
}

export const NO_CAPACITY_PREFIX = 'there is no available GameServer to allocate';

export const invalid = (field: string, problem: string): UsherError =>
  new UsherError('INVALID_ARGUMENT', `${field}: ${problem}`, { field });

export const unavailable = (cause: string): UsherError => new UsherError('UNAVAILABLE', cause);

export const notRun = (cause: string): UsherError => new UsherError('UNAVAILABLE', cause, { wasNotRun: true });

export const overloaded = (cause: string, retryInMs = 1000): UsherError =>
  new UsherError('UNAVAILABLE', `overloaded: ${cause}`, { wasNotRun: true, retryInMs });

export const messageOf = (error: unknown): string =>
  error instanceof AggregateError && !error.message
    ? error.errors.map(messageOf).join('; ')
    : error instanceof Error
      ? error.message
      : String(error);

export const asUsherError = (error: unknown): UsherError =>
  error instanceof UsherError ? error : new UsherError('INTERNAL', `internal error: ${messageOf(error)}`);

/** Control characters other than the line feed, line separators, and those that reorder the text around them. */
const UNPRINTABLE = /[^\P{Cc}\n]|[\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Text that cannot steer a terminal. The escapes are JSON's, so JSON stays valid and keeps its value. */
export const printable = (text: string): string =>
  text.replace(UNPRINTABLE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** A caller's text as it may appear in a message: short, on one line and in quotes. */
export const quote = (text: string, limit = 80): string =>
  printable(JSON.stringify(text.length > limit ? `${text.slice(0, limit)}...` : text));
