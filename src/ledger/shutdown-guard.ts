// The one rule for ending a server. Usher cannot see players, so it needs a fact that says that a server is empty. A want
// of evidence that it is used is not enough. See docs/endings.md.
import { endingRuleOf, type EndingRule } from '../model/ending-rule.js';
import { hasCountersOrLists, type EndingAnnotations, type GameServer } from '../model/game-server.js';
import { matchesLabels } from '../model/labels.js';
import { UNDOINGS, type Undoing } from '../model/ledger-types.js';
import { emptinessOf } from './emptiness.js';
import { endGrantsThrough } from './ledger.js';
import { asRestored, standingGrants, withEnding, type Recorded } from './match.js';
import { isPending } from './pending.js';

/** Why a server stays Allocated. The keys are a metric's label values. */
export const KEEP_REASONS = {
  not_opened: 'Usher has no record of taking it from Ready',
  allocated_elsewhere: 'someone else has allocated it since Usher did',
  other_grants: 'another grant stands on it',
  keep_server: 'a release in this match asked for keepServer',
  restored: 'it may have been put back from a backup or a saved copy',
  in_use: 'its counters or lists show somebody',
  not_counted: 'its game has written its counters or lists, and it was Usher that brought them to zero',
  opening_unknown: 'its counters and lists did not begin at zero, so zero may not mean empty',
  bad_annotation: 'its annotation usher.dev/players names a counter or list that it does not have',
  label_shown: 'its game has shown the labels that a grant was waiting for',
  never_counted: 'no server of its build has been seen to count a player',
  only_reported: 'it has no usher.dev/empty-for',
  no_owner: 'no Fleet would replace it',
} as const;
export type KeepReason = keyof typeof KEEP_REASONS;

/** Why a server ends. "empty_for" is the annotation. */
export const ENDING_CAUSES = [...UNDOINGS, 'empty_for'] as const;
export type EndingCause = (typeof ENDING_CAUSES)[number];

/** Undefined if the server may end for that cause. It says nothing of when. */
export function reasonToKeep(server: GameServer, cause: EndingCause, rule: EndingRule): KeepReason | undefined {
  const { ledger } = server;
  if (ledger?.keptFor === 'keep_server') return 'keep_server';
  if (cause === 'empty_for') {
    if (ledger?.keyed.some(isPending)) return 'other_grants';
  } else {
    if (!ledger?.match) return 'not_opened';
    if (ledger.keptFor) return ledger.keptFor;
    if (ledger.overtaken > ledger.ended) return 'allocated_elsewhere';
    if (standingGrants(ledger) !== 0) return 'other_grants';
    const { awaitedLabels } = ledger.match;
    if (awaitedLabels && matchesLabels(awaitedLabels, server.labels)) return 'label_shown';
  }
  const emptiness = emptinessOf(server, rule);
  if (emptiness.answer !== 'empty') return emptiness.answer === 'occupied' ? 'in_use' : emptiness.doubt;
  return server.owner !== undefined || cause === 'release' ? undefined : 'no_owner';
}

export const shutDown = ({ ledger, ...server }: GameServer): GameServer => ({
  ...server,
  state: 'Shutdown',
  ledger: ledger && endGrantsThrough(ledger, ledger.serial),
});

/** What a replica knows beside the server. */
export interface Circumstances {
  /** "unknown" until Fleets have been loaded. */
  readonly fleet?: EndingAnnotations | 'unknown' | undefined;
  readonly hasNoQuietTime?: boolean;
  /** The server may come from a backup, and its ledger does not say so yet. */
  readonly isRestored?: boolean;
}

/** With neither a Shutdown nor `keptBecause`, the server ends after the quiet time. */
export interface Verdict {
  readonly server: GameServer;
  readonly keptBecause: KeepReason | undefined;
}

/** No caller knows of the server, or its game has no way to object. */
function hasNothingToHear(server: Recorded, by: Undoing): boolean {
  const { wasAnswered, awaitedLabels } = server.ledger.match ?? {};
  return !wasAnswered || (by !== 'give_back' && !hasCountersOrLists(server) && !awaitedLabels);
}

/** Decides about a server whose grant has just been undone. */
export function afterUndoing(undone: Recorded, by: Undoing, circumstances: Circumstances): Verdict {
  const { fleet, hasNoQuietTime, isRestored } = circumstances;
  const server = isRestored ? { ...undone, ledger: asRestored(undone.ledger) } : undone;
  const keptBecause = reasonToKeep(server, by, endingRuleOf(server, fleet === 'unknown' ? undefined : fleet));
  if (keptBecause) return { server, keptBecause };
  const endsAtOnce = fleet !== 'unknown' && (hasNoQuietTime === true || hasNothingToHear(server, by));
  return { server: endsAtOnce ? shutDown(server) : { ...server, ledger: withEnding(server.ledger, by) }, keptBecause };
}
