import type { GameServer } from '../model/game-server.js';
import { compareText } from '../model/ordering.js';
import { digest } from './hash.js';
import type { Ledger } from './ledger.js';

const OPENING_HASH_LENGTH = 12;

/** Each of these keeps a server for the rest of its match. */
export const LASTING_REASONS = ['keep_server', 'clipped', 'restored'] as const;
export type LastingReason = (typeof LASTING_REASONS)[number];

/** One stay in Allocated that Usher began, by taking the server from Ready. */
export interface Match {
  /** `occupancyOf` the server at that moment. Undefined if an earlier release took it. */
  readonly opening: string | undefined;
  /** How many of its grants no longer stand. One that an earlier release undid is not counted, and so seems to stand. */
  readonly undone: number;
  /** One of those had been answered, or may have been. */
  readonly wasAnswered: boolean;
  readonly keptFor: LastingReason | undefined;
}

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
