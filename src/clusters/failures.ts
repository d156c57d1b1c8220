import { NO_CAPACITY_PREFIX, quote, UsherError } from '../protocol/errors.js';

/** Shared out, so that the last cluster's cause still fits in a gRPC status. */
const MESSAGE_LENGTH = 2000;
const SHORTEST_CAUSE = 60;

export interface Failure {
  /** Its cluster's. */
  readonly label: string;
  readonly endpoint: string;
  readonly error: UsherError;
}

export function describeFailure(failure: Failure, length = MESSAGE_LENGTH): string {
  const { endpoint, error } = failure;
  const cause = error.message.replace(NO_CAPACITY_PREFIX, 'no capacity');
  const shortened = cause.length > length ? `${cause.slice(0, length)}...` : cause;
  return `cluster ${quote(failure.label)}${endpoint && ` at ${endpoint}`}: ${shortened}`;
}

export function describeFailures(failures: readonly Failure[]): string {
  const length = Math.max(SHORTEST_CAUSE, MESSAGE_LENGTH / failures.length - SHORTEST_CAUSE);
  return failures.map((failure) => describeFailure(failure, length)).join('; ');
}

/** One error for a call that every cluster failed. */
export function allFailed(failures: readonly Failure[]): UsherError {
  const causes = describeFailures(failures);

  // One endpoint's "no capacity" speaks for its whole cluster.
  const soldOut = new Set(failures.filter(({ error }) => error.code === 'NO_CAPACITY').map(({ label }) => label));
  if (failures.every((failure) => soldOut.has(failure.label))) {
    const shortfalls = failures.flatMap((failure) =>
      failure.error.shortfalls.map((each) => ({
        ...each,
        selector: `${failure.label}: ${each.selector}`,
      })),
    );
    return new UsherError('NO_CAPACITY', `${NO_CAPACITY_PREFIX}: ${causes}`, { shortfalls });
  }
  const shared = (['FAILED_PRECONDITION', 'PERMISSION_DENIED', 'ABORTED'] as const).find((code) =>
    failures.every(({ error }) => error.code === code),
  );
  const wasNotRun = failures.every(({ error }) => error.code === 'NO_CAPACITY' || error.wasNotRun);
  const retryAfterMs = wasNotRun ? failures.find(({ error }) => error.retryAfterMs)?.error.retryAfterMs : undefined;
  return new UsherError(shared ?? 'UNAVAILABLE', `no cluster could allocate: ${causes}`, { wasNotRun, retryAfterMs });
}

/** Why a connection failed. gRPC's words for the two commonest mistakes say little. */
export function plainly(cause: string, certificate: string): string {
  if (/wrong version number|packet length too long/.test(cause)) return 'it does not speak TLS';
  const hungUp = /Failed to connect|Connection dropped|ECONNRESET|EPIPE|alert/.test(cause);
  return hungUp ? `it hung up, perhaps because it does not trust ${certificate} (${cause})` : cause;
}
