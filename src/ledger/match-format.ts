// The parts of a ledger that the guard on Shutdown and partial lapses need.
import { LASTING_REASONS, UNDOINGS, type KeyedGrant, type Ledger } from '../model/ledger-types.js';
import {
  array,
  encodeRequirements,
  malformed,
  requirements,
  rows,
  text,
  texts,
  unlessEmpty,
  whole,
} from './stored-json.js';

export const MATCH_ANNOTATION = 'usher.dev/match';
const FORMAT = 1;
/** Beyond this, the oldest grants keep only the number of their values that lapsed. */
const MAX_LAPSED_BYTES = 16 * 1024;
export const MAX_MATCH_BYTES = MAX_LAPSED_BYTES + 16 * 1024;
/** Release 7095244 ends a server whose hash of counters and lists equals `opening`. None equals these. */
const OPENINGS = { empty: 'empty', filled: 'filled' };

const hasLapsed = ({ lapsed }: KeyedGrant) => lapsed !== undefined;

export const hasMatchRecord = ({ match, keptFor, keyed, unknown }: Ledger): boolean =>
  (match ?? keptFor ?? unknown.match) !== undefined || keyed.some(hasLapsed);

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
  const { origin, ended, match, keptFor, keyed, unknown } = ledger;
  return JSON.stringify({
    v: FORMAT,
    origin,
    ended,
    opening: match && OPENINGS[match.openedEmpty ? 'empty' : 'filled'],
    opener: match?.opener && [match.opener.client, match.opener.at],
    undone: match?.undone,
    answered: match?.wasAnswered ? true : undefined,
    labels: match?.awaitedLabels && encodeRequirements(match.awaitedLabels),
    ending: match?.ending,
    keptFor,
    lapsed: encodeLapsed(keyed),
    ...unknown.match,
  });
}

const decodeOpener = ([client, at]: unknown[]) => ({ client: text(client), at: whole(at) });

/** An unreadable annotation counts as none, and so does that of another match. That is the safe side: nothing ends. */
export function withMatch(ledger: Ledger | undefined, annotation: string | undefined): Ledger | undefined {
  if (!ledger || annotation === undefined) return ledger;
  try {
    const stored = JSON.parse(annotation) as Record<string, unknown>;
    const { v, origin, ended, opening, opener, undone, answered, labels, ending, keptFor, lapsed, ...rest } = stored;
    if (v !== FORMAT || origin !== ledger.origin || ended !== ledger.ended) return ledger;
    const match = undone !== undefined && {
      opener: opener === undefined ? undefined : decodeOpener(array(opener)),
      openedEmpty: opening === OPENINGS.empty || opening === '',
      undone: whole(undone),
      wasAnswered: answered !== undefined,
      awaitedLabels: labels === undefined ? undefined : requirements(labels),
      ending: ending === undefined ? undefined : (UNDOINGS.find((each) => each === ending) ?? malformed()),
    };
    const lapses = new Map(
      rows(lapsed ?? []).map(([serial, count, values]) => [serial, { count: whole(count), values: texts(values) }]),
    );
    const withLapse = (record: KeyedGrant) =>
      lapses.has(record.serial) ? { ...record, lapsed: lapses.get(record.serial) } : record;
    return {
      ...ledger,
      match: match || undefined,
      // A stored "clipped" needs no reason: such a ledger has no generation, so its zeros are in doubt.
      keptFor: LASTING_REASONS.find((each) => each === keptFor),
      unknown: { ...ledger.unknown, match: unlessEmpty(rest) },
      keyed: lapses.size > 0 ? ledger.keyed.map(withLapse) : ledger.keyed,
    };
  } catch {
    return ledger;
  }
}
