// The one verdict on whether anybody is on a server. It needs the stored server alone, so every replica agrees.
import { PLAYERS_ANNOTATION, type EndingRule } from '../model/ending-rule.js';
import { filledPaths, hasCountersOrLists, pathsNamed, type GameServer } from '../model/game-server.js';
import { UNTOUCHED } from './authorship.js';
import { standingGrants } from './match.js';

export type Doubt = 'bad_annotation' | 'restored' | 'not_opened' | 'other_grants' | 'opening_unknown' | 'not_counted';

export type Emptiness =
  | { readonly answer: 'empty' }
  | { readonly answer: 'occupied' }
  | { readonly answer: 'unknown'; readonly doubt: Doubt };

const EMPTY = { answer: 'empty' } as const;
const OCCUPIED = { answer: 'occupied' } as const;
const unknown = (doubt: Doubt) => ({ answer: 'unknown', doubt }) as const;

/** `server` has been interpreted, and may have changes of Usher's that are yet to be written. */
export function emptinessOf(server: GameServer, { players, problem }: EndingRule): Emptiness {
  const { ledger } = server;
  const { hasGameWritten, shown, zeroed, isUnheard } = ledger?.authorship ?? UNTOUCHED;
  if (problem?.annotation === PLAYERS_ANNOTATION) return unknown('bad_annotation');
  if (isUnheard) return unknown('restored');
  if (!players) {
    if (!ledger?.match) return unknown('not_opened');
    if (standingGrants(ledger) !== 0) return unknown('other_grants');
    if (!hasGameWritten || !hasCountersOrLists(server)) return EMPTY;
  }

  const named = players && pathsNamed(players);
  const counts = (path: string) => named?.includes(path) ?? true;
  if (filledPaths(server).some(counts)) return OCCUPIED;
  if (shown.some(counts) || zeroed.some(counts)) return unknown('not_counted');
  // A counter that began above zero may count free rooms, and then zero means full.
  return players || ledger?.match?.openedEmpty ? EMPTY : unknown('opening_unknown');
}
