import { compareText } from '../base/collections.js';
import { digest } from '../base/hash.js';
import type { GameServer } from '../model/game-server.js';
import type { LastingReason, Match, Ledger } from '../model/ledger-types.js';

const OPENING_HASH_LENGTH = 12;

/** Text that is equal for equal counts and equal list values in any order. Empty if all are zero or empty. */
export function occupancyOf({ counters, lists }: GameServer): string {
  const parts: string[] = [];
  for (const [key, { count }] of counters) if (count !== 0n) parts.push(JSON.stringify([key, String(count)]));
  for (const [key, { values }] of lists) {
    if (values.length > 0) parts.push(JSON.stringify([key, values.toSorted(compareText)]));
  }
  return parts.length === 0 ? '' : digest(parts.sort(compareText).join(), OPENING_HASH_LENGTH);
}

export const newMatch = (opening: string | undefined, undone = 0): Match => ({
  opening,
  undone,
  wasAnswered: false,
  keptFor: undefined,
});

/** Undefined if Usher did not open the server. */
export const standingGrants = ({ match, serial, ended }: Ledger): number | undefined =>
  match && serial - ended - match.undone;

/** The ledger once one more grant no longer stands. */
export const countUndone = (ledger: Ledger, wasAnswered: boolean): Ledger => {
  const { match } = ledger;
  if (!match) return ledger;
  return { ...ledger, match: { ...match, undone: match.undone + 1, wasAnswered: match.wasAnswered || wasAnswered } };
};

export const keptFor = (ledger: Ledger, reason: LastingReason | undefined): Ledger =>
  reason && ledger.match && !ledger.match.keptFor ? { ...ledger, match: { ...ledger.match, keptFor: reason } } : ledger;
