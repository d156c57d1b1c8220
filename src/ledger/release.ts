// What can follow a keyed grant: its confirmation, its release or its lapse.
import { hasCountersOrLists, type GameServer } from '../model/game-server.js';
import type { KeyedGrant, LastingReason } from '../model/ledger-types.js';
import { hasAmpleRoom } from './annotation-room.js';
import { recordOf, type GrantId } from './grants.js';
import { markOf } from './hash.js';
import { onlyFilled, withoutMarks } from './holdings.js';
import { holdingsOf } from './keyed-records.js';
import { inUse, isInUse, withRecord } from './ledger.js';
import { countUndone, keptFor } from './match.js';
import { absentees, hasArrivals, isPending } from './pending.js';
import { KEEP_REASONS, shutDownIfUnused, type KeepReason, type Undoing, type Verdict } from './shutdown-guard.js';
import { removeValues, restoreValues, reverseCounts, type Recorded } from './undo.js';

/** No hash of a key has this character. */
const NO_KEY = '~';

export interface Released {
  readonly server: GameServer;
  /** "partial": only the players who never arrived were released, and the grant stands. */
  readonly outcome: 'shutdown' | 'returned' | 'partial';
  /** How many players those were. */
  readonly absent?: number;
  /** Set if the outcome is "returned". */
  readonly keptBecause?: KeepReason | undefined;
  /** What could not be undone, and why. */
  readonly kept: readonly string[];
}

export interface ReleaseOptions {
  /** Keeps the server for the rest of its match. */
  readonly keepFor?: LastingReason | undefined;
  /** Set while the game may be cut off: for how much longer, and the time now. */
  readonly unheard?: { readonly forMs: number; readonly now: number } | undefined;
}

export const needsConfirming = (record: KeyedGrant): boolean => record.pending !== undefined || !isInUse(record);

/** Its key is free already, and its seats wait for the game to be heard. */
export const isPostponedRelease = ({ keyHash }: KeyedGrant): boolean => keyHash.startsWith(NO_KEY);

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
  changeRecord(server, id, (record) => ({ ...(by === 'call' ? inUse(record) : record), pending: undefined }));

const released = ({ server, keptBecause }: Verdict, kept: readonly string[] = []): Released =>
  keptBecause
    ? {
        server,
        outcome: 'returned',
        keptBecause,
        kept: [...kept, `the server stays Allocated (${keptBecause}): ${KEEP_REASONS[keptBecause]}`],
      }
    : { server, outcome: 'shutdown', kept: [] };

function withoutGrant(server: GameServer, id: GrantId, keepFor?: LastingReason) {
  const { ledger } = server;
  const record = recordOf(server, id);
  if (!ledger || !record) return undefined;
  const keyed = ledger.keyed.filter((each) => each !== record);
  return { record, rest: { ...server, ledger: keptFor(countUndone({ ...ledger, keyed }, true), keepFor) } };
}

function undo(server: Recorded, record: KeyedGrant, by: Undoing['by']): Released {
  const holdings = holdingsOf(record);
  const end = (undone: GameServer, kept: string[]) => released(shutDownIfUnused(undone, { by, holdings }), kept);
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

/**
 * A sidecar that is cut off may yet count the same players out, or count others in. So the seats pass to a new grant
 * that no key leads to, and that lapses once the game can have been heard.
 */
function postpone(
  server: Recorded,
  record: KeyedGrant,
  { forMs, now }: NonNullable<ReleaseOptions['unheard']>,
): Released {
  const { ledger } = server;
  const serial = ledger.serial + 1;
  const heir: KeyedGrant = {
    ...inUse(record),
    serial,
    keyHash: `${NO_KEY}${ledger.origin}.${serial}`,
    grantedAt: Math.round(now),
    pending: { withinMs: Math.ceil(forMs) },
    lapsed: undefined,
  };
  const postponed = { ...server, ledger: { ...ledger, serial, keyed: [...ledger.keyed, heir] } };
  return released({ server: postponed, keptBecause: 'unheard' });
}

/** Undoes a grant, however many calls were answered with it, and frees its key. Undefined if it is gone. */
export function release(
  server: GameServer,
  id: GrantId,
  { keepFor, unheard }: ReleaseOptions = {},
): Released | undefined {
  const { record, rest } = withoutGrant(server, id, keepFor) ?? {};
  if (!record || !rest) return undefined;
  const mustWait = unheard && hasCountersOrLists(server) && record.serial > rest.ledger.doubted;
  return mustWait ? postpone(rest, record, unheard) : undo(rest, record, 'release');
}

/** Ends a grant that nothing confirmed in time. Undefined if it is gone or confirmed. */
export function lapse(server: GameServer, id: GrantId): Released | undefined {
  const { ledger } = server;
  const { record, rest } = withoutGrant(server, id) ?? {};
  if (!ledger || !record || !rest || !isPending(record)) return undefined;
  const { awaited } = record.pending ?? {};
  const { holdings } = record;
  if (!awaited || !holdings || !hasArrivals(server, record))
    return undo(rest, record, isPostponedRelease(record) ? 'release' : 'lapse');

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
  const removed = removeValues({ ...server, ledger: standing }, record.serial, holdings, (mark) => absent.has(mark));
  return { ...removed, outcome: 'partial', absent: absent.size };
}
