// How one grant's coming or going changes the records of the others on its server.
import type { Effects } from './actions.js';
import type { GameServer } from './game-server.js';
import { markOf } from './hash.js';
import {
  holdingsFrom,
  includesMark,
  inherit,
  onlyFilled,
  withoutMarks,
  withTies,
  type Holdings,
  type Marked,
} from './holdings.js';
import { KEYS_REMEMBERED, type KeyedGrant } from './ledger.js';
import { ARRIVED, detailBytes, isPending, MAX_DETAIL_BYTES } from './pending.js';
import type { Actions } from './request.js';

/** Undefined if they were too large to keep. */
export const holdingsOf = ({ holdings, effects }: KeyedGrant): Holdings | undefined =>
  holdings ?? (effects && holdingsFrom(effects));

/** The values that the actions add, and that the server has already. */
export function alreadyListed({ lists }: GameServer, actions: Actions): Marked[] {
  const groups = Array.from(actions.lists, ([list, { add }]) => {
    const asked = new Set(add);
    return { list, marks: (lists.get(list)?.values.filter((value) => asked.has(value)) ?? []).map(markOf) };
  });
  return onlyFilled(groups);
}

function lookUpIn(groups: readonly Marked[]): (list: string, mark: string) => boolean {
  const byList = new Map(groups.map(({ list, marks }) => [list, new Set(marks)]));
  return (list, mark) => byList.get(list)?.has(mark) === true;
}

/**
 * A value that the new grant really added had left the list, so earlier grants no longer hold it. `ceded` are those
 * that it found there, if it has no record of its own to share them in.
 */
export function yieldValues(
  keyed: readonly KeyedGrant[],
  effects: Effects,
  ceded: readonly Marked[],
): readonly KeyedGrant[] {
  if (keyed.length === 0 || effects.lists.length + ceded.length === 0) return keyed;
  const isAdded = lookUpIn(effects.lists.map(([list, added]) => ({ list, marks: added.map(markOf) })));
  const isCeded = lookUpIn(ceded);
  const isTaken = (list: string, mark: string) => isAdded(list, mark) || isCeded(list, mark);

  const isAffected = ({ holdings, effects: own }: KeyedGrant) =>
    holdings
      ? [...holdings.added, ...holdings.shared, ...holdings.ceded].some(({ list, marks }) =>
          marks.some((mark) => isTaken(list, mark)),
        )
      : own?.lists.some(([list, added]) => added.some((value) => isTaken(list, markOf(value))));

  return keyed.map((record) => {
    const holdings = isAffected(record) && holdingsOf(record);
    if (!holdings) return record;
    const newlyCeded = holdings.added.map(({ list, marks }) => ({
      list,
      marks: marks.filter((mark) => isCeded(list, mark)),
    }));
    const { pending } = record;
    const awaited = pending?.awaited;
    const marks = awaited?.marks.map((mark) => (isAdded(awaited.list, mark) ? ARRIVED : mark)) ?? [];
    return {
      ...record,
      pending: pending && { ...pending, awaited: awaited && { ...awaited, marks } },
      holdings: {
        ...holdings,
        added: withoutMarks(holdings.added, isTaken),
        shared: onlyFilled(withoutMarks(holdings.shared, isAdded)),
        ceded: onlyFilled([...withoutMarks(holdings.ceded, isAdded), ...newlyCeded]),
      },
    };
  });
}

/** The grant that takes a value over when the one that added it goes. */
export const heirOf = (keyed: readonly KeyedGrant[], list: string, mark: string): KeyedGrant | undefined =>
  keyed.findLast(({ holdings }) => includesMark(holdings?.shared ?? [], list, mark));

/** After the give-back of a grant that has no holdings, its values' heirs stand as if they had added them. */
export function handOverValues(keyed: readonly KeyedGrant[], { lists }: Effects): readonly KeyedGrant[] {
  const inherited = new Map<KeyedGrant, Holdings>();
  for (const [list, added] of lists) {
    for (const mark of added.map(markOf)) {
      const heir = heirOf(keyed, list, mark);
      if (heir?.holdings) inherited.set(heir, inherit(inherited.get(heir) ?? heir.holdings, { list, tied: [] }, mark));
    }
  }
  return keyed.map((record) => {
    const holdings = inherited.get(record);
    return holdings ? { ...record, holdings: withTies(holdings, record.pending?.awaited?.list) } : record;
  });
}

/** Forgets the oldest confirmed grants, and then their holdings, until the rest are within the limits. */
export function withinLimits(keyed: readonly KeyedGrant[]): KeyedGrant[] {
  const kept = keyed.filter((record, index) => index >= keyed.length - KEYS_REMEMBERED || isPending(record));
  let room = kept.reduce((bytes, record) => bytes - (isPending(record) ? detailBytes(record) : 0), MAX_DETAIL_BYTES);
  for (const [index, record] of [...kept.entries()].reverse()) {
    if (!record.holdings || isPending(record)) continue;
    const bytes = detailBytes(record);
    // Without its holdings, its effects would claim values that may be others' by now.
    if (bytes > room) kept[index] = { ...record, holdings: undefined, effects: undefined };
    else room -= bytes;
  }
  return kept;
}
