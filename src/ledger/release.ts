// What can follow a keyed grant: its confirmation, its release or its lapse.
import type { GameServer } from '../model/game-server.js';
import type { KeyedGrant, Undoing } from '../model/ledger-types.js';
import { hasAmpleRoom } from './annotation-room.js';
import { recordOf, type GrantId } from './grants.js';
import { markOf } from './hash.js';
import { CONFIRMER, wasConfirmedByCall } from './holders.js';
import { onlyFilled, withoutMarks } from './holdings.js';
import { holdingsOf } from './keyed-records.js';
import { inUse, isInUse, withRecord } from './ledger.js';
import { asRestored, countUndone, keptFor, type Recorded } from './match.js';
import { absentees, awaitedLabels, hasArrivals, isPending } from './pending.js';
import { afterUndoing, KEEP_REASONS, type Circumstances, type KeepReason, type Verdict } from './shutdown-guard.js';
import { removeValues, restoreValues, reverseCounts } from './undo.js';

export interface Released {
  readonly server: GameServer;
  /** "partial": only the players who never arrived were released, and the grant stands. */
  readonly outcome: 'shutdown' | 'returned' | 'partial';
  /** How many players those were. */
  readonly absent?: number;
  /** Set if the outcome is "returned", unless the server ends after the quiet time. */
  readonly keptBecause?: KeepReason | undefined;
  /** What could not be undone, and why. */
  readonly kept: readonly string[];
}

export const needsConfirming = (record: KeyedGrant): boolean =>
  record.pending !== undefined || !wasConfirmedByCall(record);

function changeRecord(server: GameServer, id: GrantId, change: (record: KeyedGrant) => KeyedGrant) {
  const { ledger } = server;
  const record = recordOf(server, id);
  return ledger && record && { ...server, ledger: withRecord(ledger, change(record)) };
}

/** A caller is about to be told of the grant, so nothing may give it back. Undefined if it is gone. */
export const markAnswered = (server: GameServer, id: GrantId): GameServer | undefined =>
  changeRecord(server, id, inUse);

/** Undefined if the grant is gone. */
export const confirm = (server: GameServer, id: GrantId, by: 'call' | 'game'): GameServer | undefined =>
  changeRecord(server, id, (record) => ({
    ...(by === 'call' ? inUse(record, CONFIRMER) : record),
    pending: undefined,
  }));

function released({ server, keptBecause }: Verdict, kept: readonly string[]): Released {
  if (server.state === 'Shutdown') return { server, outcome: 'shutdown', kept: [] };
  const why = keptBecause ? [`the server stays Allocated (${keptBecause}): ${KEEP_REASONS[keptBecause]}`] : [];
  return { server, outcome: 'returned', keptBecause, kept: [...kept, ...why] };
}

function undo(standing: Recorded, record: KeyedGrant, by: Undoing, circumstances: Circumstances): Released {
  const wasAnswered = by === 'release' || !record.pending?.holdsReply || isInUse(record);
  const keyed = standing.ledger.keyed.filter((each) => each !== record);
  const server = {
    ...standing,
    ledger: countUndone({ ...standing.ledger, keyed }, wasAnswered, awaitedLabels(record)),
  };
  const holdings = holdingsOf(record);
  const end = (undone: Recorded, kept: string[]) => released(afterUndoing(undone, by, circumstances), kept);
  if (!holdings)
    return end(server, ['counters and lists stay as they are: what the grant changed was too large to record']);

  const { server: removed, kept } = removeValues(server, record.serial, holdings, () => true);
  if (record.serial <= server.ledger.doubted) {
    // A value says whose it is, and a count does not.
    if (holdings.counts.length > 0 || holdings.hasDeleted)
      kept.push('only list values and their tied counters were undone: the grant may belong to an earlier match');
    return end(removed, kept);
  }
  if (!record.effects && holdings.hasDeleted) kept.push('deleted values stay deleted: they were too large to record');
  return end(restoreValues(reverseCounts(removed, holdings.counts), record, kept), kept);
}

/** Undoes a grant, however many calls were answered with it, and frees its key. Undefined if it is gone. */
export function release(
  server: GameServer,
  id: GrantId,
  { keepServer, ...circumstances }: Circumstances & { readonly keepServer?: boolean } = {},
): Released | undefined {
  const { ledger } = server;
  const record = recordOf(server, id);
  if (!ledger || !record) return undefined;
  return undo(
    { ...server, ledger: keepServer ? keptFor(ledger, 'keep_server') : ledger },
    record,
    'release',
    circumstances,
  );
}

/** Ends a grant that nothing confirmed in time. Undefined if it is gone or confirmed. */
export function lapse(server: GameServer, id: GrantId, circumstances: Circumstances = {}): Released | undefined {
  const { ledger } = server;
  const record = recordOf(server, id);
  if (!ledger || !record || !isPending(record)) return undefined;
  const { awaited } = record.pending ?? {};
  const { holdings } = record;
  if (!awaited || !holdings || !hasArrivals(server, record))
    return undo({ ...server, ledger }, record, 'lapse', circumstances);

  const absent = new Set(absentees(server, awaited));
  const isAbsent = (_list: string, mark: string) => absent.has(mark);
  const remaining = {
    ...holdings,
    added: withoutMarks(holdings.added, isAbsent),
    shared: onlyFilled(withoutMarks(holdings.shared, isAbsent)),
  };
  const listed = hasAmpleRoom(server) ? (server.lists.get(awaited.list)?.values ?? []) : [];
  const lapsed = { count: absent.size, values: listed.filter((value) => absent.has(markOf(value))) };
  const standing = withRecord(ledger, { ...inUse(record), pending: undefined, holdings: remaining, lapsed });
  const noted = circumstances.isRestored ? asRestored(standing) : standing;
  const removed = removeValues({ ...server, ledger: noted }, record.serial, holdings, (mark) => absent.has(mark));
  return { ...removed, outcome: 'partial', absent: absent.size };
}
