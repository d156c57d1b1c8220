// Takes a keyed grant's counts and values off its server.
import { applyActions } from './actions.js';
import { quote } from './errors.js';
import { merged, NOTHING, type GameServer, type List } from './game-server.js';
import { hashValue, markOf } from './hash.js';
import { includesMark, inherit, withoutTies, withTies, type Holdings } from './holdings.js';
import { heirOf } from './keyed-records.js';
import { withRecord, type KeyedGrant, type Ledger } from './ledger.js';

const VALUES_NAMED = 10;

function describeStaying(list: string, values: readonly string[]): string {
  const named = values.slice(0, VALUES_NAMED).map((value) => quote(value));
  const more = values.length > named.length ? ` and ${values.length - named.length} more` : '';
  return `list ${quote(list)} keeps ${named.join(', ')}${more}, which a later call asked for too`;
}

function moveCounters(server: GameServer, changes: Iterable<readonly [string, bigint]>): GameServer {
  const counters = new Map(Array.from(changes, ([key, change]) => [key, { capacity: undefined, change }]));
  return { ...server, counters: applyActions(server, { counters, lists: NOTHING }).counters };
}

/** Removes the grant's values that pass `isLeaving` and that nobody else needs, and lowers their tied counters. */
export function removeValues(
  server: GameServer,
  ledger: Ledger,
  serial: number,
  holdings: Holdings,
  isLeaving: (mark: string) => boolean,
) {
  // Replicas that keep no holdings still note which values their grants asked for.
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
        if (includesMark(holdings.ceded, name, mark)) staying.push(value);
        return true;
      }
      const heir = heirOf(ledger.keyed, name, mark);
      if (heir?.holdings) ledger = withRecord(ledger, { ...heir, holdings: inherit(heir.holdings, group, mark) });
      if (heir || (touchedBy.get(hashValue(name, value)) ?? 0) > serial) return staying.push(value) > 0;
      for (const counter of group.tied) removed.set(counter, (removed.get(counter) ?? 0n) - 1n);
      return false;
    });
    if (values.length < list.values.length) lists.set(name, { ...list, values });
    if (staying.length > 0) kept.push(describeStaying(name, staying));
    // A counter that is tied to two lists counts each player once.
    for (const [counter, fall] of removed) if (fall < (falls.get(counter) ?? 0n)) falls.set(counter, fall);
  }
  const touched = ledger.touched.filter(([, toucher]) => toucher !== serial);
  return {
    server: moveCounters({ ...server, lists: merged(server.lists, lists) }, falls),
    ledger: { ...ledger, touched },
    kept,
  };
}

/** Puts back the values that the grant deleted, where they fit and no later grant has asked for them. */
export function restoreValues(
  server: GameServer,
  ledger: Ledger,
  { serial, effects }: KeyedGrant,
  kept: string[],
): GameServer {
  const touchedBy = new Map(ledger.touched);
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

export const reverseCounts = (server: GameServer, { counts }: Holdings): GameServer =>
  moveCounters(
    server,
    counts.map(([counter, change]) => [counter, -change]),
  );

/** For a grant that nobody used. Its counters fall in full, and its values' heirs stand as if they had added them. */
export function undoUnused(server: GameServer, ledger: Ledger, record: KeyedGrant, holdings: Holdings): GameServer {
  const untied = withoutTies(holdings);
  const removed = removeValues(server, ledger, record.serial, untied, () => true);
  const keyed = removed.ledger.keyed.map((each, index) =>
    each.holdings && each !== ledger.keyed[index]
      ? { ...each, holdings: withTies(each.holdings, each.pending?.awaited?.list) }
      : each,
  );
  return {
    ...restoreValues(reverseCounts(removed.server, untied), ledger, record, []),
    ledger: { ...removed.ledger, keyed },
  };
}
