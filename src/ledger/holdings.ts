import type { Effects, Marked, AddedValues, Holdings } from '../model/ledger-types.js';
import { tiedAmong } from '../model/ties.js';
import { markOf } from './hash.js';

/** Ties each counter that was raised by just as many values as a list got. */
export function withTies(holdings: Holdings, confirmList: string | undefined): Holdings {
  const ties = holdings.counts.map(([counter, change]) => {
    const sameSize = holdings.added.filter(({ marks }) => BigInt(marks.length) === change);
    return { counter, change, groups: tiedAmong(sameSize, counter, confirmList) };
  });
  return {
    ...holdings,
    counts: ties.filter(({ groups }) => groups.length === 0).map(({ counter, change }) => [counter, change]),
    added: holdings.added.map((group) => ({
      ...group,
      tied: [...group.tied, ...ties.filter(({ groups }) => groups.includes(group)).map(({ counter }) => counter)],
    })),
  };
}

/** Makes each tie a plain change to its counter, of one for every value that the grant added. */
export function withoutTies(holdings: Holdings): Holdings {
  const { added, handedOver } = holdings;
  const counts = new Map(holdings.counts);
  for (const counter of new Set(added.flatMap(({ tied }) => tied))) {
    const groups = added.filter(({ tied }) => tied.includes(counter));
    const sizeOf = (name: string) =>
      [...groups, ...handedOver].flatMap(({ list, marks }) => (list === name ? marks : [])).length;
    counts.set(counter, (counts.get(counter) ?? 0n) + BigInt(Math.max(...groups.map(({ list }) => sizeOf(list)))));
  }
  return { ...holdings, counts: [...counts], added: added.map((group) => ({ ...group, tied: [] })) };
}

export function holdingsFrom(
  { counts, lists }: Effects,
  shared: readonly Marked[] = [],
  confirmList?: string,
): Holdings {
  const added = lists.map(([list, values]) => ({ list, marks: values.map(markOf), tied: [] }));
  const hasDeleted = lists.some(([, , deleted]) => deleted.length > 0);
  return withTies({ counts, added, shared, handedOver: [], hasDeleted }, confirmList);
}

export const includesMark = (groups: readonly Marked[], list: string, mark: string): boolean =>
  groups.some((group) => group.list === list && group.marks.includes(mark));

/** Groups that lose their last value stay, because they still say which lists and counters the grant changed. */
export const withoutMarks = <Group extends Marked>(
  groups: readonly Group[],
  isDropped: (list: string, mark: string) => boolean,
): Group[] => groups.map((group) => ({ ...group, marks: group.marks.filter((mark) => !isDropped(group.list, mark)) }));

export const onlyFilled = (groups: readonly Marked[]): Marked[] => groups.filter(({ marks }) => marks.length > 0);

/** A shared value becomes its own, with the counters that were tied to it. */
export function inherit(holdings: Holdings, { list, tied }: Omit<AddedValues, 'marks'>, mark: string): Holdings {
  const alike = holdings.added.find((group) => group.list === list && group.tied.join() === tied.join());
  return {
    ...holdings,
    added: [
      ...holdings.added.filter((group) => group !== alike),
      { list, tied, marks: [...(alike?.marks ?? []), mark] },
    ],
    shared: onlyFilled(withoutMarks(holdings.shared, (name, each) => name === list && each === mark)),
  };
}

const MARK_BYTES = 11;
/** No less than its length in JSON. */
export const textBytes = (text: string): number => Buffer.byteLength(JSON.stringify(text)) + 1;
export const markedBytes = (list: string, values: number): number => textBytes(list) + 8 + values * MARK_BYTES;
export const counterBytes = (counter: string): number => textBytes(counter) + 25;

/** No less than they take when stored. */
export function holdingsBytes({ counts, added, shared, handedOver }: Holdings): number {
  let bytes = 20;
  for (const [counter] of counts) bytes += counterBytes(counter);
  for (const { list, marks } of [...added, ...shared, ...handedOver]) bytes += markedBytes(list, marks.length);
  for (const { tied } of added) for (const counter of tied) bytes += textBytes(counter);
  return bytes;
}
