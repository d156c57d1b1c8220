import { quote } from '../protocol/errors.js';
import { MAX_LIST_CAPACITY, type Counter, type GameServer, type List } from './game-server.js';
import type { Actions, CounterAction } from './request.js';
import { tiedAmong } from './ties.js';

interface ListNeed {
  readonly capacity: bigint | undefined;
  /** How many distinct values are added. Those that the list holds already take no room. */
  readonly count: number;
  readonly values: ReadonlySet<string>;
  /** A counter rises for each value, so one that the list holds already would be a seat that nobody has. */
  readonly isTied: boolean;
}

/** What a server must have for no action to be clipped or skipped, as `usher-strict` asks. */
export interface Needs {
  readonly counters: readonly (readonly [key: string, action: CounterAction])[];
  readonly lists: readonly (readonly [key: string, need: ListNeed])[];
}

/** The lists to which some counter would be tied, if every value were added. */
function tiedLists(counters: Actions['counters'], sizes: ReadonlyMap<string, number>, confirmList: string | undefined) {
  const bySize = new Map<bigint | undefined, { list: string }[]>();
  for (const [list, size] of sizes) {
    if (size > 0 && !bySize.get(BigInt(size))?.push({ list })) bySize.set(BigInt(size), [{ list }]);
  }
  const tied = new Set<string>();
  for (const [counter, { change }] of counters) {
    const hasNamesake = counter !== confirmList && change !== 0n && change === BigInt(sizes.get(counter) ?? 0);
    if (hasNamesake) tied.add(counter);
    else for (const { list } of tiedAmong(bySize.get(change) ?? [], counter, confirmList)) tied.add(list);
    // The next counter without a namesake would only find the same lists again.
    if (!hasNamesake) bySize.delete(change);
  }
  return tied;
}

export function needsOf({ counters, lists }: Actions, confirmList: string | undefined): Needs {
  const changed = [...lists]
    .filter(([, { capacity, add, remove }]) => capacity !== undefined || add.length + remove.length > 0)
    .map(([key, { capacity, add }]) => ({ key, capacity, values: new Set(add) }));
  const tied = tiedLists(counters, new Map(changed.map(({ key, values }) => [key, values.size])), confirmList);
  return {
    counters: [...counters].filter(([, { capacity, change }]) => capacity !== undefined || change !== undefined),
    lists: changed.map(({ key, capacity, values }) => [
      key,
      { capacity, count: values.size, values, isTied: tied.has(key) },
    ]),
  };
}

/** The needs of a call that adds as many values, none of which any list holds. Many calls share these. */
export const withoutValues = ({ counters, lists }: Needs): Needs => ({
  counters,
  lists: lists.map(([key, need]) => [key, { ...need, values: new Set() }]),
});

function counterMeets(counter: Counter | undefined, action: CounterAction): boolean {
  if (!counter) return false;
  const fits = (count: bigint) => count >= 0n && count <= (action.capacity ?? counter.capacity);
  if (action.capacity !== undefined && !fits(counter.count)) return false;
  return action.change === undefined || fits(counter.count + action.change);
}

function listMeets(list: List | undefined, need: ListNeed): boolean {
  if (!list) return false;
  const capacity = Number(need.capacity ?? list.capacity);
  if (need.capacity !== undefined && (capacity > MAX_LIST_CAPACITY || list.values.length > capacity)) return false;
  if (need.isTied && need.values.size > 0 && list.values.some((value) => need.values.has(value))) return false;
  if (need.count === 0 || list.values.length + need.count <= capacity) return true;
  if (need.values.size === 0 || need.count > capacity) return false;
  return need.count + list.values.filter((value) => !need.values.has(value)).length <= capacity;
}

export const meets = ({ counters, lists }: GameServer, needs: Needs): boolean =>
  needs.counters.every(([key, action]) => counterMeets(counters.get(key), action)) &&
  needs.lists.every(([key, need]) => listMeets(lists.get(key), need));

/** The first counter or list of the needs that the server does not have at all. */
export function lacking({ counters, lists }: GameServer, needs: Needs): string | undefined {
  const [counter] = needs.counters.find(([key]) => !counters.has(key)) ?? [];
  const [list] = needs.lists.find(([key]) => !lists.has(key)) ?? [];
  if (counter !== undefined) return `counter ${quote(counter, 32)}`;
  return list === undefined ? undefined : `list ${quote(list, 32)}`;
}
