import sortedBtree from 'sorted-btree';
import { NOTHING, roomInCounter, roomInList, type GameServer } from '../allocation/game-server.js';
import type { Requirement } from '../allocation/labels.js';
import type { Range, Selector } from '../allocation/request.js';

const BTree = sortedBtree.default;
const NOBODY: ReadonlySet<never> = new Set();

/** Beyond this many distinct values, a bound is treated as wide rather than counted. */
const MAX_VALUES_COUNTED = 128;

/** Disjoint sets, whose union holds every match. */
export type Pool<T> = readonly ReadonlySet<T>[];

export const sizeOf = (pool: Pool<unknown>): number => pool.reduce((sum, part) => sum + part.size, 0);

interface ValueTable<V, T> {
  readonly size: number;
  get(value: V): Set<T> | undefined;
  set(value: V, items: Set<T>): unknown;
  delete(value: V): unknown;
}

/** Items by a key (a label's, say) and then by the value they have for it. */
class Facet<V, T, Table extends ValueTable<V, T>> {
  readonly tables = new Map<string, Table>();

  constructor(private readonly newTable: () => Table) {}

  move(item: T, key: string, from: V | undefined, to: V | undefined): void {
    if (from === to) return;
    let table = this.tables.get(key);
    if (!table) this.tables.set(key, (table = this.newTable()));
    if (to !== undefined) {
      const items = table.get(to);
      if (items) items.add(item);
      else table.set(to, new Set([item]));
    }
    if (from !== undefined) {
      const items = table.get(from);
      if (items?.delete(item) && items.size === 0) table.delete(from);
    }
    if (table.size === 0) this.tables.delete(key);
  }

  having(key: string, value: V): ReadonlySet<T> {
    return this.tables.get(key)?.get(value) ?? NOBODY;
  }
}

function forEachChange<V>(
  before: ReadonlyMap<string, V> = NOTHING,
  after: ReadonlyMap<string, V> = NOTHING,
  changed: (key: string, from: V | undefined, to: V | undefined) => void,
): void {
  if (before === after) return;
  for (const [key, from] of before) if (from !== after.get(key)) changed(key, from, after.get(key));
  for (const [key, to] of after) if (!before.has(key)) changed(key, undefined, to);
}

/** An inverted index, which narrows a selector to few servers whenever one of its terms is rare. */
export class Postings<T> {
  readonly all = new Set<T>();
  private readonly states = this.textFacet();
  private readonly labels = this.textFacet();
  private readonly listValues = this.textFacet();
  private readonly counts = this.numberFacet();
  private readonly counterRoom = this.numberFacet();
  private readonly listRoom = this.numberFacet();

  replace(item: T, before: GameServer | undefined, after: GameServer | undefined): void {
    if (after) this.all.add(item);
    else this.all.delete(item);
    this.states.move(item, '', before?.state, after?.state);
    forEachChange(before?.labels, after?.labels, (key, from, to) => {
      this.labels.move(item, key, from, to);
    });
    forEachChange(before?.counters, after?.counters, (key, from, to) => {
      this.counts.move(item, key, from?.count, to?.count);
      this.counterRoom.move(item, key, from && roomInCounter(from), to && roomInCounter(to));
    });
    forEachChange(before?.lists, after?.lists, (key, from, to) => {
      this.listRoom.move(item, key, from && roomInList(from), to && roomInList(to));
      const leaving = new Set(from?.values);
      for (const value of to?.values ?? [])
        if (!leaving.delete(value)) this.listValues.move(item, key, undefined, value);
      for (const value of leaving) this.listValues.move(item, key, value, undefined);
    });
  }

  forLabels(requirements: readonly Requirement[]): Pool<T> {
    return smallest([[this.all], ...requirements.map((each) => this.withLabel(each))]);
  }

  forSelector({ state, labels, counters, lists }: Selector): Pool<T> {
    const pools: (Pool<T> | undefined)[] = [this.forLabels(labels), [this.states.having('', state)]];
    for (const [key, { count, available }] of counters) {
      pools.push(within(this.counts.tables.get(key), count), within(this.counterRoom.tables.get(key), available));
    }
    for (const [key, { contains, available }] of lists) {
      pools.push(within(this.listRoom.tables.get(key), available));
      if (contains !== undefined) pools.push([this.listValues.having(key, contains)]);
    }
    return smallest(pools);
  }

  private withLabel({ key, operator, values }: Requirement): Pool<T> | undefined {
    if (operator === 'In') return Array.from(values, (value) => this.labels.having(key, value));
    if (operator !== 'Exists') return undefined;
    const table = this.labels.tables.get(key);
    return !table ? [] : table.size <= MAX_VALUES_COUNTED ? [...table.values()] : undefined;
  }

  private textFacet() {
    return new Facet<string, T, Map<string, Set<T>>>(() => new Map());
  }

  private numberFacet() {
    return new Facet<bigint, T, NumberTable<T>>(() => new BTree(undefined, (a, b) => (a < b ? -1 : a > b ? 1 : 0)));
  }
}

type NumberTable<T> = InstanceType<typeof BTree<bigint, Set<T>>>;

function within<T>(table: NumberTable<T> | undefined, { min, max }: Range): Pool<T> | undefined {
  const pool: Set<T>[] = [];
  for (const [value, items] of table?.entries(min) ?? []) {
    if (max !== undefined && value > max) break;
    if (pool.push(items) > MAX_VALUES_COUNTED) return undefined;
  }
  return pool;
}

function smallest<T>(pools: readonly (Pool<T> | undefined)[]): Pool<T> {
  let best: Pool<T> = [];
  let bestSize = Infinity;
  for (const pool of pools) {
    const size = pool ? sizeOf(pool) : Infinity;
    if (pool && size < bestSize) [best, bestSize] = [pool, size];
  }
  return best;
}
