import { NO_CAPACITY_PREFIX, quote, UsherError } from '../base/errors.js';
import type { Policy } from './policy.js';

/** Shared out, so that the last cluster's cause still fits in a gRPC status. */
const MESSAGE_LENGTH = 2000;
const SHORTEST_CAUSE = 60;

export interface Failure {
  readonly policy: Pick<Policy, 'cluster' | 'name'>;
  readonly endpoint: string;
  readonly error: UsherError;
}

const clusterOf = ({ policy }: Failure): string => policy.cluster || policy.name;

export function describeFailure(failure: Failure, length = MESSAGE_LENGTH): string {
  const { endpoint, error } = failure;
  const cause = error.message.replace(NO_CAPACITY_PREFIX, 'no capacity');
  const shortened = cause.length > length ? `${cause.slice(0, length)}...` : cause;
  return `cluster ${quote(clusterOf(failure))}${endpoint && ` at ${endpoint}`}: ${shortened}`;
}

export function describeFailures(failures: readonly Failure[]): string {
  const length = Math.max(SHORTEST_CAUSE, MESSAGE_LENGTH / failures.length - SHORTEST_CAUSE);
  return failures.map((failure) => describeFailure(failure, length)).join('; ');
}

/** One error for a call that every cluster failed. */
export function allFailed(failures: readonly Failure[]): UsherError {
  const causes = describeFailures(failures);

  // One endpoint's "no capacity" speaks for its whole cluster.
  const soldOut = new Set(failures.filter(({ error }) => error.code === 'NO_CAPACITY').map(clusterOf));
  if (failures.every((failure) => soldOut.has(clusterOf(failure)))) {
    const shortfalls = failures.flatMap((failure) =>
      (failure.error.details.shortfalls ?? []).map((each) => ({
        ...each,
        selector: `${clusterOf(failure)}: ${each.selector}`,
      })),
    );
    return new UsherError('NO_CAPACITY', `${NO_CAPACITY_PREFIX}: ${causes}`, { shortfalls });
  }
  const shared = (['FAILED_PRECONDITION', 'ABORTED'] as const).find((code) =>
    failures.every(({ error }) => error.code === code),
  );
  return new UsherError(shared ?? 'UNAVAILABLE', `no cluster could allocate: ${causes}`);
}
