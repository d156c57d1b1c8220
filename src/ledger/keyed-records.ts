// How one grant's coming or going changes the records of the others on its server.
import type { GameServer } from '../model/game-server.js';
import type { Effects, Holdings, Marked, KeyedGrant } from '../model/ledger-types.js';
import type { Actions } from '../model/request.js';
import { markOf } from './hash.js';
import { holdingsFrom, includesMark, inherit, onlyFilled, withoutMarks, withTies } from './holdings.js';
import { ARRIVED, detailBytes, isPending, marksIn, MAX_DETAIL_BYTES } from './pending.js';

/** Beside those of pending grants, and of grants whose values are still listed. */
export const KEYS_REMEMBERED = 256;

const impliedHoldings = new WeakMap<Effects, Holdings>();

/** Undefined if they were too large to keep. */
export function holdingsOf({ holdings, effects }: KeyedGrant): Holdings | undefined {
  if (holdings ?? !effects) return holdings;
  if (!impliedHoldings.has(effects)) impliedHoldings.set(effects, holdingsFrom(effects));
  return impliedHoldings.get(effects);
}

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

  const isAffected = ({ added, shared, handedOver: others }: Holdings) =>
    [added, shared, others].some((groups) =>
      groups.some(({ list, marks }) => marks.some((mark) => isTaken(list, mark))),
    );

  return keyed.map((record) => {
    const holdings = holdingsOf(record);
    if (!holdings || !isAffected(holdings)) return record;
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

/** Whether any list value that the grant holds is still there. */
export function hasValuesListed({ lists }: GameServer, record: KeyedGrant): boolean {
  const { added = [], shared = [] } = holdingsOf(record) ?? {};
  const isListed = ({ list, marks }: Marked) => marks.some((mark) => marksIn(lists.get(list)).has(mark));
  return added.some(isListed) || shared.some(isListed);
}

/** A release is the only way to get its seats back, so it is never forgotten. */
export const isNeeded = (server: GameServer, record: KeyedGrant): boolean =>
  isPending(record) || hasValuesListed(server, record);

/** The other grants in the order in which they are forgotten: those whose players have left, and then the oldest. */
function leastNeeded(keyed: readonly KeyedGrant[], server: GameServer): KeyedGrant[] {
  const hasLeft = (record: KeyedGrant) => {
    const { added = [], handedOver = [], hasDeleted } = holdingsOf(record) ?? {};
    return added.length > 0 && handedOver.length === 0 && !hasDeleted;
  };
  const spare = keyed.filter((record) => !isNeeded(server, record));
  return [...spare.filter(hasLeft), ...spare.filter((record) => !hasLeft(record))];
}

/** The newest is the grant that is being made. */
function withinCount(keyed: readonly KeyedGrant[], server: GameServer): readonly KeyedGrant[] {
  const older = keyed.slice(0, Math.max(0, keyed.length - KEYS_REMEMBERED));
  const surplus = older.filter((each) => !isPending(each)).length;
  if (surplus === 0) return keyed;
  const isRecent = (record: KeyedGrant) => record.serial > (older.at(-1)?.serial ?? 0) && !holdingsOf(record)?.added[0];
  const forgotten = new Set(
    leastNeeded(keyed.slice(0, -1), server)
      .filter((record) => !isRecent(record))
      .slice(0, surplus),
  );
  return forgotten.size === 0 ? keyed : keyed.filter((record) => !forgotten.has(record));
}

function withinBytes(keyed: readonly KeyedGrant[], server: GameServer): readonly KeyedGrant[] {
  const bytesOf = (records: readonly KeyedGrant[]) => records.reduce((bytes, each) => bytes + detailBytes(each), 0);
  if (bytesOf(keyed) <= MAX_DETAIL_BYTES) return keyed;
  const spare = leastNeeded(keyed, server);
  let surplus = bytesOf(spare) + bytesOf(keyed.filter(isPending)) - MAX_DETAIL_BYTES;
  const stripped = new Set<KeyedGrant>();
  for (const record of spare) {
    if (surplus <= 0) break;
    if (record.holdings) stripped.add(record);
    surplus -= detailBytes(record);
  }
  // Without its holdings, its effects would claim values that may be others' by now.
  return keyed.map((each) => (stripped.has(each) ? { ...each, holdings: undefined, effects: undefined } : each));
}

/** Forgets the grants that are not needed, and then their holdings, until those are within the limits. */
export const withinLimits = (keyed: readonly KeyedGrant[], server: GameServer): readonly KeyedGrant[] =>
  withinBytes(withinCount(keyed, server), server);
