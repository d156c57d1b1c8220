import type { Authorship, Effects, KeyedGrant, Ledger } from '../model/ledger-types.js';
import { UNTOUCHED } from './authorship.js';
import { KnownRows } from './known-rows.js';
import { newMatch } from './match.js';
import { array, rows, text, texts, unlessEmpty, whole } from './stored-json.js';

export const LEDGER_ANNOTATION = 'usher.dev/grants';
const FORMAT = 1;
const MAX_EFFECTS_BYTES = 200;

const encodeEffects = ({ counts, lists }: Effects): unknown[] => [
  ...counts.map(([key, change]) => [key, String(change)]),
  ...lists,
];

export const effectsBytes = (effects: Effects | undefined): number =>
  effects ? Buffer.byteLength(JSON.stringify(encodeEffects(effects))) : 0;

/** The effects, if they are small enough to keep beside a key. */
export const storable = (effects: Effects): Effects | undefined =>
  effectsBytes(effects) <= MAX_EFFECTS_BYTES ? effects : undefined;

const encodeAuthorship = ({ hasGameWritten, isUnheard, changedByUsher, shown, zeroed }: Authorship) => [
  Number(hasGameWritten),
  Number(isUnheard),
  changedByUsher,
  shown,
  zeroed,
];

const decodeAuthorship = ([hasGameWritten, isUnheard, changedByUsher, shown, zeroed]: unknown[]): Authorship => ({
  hasGameWritten: hasGameWritten !== 0,
  isUnheard: isUnheard !== 0,
  changedByUsher: texts(changedByUsher),
  shown: texts(shown),
  zeroed: texts(zeroed),
});

export function encodeLedger({ keyed, touched, match, keptFor, authorship, unknown, ...plain }: Ledger): string {
  return JSON.stringify({
    v: FORMAT,
    ...plain,
    // The format requires it.
    soleGrants: 0,
    authorship: authorship === UNTOUCHED ? undefined : encodeAuthorship(authorship),
    touched,
    keyed: keyed.map(({ serial, keyHash, requestHash, holders, effects }) => [
      serial,
      keyHash,
      requestHash,
      holders,
      effects ? encodeEffects(effects) : null,
    ]),
    ...unknown.grants,
  });
}

function decodeEffects(stored: unknown[][]): Effects {
  return {
    counts: stored.filter((row) => row.length === 2).map(([key, change]) => [text(key), BigInt(text(change))]),
    lists: stored
      .filter((row) => row.length !== 2)
      .map(([key, added, removed]) => [text(key), texts(added), texts(removed)]),
  };
}

const decodeGrant = ([serial, keyHash, requestHash, holders, effects]: unknown[]): KeyedGrant => ({
  serial: whole(serial),
  keyHash: text(keyHash),
  requestHash: text(requestHash),
  holders: texts(holders),
  effects: effects === null ? undefined : decodeEffects(rows(effects)),
});

const keyedRows = new KnownRows<KeyedGrant>('keyed');

/** An unreadable ledger counts as none. That is the safe side: nothing on such a server is given back. */
export function decodeLedger(annotation: string | undefined): Ledger | undefined {
  if (annotation === undefined) return undefined;
  try {
    const { fields: stored, rows: grants } = keyedRows.parse(annotation);
    const { v, origin, writers, serial, ended, opened, overtaken, doubted, stamp, soleGrants, ...more } = stored;
    const { generation, uid, authorship, keyed, touched, ...rest } = more;
    if (v !== FORMAT) return undefined;
    const undone = Math.max(0, whole(serial) - whole(ended) - whole(soleGrants));
    return {
      origin: text(origin),
      writers: rows(writers).map(([replica, write]) => [text(replica), whole(write)]),
      serial: whole(serial),
      ended: whole(ended),
      opened: opened === true,
      overtaken: whole(overtaken),
      doubted: whole(doubted),
      stamp: text(stamp),
      match: soleGrants === 0 ? undefined : newMatch(false, undone),
      keptFor: undefined,
      generation: generation === undefined ? undefined : whole(generation),
      uid: uid === undefined ? undefined : text(uid),
      authorship: authorship === undefined ? UNTOUCHED : decodeAuthorship(array(authorship)),
      unknown: { grants: unlessEmpty(rest) },
      keyed: grants.map((row) => (row.reading ??= decodeGrant(row.cells))),
      touched: rows(touched).map(([hash, toucher]) => [whole(hash), whole(toucher)]),
    };
  } catch {
    return undefined;
  }
}
