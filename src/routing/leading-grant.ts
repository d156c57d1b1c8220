import type { HeldGrant__Output as HeldGrant } from '../protocol/generated/usher/v1/HeldGrant.js';
import { compareInTurn } from './rank.js';

export type { HeldGrant };

/**
 * Of the clusters that hold one key, the one that the key leads to. Every replica comes to the same. A grant is null if
 * it is too new for its cluster's watch, or from a release that does not describe it.
 */
export function leadingAmong<Holder extends { readonly grant: HeldGrant | null }>(
  holders: readonly Holder[],
): Holder | undefined {
  const replaced = holders.flatMap(({ grant }) => grant?.replaces ?? []);
  const isWithdrawn = ({ calls }: HeldGrant) => calls.every((call) => replaced.some((id) => call.includes(id)));
  const scoreOf = ({ grant }: Holder) =>
    (grant
      ? [isWithdrawn(grant), !grant.used, grant.pending, Date.parse(grant.grantedAt) || 0]
      : [false, true, false, Infinity]
    ).map(Number);
  const nameOf = ({ grant }: Holder) => grant?.gameServerName ?? '';
  return holders.toSorted((a, b) => compareInTurn(scoreOf(a), scoreOf(b)) || (nameOf(a) < nameOf(b) ? -1 : 1))[0];
}
