// How one grant's coming or going changes the records of the others on its server.
import type { GameServer } from '../model/game-server.js';
import type { Effects, Holdings, Marked, KeyedGrant } from '../model/ledger-types.js';
import type { Actions } from '../model/request.js';
import { markOf } from './hash.js';
import { holdingsFrom, includesMark, inherit, onlyFilled, withoutMarks, withTies } from './holdings.js';
import { KEYS_REMEMBERED } from './ledger.js';
import { ARRIVED, detailBytes, isPending, marksIn, MAX_DETAIL_BYTES } from './pending.js';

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
 * A value that the new grant really added had left the list, so earlier grants no longer hold it. `handedOver` are those
 * that it found there, if it has no record of its own to share them in.
 */
export function yieldValues(
  keyed: readonly KeyedGrant[],
  effects: Effects,
  handedOver: readonly Marked[],
): readonly KeyedGrant[] {
  if (keyed.length === 0 || effects.lists.length + handedOver.length === 0) return keyed;
  const isAdded = lookUpIn(effects.lists.map(([list, added]) => ({ list, marks: added.map(markOf) })));
  const isHandedOver = lookUpIn(handedOver);
  const isTaken = (list: string, mark: string) => isAdded(list, mark) || isHandedOver(list, mark);

  const isAffected = ({ holdings, effects: own }: KeyedGrant) =>
    holdings
      ? [...holdings.added, ...holdings.shared, ...holdings.handedOver].some(({ list, marks }) =>
          marks.some((mark) => isTaken(list, mark)),
        )
      : own?.lists.some(([list, added]) => added.some((value) => isTaken(list, markOf(value))));

  return keyed.map((record) => {
    const holdings = isAffected(record) && holdingsOf(record);
    if (!holdings) return record;
    const newlyHandedOver = holdings.added.map(({ list, marks }) => ({
      list,
      marks: marks.filter((mark) => isHandedOver(list, mark)),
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
        handedOver: onlyFilled([...withoutMarks(holdings.handedOver, isAdded), ...newlyHandedOver]),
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

/** Whether the grant put values on lists, and none of them is there any more. */
function haveAllLeft({ lists }: GameServer, record: KeyedGrant): boolean {
  const holdings = holdingsOf(record);
  if (!holdings || holdings.added.length === 0 || holdings.hasDeleted) return false;
  const isListed = ({ list, marks }: Marked) => marks.some((mark) => marksIn(lists.get(list)).has(mark));
  return ![holdings.added, holdings.shared, holdings.handedOver].some((groups) => groups.some(isListed));
}

/** The confirmed grants in the order in which they are forgotten: those whose players have left, and then the oldest. */
function* leastNeeded(keyed: readonly KeyedGrant[], server: GameServer): Generator<KeyedGrant> {
  const others: KeyedGrant[] = [];
  for (const record of keyed) {
    if (isPending(record)) continue;
    if (server.lists.size > 0 && haveAllLeft(server, record)) yield record;
    else others.push(record);
  }
  yield* others;
}

function withinCount(keyed: readonly KeyedGrant[], server: GameServer): readonly KeyedGrant[] {
  const surplus = keyed.slice(0, Math.max(0, keyed.length - KEYS_REMEMBERED)).filter((each) => !isPending(each)).length;
  if (surplus === 0) return keyed;
  const forgotten = new Set<KeyedGrant>();
  for (const record of leastNeeded(keyed, server)) if (forgotten.add(record).size === surplus) break;
  return keyed.filter((record) => !forgotten.has(record));
}

function withinBytes(keyed: readonly KeyedGrant[], server: GameServer): readonly KeyedGrant[] {
  let surplus = keyed.reduce((bytes, record) => bytes + detailBytes(record), -MAX_DETAIL_BYTES);
  if (surplus <= 0) return keyed;
  const stripped = new Set<KeyedGrant>();
  for (const record of leastNeeded(keyed, server)) {
    if (!record.holdings) continue;
    stripped.add(record);
    if ((surplus -= detailBytes(record)) <= 0) break;
  }
  // Without its holdings, its effects would claim values that may be others' by now.
  return keyed.map((each) => (stripped.has(each) ? { ...each, holdings: undefined, effects: undefined } : each));
}

/** Forgets confirmed grants, and then their holdings, until the rest are within the limits. */
export const withinLimits = (keyed: readonly KeyedGrant[], server: GameServer): readonly KeyedGrant[] =>
  withinBytes(withinCount(keyed, server), server);
