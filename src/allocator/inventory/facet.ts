import type { Entry } from './listing.js';

const NOBODY: ReadonlySet<never> = new Set();

/** The servers that have one value. Most values of a list or an id label are on one server, which then needs no Set. */
export type Posting = Entry | Set<Entry>;

export const entriesIn = (posting: Posting | undefined): ReadonlySet<Entry> =>
  posting instanceof Set ? posting : posting ? new Set([posting]) : NOBODY;

interface ValueTable<V> {
  readonly size: number;
  get(value: V): Posting | undefined;
  set(value: V, posting: Posting): unknown;
  delete(value: V): unknown;
}

/** Servers by a key (a label's, say) and then by the value they have for it. */
export class Facet<V, Table extends ValueTable<V>> {
  readonly tables = new Map<string, Table>();

  constructor(private readonly newTable: () => Table) {}

  move(entry: Entry, key: string, from: V | undefined, to: V | undefined): void {
    if (from === to) return;
    let table = this.tables.get(key);
    if (!table) this.tables.set(key, (table = this.newTable()));
    if (to !== undefined) {
      const posting = table.get(to);
      if (posting instanceof Set) posting.add(entry);
      else table.set(to, posting && posting !== entry ? new Set([posting, entry]) : entry);
    }
    if (from !== undefined) {
      const posting = table.get(from);
      if (posting instanceof Set ? posting.delete(entry) && posting.size === 0 : posting === entry) table.delete(from);
    }
    if (table.size === 0) this.tables.delete(key);
  }

  having(key: string, value: V): ReadonlySet<Entry> {
    return entriesIn(this.tables.get(key)?.get(value));
  }
}
