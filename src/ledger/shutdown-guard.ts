// The one rule for ending a server, and the only code that does. Usher cannot see players, so it needs evidence that a
// server is unused. A want of evidence that it is used is not enough.
import type { GameServer } from '../model/game-server.js';
import type { Holdings } from '../model/ledger-types.js';
import { endGrantsThrough } from './ledger.js';
import { occupancyOf, standingGrants } from './match.js';

/** Why a server stays Allocated. The keys are a metric's label values. */
export const KEEP_REASONS = {
  not_opened: 'Usher has no record of taking it from Ready',
  allocated_elsewhere: 'someone else has allocated it since Usher did',
  other_grants: 'another grant stands on it',
  answered: 'another grant in this match was answered',
  keep_server: 'a release in this match asked for keepServer',
  clipped: 'a counter had less in it than a grant had added, so it cannot be trusted',
  restored: 'its ledger was put back from a backup or a saved copy',
  in_use: 'its counters and lists are not back where they stood when Usher took it',
  opening_unknown: 'it is not known where its counters and lists stood when Usher took it',
  no_owner: 'no Fleet would replace it',
  unheard: 'its game may be cut off, so the grant is undone once the game has had time to speak',
} as const;
export type KeepReason = keyof typeof KEEP_REASONS;

/** What was just undone. A withdrawal and the removal of a duplicate are give-backs. */
export interface Undoing {
  readonly by: 'release' | 'lapse' | 'giveBack';
  readonly holdings: Holdings | undefined;
}

/** Where the opening values are unknown, "empty" stands in for what the grant raised, and for nothing else. */
function judgeByHoldings({ counters, lists }: GameServer, holdings: Holdings | undefined): KeepReason | undefined {
  const { counts = [], added = [] } = holdings ?? {};
  const raised = new Set(counts.flatMap(([key, change]) => (change > 0n ? [key] : [])));
  for (const { tied } of added) for (const key of tied) raised.add(key);
  const filled = new Set(holdings?.hasDeleted ? [] : added.map(({ list }) => list));
  if ([...counters.keys()].some((key) => !raised.has(key)) || [...lists.keys()].some((key) => !filled.has(key)))
    return 'opening_unknown';
  return undefined;
}

/** Undefined if the server may end. `server` has the grant undone already. */
export function reasonToKeep(server: GameServer, { by, holdings }: Undoing): KeepReason | undefined {
  const { ledger } = server;
  if (!ledger?.match) return 'not_opened';
  const { match } = ledger;
  if (match.keptFor) return match.keptFor;
  if (ledger.overtaken > ledger.ended) return 'allocated_elsewhere';
  if (standingGrants(ledger) !== 0) return 'other_grants';
  if (by === 'giveBack' && match.wasAnswered) return 'answered';
  const unknown = match.opening === undefined ? judgeByHoldings(server, holdings) : undefined;
  if (unknown) return unknown;
  if (occupancyOf(server) !== (match.opening ?? '')) return 'in_use';
  return server.isOwned || by === 'release' ? undefined : 'no_owner';
}

export interface Verdict {
  readonly server: GameServer;
  /** Undefined if the server was shut down. */
  readonly keptBecause: KeepReason | undefined;
}

export function shutDownIfUnused(server: GameServer, undoing: Undoing): Verdict {
  const { ledger } = server;
  const keptBecause = reasonToKeep(server, undoing);
  if (keptBecause || !ledger) return { server, keptBecause };
  return { server: { ...server, state: 'Shutdown', ledger: endGrantsThrough(ledger, ledger.serial) }, keptBecause };
}
