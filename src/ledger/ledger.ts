import { LAST_ALLOCATED, type GameServer } from '../model/game-server.js';
import type { KeyedGrant, Ledger } from '../model/ledger-types.js';
import { keptFor } from './match.js';
import { hasArrivals, isConfirmedByGame, isPending } from './pending.js';

export const KEYS_REMEMBERED = 256;
export const VALUES_REMEMBERED = 256;
const WRITERS_REMEMBERED = 16;
/** A holder that never lets go: whoever has used the grant, and every holder beyond the few that it lists. */
export const PERMANENT_HOLDER = '*';

/** Identifies one attempt at a write. */
export interface WriteId {
  readonly replica: string;
  readonly number: number;
}

/** The server's ledger, or a new one that `write` would start. */
export const ledgerOf = (server: GameServer, write: WriteId): Ledger =>
  server.ledger ?? {
    origin: `${write.replica.slice(-6)}${write.number.toString(36)}`,
    writers: [],
    serial: 0,
    ended: 0,
    opened: false,
    overtaken: 0,
    doubted: 0,
    stamp: '',
    match: undefined,
    keyed: [],
    touched: [],
  };

export function signed(server: GameServer, write: WriteId): GameServer {
  const ledger = ledgerOf(server, write);
  const others = ledger.writers.filter(([replica]) => replica !== write.replica).slice(0, WRITERS_REMEMBERED - 1);
  return { ...server, ledger: { ...ledger, writers: [[write.replica, write.number], ...others] } };
}

export const lastWriteBy = (server: GameServer, replica: string): number | undefined =>
  server.ledger?.writers.find(([name]) => name === replica)?.[1];

/** Whether the write is, or may be, part of this version's past. A ledger can rule out only a recent writer's. */
export function mayFollow({ ledger }: GameServer, { replica, number }: WriteId): boolean {
  const newest = ledger?.writers.find(([name]) => name === replica)?.[1];
  return newest === undefined ? !ledger || ledger.writers.length >= WRITERS_REMEMBERED : newest >= number;
}

/** Replaces the record that has the same serial. */
export const withRecord = (ledger: Ledger, record: KeyedGrant): Ledger => ({
  ...ledger,
  keyed: ledger.keyed.map((each) => (each.serial === record.serial ? record : each)),
});

export const isInUse = ({ holders }: KeyedGrant): boolean => holders.includes(PERMANENT_HOLDER);

/** Someone has used the grant, so it is no longer a call's to give back. */
export const inUse = (record: KeyedGrant): KeyedGrant => ({
  ...record,
  holders: [...new Set([...record.holders, PERMANENT_HOLDER])],
});

/** Marks the pending grants that the game confirms in this version, or that were confirmed in an earlier one. */
function noteConfirmations(server: GameServer, ledger: Ledger, known: Ledger | undefined): Ledger {
  if (!ledger.keyed.some(isPending)) return ledger;
  const confirmed = new Set(known?.keyed.filter((record) => !isPending(record)).map(({ serial }) => serial));
  const keyed = ledger.keyed.map((record) => {
    const { pending, serial } = record;
    const isMet = pending && (confirmed.has(serial) || isConfirmedByGame(server, pending));
    if (!isMet) return record;
    // Labels show that a map has loaded, but not that anyone was told of the server.
    return { ...(hasArrivals(server, record) ? inUse(record) : record), pending: { ...pending, isMet } };
  });
  return { ...ledger, keyed };
}

export const endGrantsThrough = (ledger: Ledger, serial: number): Ledger =>
  serial <= ledger.ended
    ? ledger
    : {
        ...ledger,
        ended: serial,
        opened: false,
        match: undefined,
        keyed: ledger.keyed.filter((grant) => grant.serial > serial),
        touched: ledger.touched.filter(([, toucher]) => toucher > serial),
      };

/**
 * Whether someone else has allocated the server, and it may have been Ready in between without a trace. Where Usher
 * took it from Ready, `stateSetElsewhere` would show that, so a game's own `sdk.Allocate()` is no cause for doubt.
 */
export const mayHideReuse = ({ ledger, annotations }: GameServer): boolean =>
  ledger !== undefined && !ledger.opened && ledger.stamp !== annotations.get(LAST_ALLOCATED);

/**
 * In place of an old copy that someone else has written back. The counters and lists may have gone back with it, so
 * what was known stands, but nothing lapses and the server is kept. If nothing was known, the copy's grants have ended.
 */
function insteadOfCopy(copy: Ledger, previous: Ledger | undefined): Ledger {
  if (previous?.origin !== copy.origin) return endGrantsThrough(copy, copy.serial);
  const keyed = previous.keyed.map((record) => ({ ...inUse(record), pending: undefined }));
  return keptFor({ ...previous, keyed, doubted: previous.serial }, 'restored');
}

/**
 * Other writers never update the ledger, so this adds what their changes mean for it.
 * `afterGap` says that versions between the one that had `previous` and `server` may have gone unseen.
 */
export function interpret(server: GameServer, previous: Ledger | undefined, afterGap: boolean): GameServer {
  let { ledger } = server;
  if (!ledger) return server;
  if (server.ledgerSetElsewhere) ledger = insteadOfCopy(ledger, afterGap ? undefined : previous);

  // What was known of a later ledger says nothing about the grants that follow an earlier one.
  const known = previous?.origin === ledger.origin && previous.serial <= ledger.serial ? previous : undefined;
  const hasLeftAllocated = server.state !== 'Allocated' || (ledger.opened && server.stateSetElsewhere);
  ledger = endGrantsThrough(ledger, hasLeftAllocated ? ledger.serial : (known?.ended ?? 0));
  if (ledger.stamp !== server.annotations.get(LAST_ALLOCATED)) ledger = { ...ledger, overtaken: ledger.serial };
  const doubted = Math.max(known?.doubted ?? 0, afterGap && mayHideReuse(server) ? ledger.serial : 0);
  if (doubted > ledger.doubted) ledger = { ...ledger, doubted };
  ledger = noteConfirmations(server, ledger, known);
  return ledger === server.ledger ? server : { ...server, ledger };
}
