import type { Effects, KeyedGrant, Ledger } from '../model/ledger-types.js';
import { newMatch } from './match.js';
import { rows, text, texts, whole } from './stored-json.js';

export const LEDGER_ANNOTATION = 'usher.dev/grants';
const FORMAT = 1;
const MAX_EFFECTS_BYTES = 200;

/** Room for 256 keyed grants with all their holders, 256 values and 16 writers. */
export const MAX_LEDGER_BYTES = 112 * 1024;

const encodeEffects = ({ counts, lists }: Effects): unknown[] => [
  ...counts.map(([key, change]) => [key, String(change)]),
  ...lists,
];

/** The effects, if they are small enough to keep beside a key. */
export const storable = (effects: Effects): Effects | undefined =>
  Buffer.byteLength(JSON.stringify(encodeEffects(effects))) <= MAX_EFFECTS_BYTES ? effects : undefined;

export function encodeLedger({ keyed, touched, match, ...plain }: Ledger): string {
  return JSON.stringify({
    v: FORMAT,
    ...plain,
    // Above 0, it would let a replica of an earlier release shut the server down, with no guard.
    soleGrants: 0,
    touched,
    keyed: keyed.map(({ serial, keyHash, requestHash, holders, effects }) => [
      serial,
      keyHash,
      requestHash,
      holders,
      effects ? encodeEffects(effects) : null,
    ]),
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

/** An unreadable ledger counts as none. That is the safe side: nothing on such a server is given back. */
export function decodeLedger(annotation: string | undefined): Ledger | undefined {
  if (annotation === undefined) return undefined;
  try {
    const stored = JSON.parse(annotation) as Record<string, unknown>;
    if (stored.v !== FORMAT) return undefined;
    const [serial, ended, soleGrants] = [whole(stored.serial), whole(stored.ended), whole(stored.soleGrants)];
    return {
      origin: text(stored.origin),
      writers: rows(stored.writers).map(([replica, write]) => [text(replica), whole(write)]),
      serial,
      ended,
      opened: stored.opened === true,
      overtaken: whole(stored.overtaken),
      doubted: whole(stored.doubted),
      stamp: text(stored.stamp),
      match: soleGrants > 0 ? newMatch(undefined, Math.max(0, serial - ended - soleGrants)) : undefined,
      keyed: rows(stored.keyed).map(decodeGrant),
      touched: rows(stored.touched).map(([hash, serial]) => [whole(hash), whole(serial)]),
    };
  } catch {
    return undefined;
  }
}
