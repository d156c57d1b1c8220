// The parts of a ledger that the guard on Shutdown and partial lapses need. Earlier releases leave this annotation as it is.
import { LASTING_REASONS, type KeyedGrant, type Ledger } from '../model/ledger-types.js';
import { malformed, rows, text, texts, whole } from './stored-json.js';

export const MATCH_ANNOTATION = 'usher.dev/match';
const FORMAT = 1;
/** Beyond this, the oldest grants keep only the number of their values that lapsed. */
const MAX_LAPSED_BYTES = 16 * 1024;
export const MAX_MATCH_BYTES = MAX_LAPSED_BYTES + 8 * 1024;

const hasLapsed = ({ lapsed }: KeyedGrant) => lapsed !== undefined;

export const hasMatchRecord = ({ match, keyed }: Ledger): boolean => match !== undefined || keyed.some(hasLapsed);

function encodeLapsed(keyed: readonly KeyedGrant[]): unknown[] | undefined {
  let room = MAX_LAPSED_BYTES;
  const lapses = keyed
    .filter(hasLapsed)
    .reverse()
    .map(({ serial, lapsed: { count = 0, values = [] } = {} }) => {
      room -= Buffer.byteLength(JSON.stringify(values));
      return [serial, count, room >= 0 ? values : []];
    });
  return lapses.length > 0 ? lapses : undefined;
}

/** Undefined if there is nothing to store. */
export function encodeMatch(ledger: Ledger): string | undefined {
  if (!hasMatchRecord(ledger)) return undefined;
  const { origin, ended, match, keyed } = ledger;
  return JSON.stringify({
    v: FORMAT,
    origin,
    ended,
    opening: match?.opening,
    undone: match?.undone,
    answered: match?.wasAnswered ? true : undefined,
    keptFor: match?.keptFor,
    lapsed: encodeLapsed(keyed),
  });
}

/** An unreadable annotation counts as none, and so does that of another match. That is the safe side: nothing ends. */
export function withMatch(ledger: Ledger | undefined, annotation: string | undefined): Ledger | undefined {
  if (!ledger || annotation === undefined) return ledger;
  try {
    const stored = JSON.parse(annotation) as Record<string, unknown>;
    if (stored.v !== FORMAT || stored.origin !== ledger.origin || stored.ended !== ledger.ended) return ledger;
    const { opening, undone, answered, keptFor, lapsed } = stored;
    const match = undone !== undefined && {
      opening: opening === undefined ? undefined : text(opening),
      undone: whole(undone),
      wasAnswered: answered !== undefined,
      keptFor: keptFor === undefined ? undefined : (LASTING_REASONS.find((each) => each === keptFor) ?? malformed()),
    };
    const lapses = new Map(
      rows(lapsed ?? []).map(([serial, count, values]) => [serial, { count: whole(count), values: texts(values) }]),
    );
    const withLapse = (record: KeyedGrant) =>
      lapses.has(record.serial) ? { ...record, lapsed: lapses.get(record.serial) } : record;
    return {
      ...ledger,
      match: match || undefined,
      keyed: lapses.size > 0 ? ledger.keyed.map(withLapse) : ledger.keyed,
    };
  } catch {
    return ledger;
  }
}
