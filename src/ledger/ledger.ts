import { generationAfter, stampOf, type GameServer } from '../model/game-server.js';
import type { KeyedGrant, Ledger } from '../model/ledger-types.js';
import { afterGameWrote, afterUsherWrote, UNTOUCHED } from './authorship.js';
import { hashUid } from './hash.js';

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
    keptFor: undefined,
    generation: undefined,
    uid: undefined,
    authorship: afterGameWrote(server, UNTOUCHED),
    unknown: {},
    keyed: [],
    touched: [],
  };

/** `after` as it is stored by a write that is based on `before`. */
export function signed(before: GameServer, after: GameServer, write: WriteId): GameServer {
  const ledger = ledgerOf(after, write);
  const others = ledger.writers.filter(([replica]) => replica !== write.replica).slice(0, WRITERS_REMEMBERED - 1);
  const generation = generationAfter(before, after);
  return {
    ...after,
    generation,
    hasCopiedLedger: false,
    ledger: {
      ...ledger,
      writers: [[write.replica, write.number], ...others],
      // `overtaken` says by now whether it was someone else's.
      stamp: stampOf(after) ?? ledger.stamp,
      generation,
      uid: hashUid(after.uid),
      authorship: afterUsherWrote(before, after, ledger.authorship),
    },
  };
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
export const inUse = (record: KeyedGrant, user = PERMANENT_HOLDER): KeyedGrant => ({
  ...record,
  holders: [...new Set([...record.holders, PERMANENT_HOLDER, user])],
});

export const endGrantsThrough = (ledger: Ledger, serial: number): Ledger =>
  serial <= ledger.ended
    ? ledger
    : {
        ...ledger,
        ended: serial,
        opened: false,
        match: undefined,
        keptFor: undefined,
        authorship: UNTOUCHED,
        unknown: { ...ledger.unknown, match: undefined },
        keyed: ledger.keyed.filter((grant) => grant.serial > serial),
        touched: ledger.touched.filter(([, toucher]) => toucher > serial),
      };
