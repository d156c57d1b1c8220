// Takes a grant's counts and values off its server.
import { merged } from '../base/collections.js';
import { quote } from '../protocol/errors.js';
import { moveCounters, reversed, reverseLists } from '../model/actions.js';
import type { List } from '../model/game-server.js';
import type { Effects, Holdings, KeyedGrant } from '../model/ledger-types.js';
import { hashValue, markOf } from './hash.js';
import { includesMark, inherit, withoutTies, withTies } from './holdings.js';
import { handOverValues, heirOf } from './keyed-records.js';
import { withRecord } from './ledger.js';
import type { Recorded } from './match.js';

const VALUES_NAMED = 10;

function describeStaying(list: string, values: readonly string[]): string {
  const named = values.slice(0, VALUES_NAMED).map((value) => quote(value));
  const more = values.length > named.length ? ` and ${values.length - named.length} more` : '';
  return `list ${quote(list)} keeps ${named.join(', ')}${more}, which a later call asked for too`;
}

export const reverseCounts = (server: Recorded, counts: Effects['counts']): Recorded => ({
  ...server,
  counters: moveCounters(server, reversed(counts)),
});

/** Removes the grant's values that pass `isLeaving` and that nobody else needs, and lowers their tied counters. */
export function removeValues(
  server: Recorded,
  serial: number,
  holdings: Holdings,
  isLeaving: (mark: string) => boolean,
): { server: Recorded; kept: string[] } {
  let { ledger } = server;
  // Grants without a key keep no holdings, but note which values they asked for.
  const touchedBy = new Map(ledger.touched);
  const lists = new Map<string, List>();
  const falls = new Map<string, bigint>();
  const kept: string[] = [];

  for (const [name, list] of server.lists) {
    const groups = holdings.added.filter((group) => group.list === name);
    if (groups.length === 0) continue;
    const groupOf = new Map(groups.flatMap((group) => group.marks.map((mark) => [mark, group])));
    const staying: string[] = [];
    const removed = new Map<string, bigint>();
    const values = list.values.filter((value) => {
      const mark = markOf(value);
      if (!isLeaving(mark)) return true;
      const group = groupOf.get(mark);
      if (!group) {
        if (includesMark(holdings.handedOver, name, mark)) staying.push(value);
        return true;
      }
      const heir = heirOf(ledger.keyed, name, mark);
      if (heir?.holdings) ledger = withRecord(ledger, { ...heir, holdings: inherit(heir.holdings, group, mark) });
      if (heir || (touchedBy.get(hashValue(name, value)) ?? 0) > serial) return staying.push(value) > 0;
      for (const counter of group.tied) removed.set(counter, (removed.get(counter) ?? 0n) + 1n);
      return false;
    });
    if (values.length < list.values.length) lists.set(name, { ...list, values });
    if (staying.length > 0) kept.push(describeStaying(name, staying));
    // A counter that is tied to two lists counts each player once.
    for (const [counter, fall] of removed) if (fall > (falls.get(counter) ?? 0n)) falls.set(counter, fall);
  }
  const touched = ledger.touched.filter(([, toucher]) => toucher !== serial);
  const emptied = { ...server, lists: merged(server.lists, lists), ledger: { ...ledger, touched } };
  return { server: reverseCounts(emptied, [...falls]), kept };
}

/** Puts back the values that the grant deleted, where they fit and no later grant has asked for them. */
export function restoreValues(server: Recorded, { serial, effects }: KeyedGrant, kept: string[]): Recorded {
  const touchedBy = new Map(server.ledger.touched);
  const lists = new Map<string, List>();
  for (const [name, , deleted] of effects?.lists ?? []) {
    const list = server.lists.get(name);
    const missing = deleted.filter((value) => !list?.values.includes(value));
    if (!list || missing.length === 0) continue;
    const free = missing.filter((value) => (touchedBy.get(hashValue(name, value)) ?? 0) <= serial);
    const restored = free.slice(0, Math.max(0, list.capacity - list.values.length));
    if (restored.length > 0) lists.set(name, { ...list, values: [...list.values, ...restored] });
    if (restored.length < missing.length)
      kept.push(`list ${quote(name)} is full or has changed, so deleted values stay deleted`);
  }
  return { ...server, lists: merged(server.lists, lists) };
}

/** For a grant that nobody used. Its counters fall in full, and its values' heirs stand as if they had added them. */
export function undoUnused(server: Recorded, record: KeyedGrant, holdings: Holdings): Recorded {
  const untied = withoutTies(holdings);
  const removed = removeValues(server, record.serial, untied, () => true).server;
  const keyed = removed.ledger.keyed.map((each, index) =>
    each.holdings && each !== server.ledger.keyed[index]
      ? { ...each, holdings: withTies(each.holdings, each.pending?.awaited?.list) }
      : each,
  );
  const handedOver = { ...removed, ledger: { ...removed.ledger, keyed } };
  return restoreValues(reverseCounts(handedOver, untied.counts), record, []);
}

/** The same for a grant of which only the effects are known. */
export function undoEffects(server: Recorded, serial: number, effects: Effects): Recorded {
  const { ledger } = server;
  const touchedBy = new Map(ledger.touched);
  // A later call that asked for the same value relies on it, even if asking changed nothing.
  const mayReverse = (list: string, value: string) =>
    ledger.serial === serial || touchedBy.get(hashValue(list, value)) === serial;
  const keyed = handOverValues(ledger.keyed, effects);
  const lists = reverseLists(server, effects, mayReverse);
  return reverseCounts({ ...server, lists, ledger: { ...ledger, keyed } }, effects.counts);
}
