import type { GameServer } from '../model/game-server.js';
import type { LastingReason, Match, Ledger } from '../model/ledger-types.js';

/** A server that has a ledger. */
export type Recorded = GameServer & { readonly ledger: Ledger };

export const newMatch = (openedEmpty: boolean, undone = 0, opener?: Match['opener']): Match => ({
  opener,
  openedEmpty,
  undone,
  wasAnswered: false,
  awaitedLabels: undefined,
  ending: undefined,
});

/** Undefined if Usher did not open the server. */
export const standingGrants = ({ match, serial, ended }: Ledger): number | undefined =>
  match && serial - ended - match.undone;

/** The ledger once one more grant no longer stands. */
export function countUndone(ledger: Ledger, wasAnswered: boolean, labels?: Match['awaitedLabels']): Ledger {
  const { match } = ledger;
  if (!match) return ledger;
  return {
    ...ledger,
    match: {
      ...match,
      undone: match.undone + 1,
      wasAnswered: match.wasAnswered || wasAnswered,
      awaitedLabels: labels ?? match.awaitedLabels,
    },
  };
}

export const withEnding = (ledger: Ledger, ending: Match['ending']): Ledger =>
  !ledger.match || ledger.match.ending === ending ? ledger : { ...ledger, match: { ...ledger.match, ending } };

/** `keep_server` also keeps an empty server from being reclaimed, so no other reason replaces it. */
export const keptFor = (ledger: Ledger, reason: LastingReason): Ledger =>
  ledger.keptFor === 'keep_server' ? ledger : { ...ledger, keptFor: reason };

/** A backup or a saved copy may lack both grants and players. */
export const asRestored = (ledger: Ledger): Ledger => ({
  ...keptFor(ledger, 'restored'),
  authorship: { ...ledger.authorship, isUnheard: true },
});
