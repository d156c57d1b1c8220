import { quickHash } from '../../base/hash.js';
import { Facet, type Posting } from './facet.js';
import type { Entry } from './listing.js';

/** Up to this length, a list's values are filed one by one. */
const LONGEST_SHORT_LIST = 24;
// With 1,000 values, a filter wrongly passes about one value in a thousand.
const FILTER_BITS = 2 ** 14;
const BITS_PER_VALUE = 6;

type Values = readonly string[];
const isLong = (values: Values) => values.length > LONGEST_SHORT_LIST;

/** The nth of the bits that stand for a value with this hash. */
const bitOf = (hash: number, n: number): number => (hash + n * ((hash >>> 16) | 1)) & (FILTER_BITS - 1);

/** The Bloom filters of 32 servers side by side, so that one word answers for them all. */
interface Block {
  readonly words: Int32Array;
  readonly entries: (Entry | undefined)[];
}

interface Place {
  readonly block: Block;
  readonly column: number;
}

/** Servers by the values of one list. Filing millions of values would take seconds, so long lists get a filter each. */
export class ListValueIndex {
  private readonly short = new Facet<string, Map<string, Posting>>(() => new Map());
  private readonly blocks: Block[] = [];
  private readonly places = new Map<Entry, Place>();
  private readonly freePlaces: Place[] = [];

  /** Every server whose list has the value, and now and then one whose list does not. */
  mayHold(value: string): ReadonlySet<Entry>[] {
    const hash = quickHash(value) | 0;
    const passing = new Set<Entry>();
    for (const { words, entries } of this.blocks) {
      let columns = -1;
      for (let n = 0; n < BITS_PER_VALUE && columns !== 0; n++) columns &= words[bitOf(hash, n)] ?? 0;
      if (columns === 0) continue;
      for (const [column, entry] of entries.entries()) if (entry && (columns >> column) & 1) passing.add(entry);
    }
    return [this.short.having('', value), passing];
  }

  replace(entry: Entry, from: Values = [], to: Values = []): void {
    const leaving = new Set(isLong(from) ? [] : from);
    for (const value of isLong(to) ? [] : to) if (!leaving.delete(value)) this.short.move(entry, '', undefined, value);
    for (const value of leaving) this.short.move(entry, '', value, undefined);
    if (isLong(from)) this.dropFilter(entry);
    if (isLong(to)) this.addFilter(entry, to);
  }

  private addFilter(entry: Entry, values: Values): void {
    const place = this.freePlaces.pop() ?? this.addBlock();
    const { words, entries } = place.block;
    const mask = 1 << place.column;
    for (const value of values) {
      const hash = quickHash(value) | 0;
      for (let n = 0; n < BITS_PER_VALUE; n++) words[bitOf(hash, n)] = (words[bitOf(hash, n)] ?? 0) | mask;
    }
    entries[place.column] = entry;
    this.places.set(entry, place);
  }

  private dropFilter(entry: Entry): void {
    const place = this.places.get(entry);
    if (!place) return;
    const { words, entries } = place.block;
    const others = ~(1 << place.column);
    for (let bit = 0; bit < FILTER_BITS; bit++) words[bit] = (words[bit] ?? 0) & others;
    entries[place.column] = undefined;
    this.places.delete(entry);
    this.freePlaces.push(place);
  }

  /** Returns its first place. */
  private addBlock(): Place {
    const block: Block = { words: new Int32Array(FILTER_BITS), entries: [] };
    this.blocks.push(block);
    for (let column = 31; column > 0; column--) this.freePlaces.push({ block, column });
    return { block, column: 0 };
  }
}
