import sortedBtree from 'sorted-btree';
import { NOTHING } from '../../base/collections.js';
import { roomInCounter, roomInList, type GameServer } from '../../model/game-server.js';
import type { Requirement } from '../../model/labels.js';
import type { Priority, Range, Selector } from '../../model/request.js';
import { entriesIn, Facet, type Posting } from './facet.js';
import { ListValueIndex } from './list-value-index.js';
import type { Entry } from './listing.js';

const BTree = sortedBtree.default;

/** Beyond this many distinct values, a bound is treated as wide rather than counted. */
const MAX_VALUES_COUNTED = 128;

/** Disjoint sets, whose union holds every match. */
export type Pool = readonly ReadonlySet<Entry>[];

export const sizeOf = (pool: Pool): number => pool.reduce((sum, part) => sum + part.size, 0);

type NumberTable = InstanceType<typeof BTree<bigint, Posting>>;

const textFacet = () => new Facet<string, Map<string, Posting>>(() => new Map());
const numberFacet = () =>
  new Facet<bigint, NumberTable>(() => new BTree(undefined, (a, b) => (a < b ? -1 : a > b ? 1 : 0)));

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
export class Postings {
  readonly all = new Set<Entry>();
  private readonly states = textFacet();
  private readonly labels = textFacet();
  private readonly counts = numberFacet();
  private readonly counterRoom = numberFacet();
  private readonly listRoom = numberFacet();
  /** A list's values can outnumber all else a thousandfold, so they are indexed only once a call looks for one. */
  private readonly listValues = new Map<string, ListValueIndex>();

  replace(entry: Entry, before: GameServer | undefined, after: GameServer | undefined): void {
    if (after) this.all.add(entry);
    else this.all.delete(entry);
    this.states.move(entry, '', before?.state, after?.state);
    forEachChange(before?.labels, after?.labels, (key, from, to) => {
      this.labels.move(entry, key, from, to);
    });
    forEachChange(before?.counters, after?.counters, (key, from, to) => {
      this.counts.move(entry, key, from?.count, to?.count);
      this.counterRoom.move(entry, key, from && roomInCounter(from), to && roomInCounter(to));
    });
    forEachChange(before?.lists, after?.lists, (key, from, to) => {
      this.listRoom.move(entry, key, from && roomInList(from), to && roomInList(to));
      this.listValues.get(key)?.replace(entry, from?.values, to?.values);
      if (!this.listRoom.tables.has(key)) this.listValues.delete(key);
    });
  }

  forLabels(requirements: readonly Requirement[]): Pool {
    return smallest([[this.all], ...requirements.map((each) => this.passing(each))]);
  }

  forSelector({ state, labels, counters, lists }: Selector): Pool {
    const pools: (Pool | undefined)[] = [this.forLabels(labels), [this.inState(state)]];
    for (const [key, { count, available }] of counters) {
      pools.push(within(this.counts.tables.get(key), count), within(this.counterRoom.tables.get(key), available));
    }
    for (const [key, { contains, available }] of lists) {
      pools.push(within(this.listRoom.tables.get(key), available));
      if (contains !== undefined) pools.push(this.mayHold(key, contains));
    }
    return smallest(pools);
  }

  inState(state: string): ReadonlySet<Entry> {
    return this.states.having('', state);
  }

  withLabel(key: string, value: string): ReadonlySet<Entry> {
    return this.labels.having(key, value);
  }

  withLabelKey(key: string): Pool {
    return Array.from(this.labels.tables.get(key)?.values() ?? [], entriesIn);
  }

  /** Includes every server whose list has the value. */
  mayHold(key: string, value: string): Pool {
    let index = this.listValues.get(key);
    if (!index) {
      if (!this.listRoom.tables.has(key)) return [];
      index = new ListValueIndex();
      for (const entry of this.all) index.replace(entry, [], entry.listing.server.lists.get(key)?.values);
      this.listValues.set(key, index);
    }
    return index.mayHold(value);
  }

  /** Whether any server has the counter or list that the priority compares. */
  canOrderBy({ type, key }: Priority): boolean {
    return (type === 'Counter' ? this.counts : this.listRoom).tables.has(key);
  }

  private passing({ key, operator, values }: Requirement): Pool | undefined {
    if (operator === 'In') return Array.from(values, (value) => this.withLabel(key, value));
    const isCountable = operator === 'Exists' && (this.labels.tables.get(key)?.size ?? 0) <= MAX_VALUES_COUNTED;
    return isCountable ? this.withLabelKey(key) : undefined;
  }
}

function within(table: NumberTable | undefined, { min, max }: Range): Pool | undefined {
  const pool: ReadonlySet<Entry>[] = [];
  for (const [value, posting] of table?.entries(min) ?? []) {
    if (max !== undefined && value > max) break;
    if (pool.push(entriesIn(posting)) > MAX_VALUES_COUNTED) return undefined;
  }
  return pool;
}

function smallest(pools: readonly (Pool | undefined)[]): Pool {
  let best: Pool = [];
  let bestSize = Infinity;
  for (const pool of pools) {
    const size = pool ? sizeOf(pool) : Infinity;
    if (pool && size < bestSize) [best, bestSize] = [pool, size];
  }
  return best;
}
