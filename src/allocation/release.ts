// What can follow a keyed grant: its confirmation, its release or its lapse.
import type { GameServer } from './game-server.js';
import { recordOf, type GrantId } from './grants.js';
import { onlyFilled, withoutMarks, type Holdings } from './holdings.js';
import { holdingsOf } from './keyed-records.js';
import { endGrantsThrough, inUse, PERMANENT_HOLDER, withRecord, type KeyedGrant, type Ledger } from './ledger.js';
import { absentees, hasArrivals, isPending } from './pending.js';
import { removeValues, restoreValues, reverseCounts } from './undo.js';

export interface Released {
  readonly server: GameServer;
  /** "partial": only the players who never arrived were released, and the grant stands. */
  readonly outcome: 'shutdown' | 'returned' | 'partial';
  /** How many players those were. */
  readonly absent?: number;
  /** What could not be undone, and why. */
  readonly kept: readonly string[];
}

export const needsConfirming = ({ pending, holders }: KeyedGrant): boolean =>
  pending !== undefined || !holders.includes(PERMANENT_HOLDER);

/** Undefined if the grant is gone. */
export function confirm(server: GameServer, id: GrantId, by: 'call' | 'game'): GameServer | undefined {
  const { ledger } = server;
  const record = recordOf(server, id);
  if (!ledger || !record) return undefined;
  return { ...server, ledger: withRecord(ledger, { ...(by === 'call' ? inUse(record) : record), pending: undefined }) };
}

/** Whether the counters and lists that the grant changed show anyone, once it is undone. */
function showsOthers({ counters, lists }: GameServer, { counts, added, shared }: Holdings): boolean {
  const changes = [...counts, ...added.flatMap(({ tied }) => tied.map((counter) => [counter, 1n] as const))];
  const isInUse = ([key, change]: readonly [string, bigint]) => {
    const counter = counters.get(key);
    return counter !== undefined && counter.count !== (change > 0n ? 0n : counter.capacity);
  };
  return changes.some(isInUse) || [...added, ...shared].some(({ list }) => lists.get(list)?.values.length);
}

/** How many grants stand, if Usher took the server from Ready and nobody else has allocated it since. */
function standingGrants({ soleGrants, opened, overtaken, serial, ended, undone }: Ledger): number | undefined {
  if (soleGrants > 0) return soleGrants;
  return opened && overtaken <= ended && undone ? serial - ended - undone : undefined;
}

/** Undoes a grant, however many calls were answered with it, and frees its key. Undefined if it is gone. */
export function release(server: GameServer, id: GrantId, keepServer = false): Released | undefined {
  const record = recordOf(server, id);
  if (!server.ledger || !record) return undefined;
  const { serial, ended, keyed, doubted } = server.ledger;
  const standing = standingGrants(server.ledger);
  const ledger: Ledger = {
    ...server.ledger,
    keyed: keyed.filter((each) => each !== record),
    // A grant here has been answered, so no give-back may end the match.
    soleGrants: 0,
    undone: standing === undefined ? undefined : serial - ended - standing + 1,
  };

  const holdings = record.serial > doubted ? holdingsOf(record) : undefined;
  if (!holdings) {
    const cause =
      record.serial > doubted
        ? 'what the grant changed was too large to record'
        : 'the grant may belong to an earlier match';
    return {
      server: { ...server, ledger },
      outcome: 'returned',
      kept: [`counters and lists stay as they are: ${cause}`],
    };
  }
  const removed = removeValues(server, ledger, record.serial, holdings, () => true);
  const undone = reverseCounts(removed.server, holdings);
  if (standing === 1 && !keepServer && !showsOthers(undone, holdings)) {
    return {
      server: { ...undone, state: 'Shutdown', ledger: endGrantsThrough(ledger, serial) },
      outcome: 'shutdown',
      kept: [],
    };
  }
  const { kept } = removed;
  if (!record.effects && holdings.hasDeleted) kept.push('deleted values stay deleted: they were too large to record');
  return {
    server: { ...restoreValues(undone, ledger, record, kept), ledger: removed.ledger },
    outcome: 'returned',
    kept,
  };
}

/** Ends a grant that nothing confirmed in time. Undefined if it is gone or confirmed. */
export function lapse(server: GameServer, id: GrantId): Released | undefined {
  const { ledger } = server;
  const record = recordOf(server, id);
  if (!ledger || !record || !isPending(record)) return undefined;
  const { awaited } = record.pending ?? {};
  const { holdings } = record;
  if (!awaited || !holdings || !hasArrivals(server, record)) return release(server, id);

  const absent = new Set(record.serial > ledger.doubted ? absentees(server, awaited) : []);
  const isAbsent = (_list: string, mark: string) => absent.has(mark);
  const remaining = {
    ...holdings,
    added: withoutMarks(holdings.added, isAbsent),
    shared: onlyFilled(withoutMarks(holdings.shared, isAbsent)),
  };
  const standing = withRecord(ledger, { ...inUse(record), pending: undefined, holdings: remaining });
  const removed = removeValues(server, standing, record.serial, holdings, (mark) => absent.has(mark));
  return {
    server: { ...removed.server, ledger: removed.ledger },
    outcome: 'partial',
    absent: absent.size,
    kept: removed.kept,
  };
}
