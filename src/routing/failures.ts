import { NO_CAPACITY_PREFIX, quote, UsherError } from '../protocol/errors.js';
import type { Shortfall } from '../protocol/types.js';
import type { Cluster, ClusterList } from './cluster.js';

/** Shared out, so that the last cluster's cause still fits in a gRPC status. */
const MESSAGE_LENGTH = 2000;
const SHORTEST_CAUSE = 60;

export type Failure = readonly [cluster: Pick<Cluster, 'label' | 'endpoint'>, error: UsherError];

export function describeFailures(failures: readonly Failure[]): string {
  const length = Math.max(SHORTEST_CAUSE, MESSAGE_LENGTH / failures.length - SHORTEST_CAUSE);
  const describe = ([{ label, endpoint }, { message }]: Failure) => {
    const cause = message.replace(NO_CAPACITY_PREFIX, 'no capacity');
    const shortened = cause.length > length ? `${cause.slice(0, length)}...` : cause;
    return `cluster ${quote(label)}${endpoint ? ` at ${endpoint}` : ''}: ${shortened}`;
  };
  return failures.map(describe).join('; ');
}

export const shortfallsIn = (label: string, shortfalls: readonly Shortfall[]): Shortfall[] =>
  shortfalls.map((each) => ({ ...each, selector: `${label}: ${each.selector}` }));

/** One error for them all. It has their code only if they agree on it. */
export function allFailed(failures: readonly Failure[], summary: string): UsherError {
  const errors = failures.map(([, error]) => error);
  const outcomeUnknown = errors.some((error) => error.outcomeUnknown);
  // One endpoint's "no capacity" speaks for its whole cluster.
  const soldOut = new Set(failures.flatMap(([{ label }, { code }]) => (code === 'NO_CAPACITY' ? label : [])));
  if (soldOut.size > 0 && failures.every(([{ label }]) => soldOut.has(label))) {
    const shortfalls = failures.flatMap(([{ label }, error]) => shortfallsIn(label, error.shortfalls));
    const message = `${NO_CAPACITY_PREFIX}: ${describeFailures(failures)}`;
    return new UsherError('NO_CAPACITY', message, { shortfalls, outcomeUnknown });
  }
  const [code, otherCode] = new Set(errors.map((error) => error.code));
  const wasNotRun = errors.every((error) => error.code === 'NO_CAPACITY' || error.wasNotRun);
  const retryAfterMs = wasNotRun ? errors.find((error) => error.retryAfterMs !== undefined)?.retryAfterMs : undefined;
  return new UsherError(
    code && !otherCode && code !== 'DEADLINE_EXCEEDED' ? code : 'UNAVAILABLE',
    `${summary}: ${describeFailures(failures)}`,
    { outcomeUnknown, wasNotRun, retryAfterMs },
  );
}

/** Why "not found" or "no capacity" from the clusters that were asked is not the whole truth, if so. */
export function doubtAfter(asked: readonly Cluster[], { clusters, missing }: ClusterList<Cluster>): string | undefined {
  const joined = clusters.filter(({ label }) => !asked.some((each) => each.label === label));
  const doubts = [...missing, ...joined.map(({ label }) => ({ cluster: label, cause: 'it has just joined' }))];
  return doubts.map(({ cluster, cause }) => `cluster ${quote(cluster)}: ${cause}`).join('; ') || undefined;
}
