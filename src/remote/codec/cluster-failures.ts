import { UsherError } from '../../protocol/errors.js';
import type { Shortfall, SilentAddress } from '../../protocol/types.js';
import { NO_CAPACITY } from './wire.js';

/** By cluster. */
export type Failures = ReadonlyMap<string, UsherError>;

const describe = (failures: Failures): string =>
  Array.from(
    failures,
    ([name, { message }]) => `cluster ${JSON.stringify(name)}: ${message.replace(NO_CAPACITY, 'no capacity')}`,
  ).join('; ');

export const shortfallsIn = (cluster: string, shortfalls: readonly Shortfall[]): Shortfall[] =>
  shortfalls.map((each) => ({ ...each, selector: `${cluster}: ${each.selector}` }));

/** One error for them all. It has their code only if they agree on it. */
export function allFailed(failures: Failures, summary: string): UsherError {
  const [first, ...others] = failures.values();
  const code = first && others.every((error) => error.code === first.code) ? first.code : 'UNAVAILABLE';
  return new UsherError(code, `${code === 'NO_CAPACITY' ? NO_CAPACITY : summary}: ${describe(failures)}`, {
    shortfalls: [...failures].flatMap(([name, { shortfalls }]) => shortfallsIn(name, shortfalls)),
    outcomeUnknown: [...failures.values()].some(({ outcomeUnknown }) => outcomeUnknown),
    retryAfterMs: [...failures.values()].find(({ retryAfterMs }) => retryAfterMs !== undefined)?.retryAfterMs,
  });
}

export const byLabel = (
  failures: Iterable<readonly [{ readonly label: string }, UsherError]>,
): Map<string, UsherError> => new Map(Array.from(failures, ([{ label }, error]) => [label, error]));

/** For an answer that cannot be given, since each of these addresses may be another cluster. */
export function silenceOf(addresses: readonly SilentAddress[], doubt: string): UsherError {
  const causes = addresses.map(({ address, cause }) => `${address}: ${cause}`).join('; ');
  return new UsherError('UNAVAILABLE', `${doubt} behind an address that has never answered: ${causes}`);
}
