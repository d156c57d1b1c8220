import { roomInCounter, roomInList, type GameServer } from '../../model/game-server.js';
import type { Requirement } from '../../model/labels.js';
import { matchesBounds } from '../../model/matching.js';
import type { Range } from '../../model/request.js';
import type { Criteria } from './criteria.js';
import { isUsable, tierOf, type Entry, type Listing } from './listing.js';
import type { Pool, Postings } from './postings.js';
import type { Query } from './query.js';

/** One bit for each server. */
type Bits = Int32Array;

/** A smaller set is quicker to mark server by server than to keep as bits. */
const SMALLEST_SET_KEPT = 64;

const MEASURES = {
  count: ({ counters }: GameServer, key: string) => counters.get(key)?.count,
  counterRoom: ({ counters }: GameServer, key: string) => orNone(counters.get(key), roomInCounter),
  listRoom: ({ lists }: GameServer, key: string) => orNone(lists.get(key), roomInList),
};
const orNone = <T>(value: T | undefined, measure: (value: T) => bigint) => value && measure(value);

function kept<K, V>(cache: Map<K, V>, key: K, make: () => V): V {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key) as V;
}

/**
 * Checks a term against all of a namespace's servers at once, 32 to a word, and shares work between selectors. That
 * keeps a call with tens of thousands of terms within a fraction of a second. It is valid until any server changes.
 */
export class Sieve {
  private readonly listings: Listing[] = [];
  private readonly slots = new Map<Entry, number>();
  private readonly sets = new Map<ReadonlySet<Entry> | string, Bits>();
  private readonly columns = new Map<string, Float64Array>();
  private readonly everyone: Bits;
  private readonly scratch: Bits;
  private eligible: { readonly criteria: Criteria; readonly maxTier: number; readonly bits: Bits } | undefined;

  constructor(private readonly postings: Postings) {
    for (const entry of postings.all) this.slots.set(entry, this.listings.push(entry.listing) - 1);
    this.scratch = this.noBits();
    this.everyone = this.marked([postings.all]);
  }

  labelled(labels: readonly Requirement[]): Listing[] {
    return this.listingsIn(this.keepLabelled(this.everyone.slice(), labels));
  }

  matches({ selector, criteria }: Query, maxTier: number): Listing[] {
    const bits = this.keepLabelled(this.eligibleFor(criteria, maxTier).slice(), selector.labels);
    this.keep(bits, [this.postings.inState(selector.state)]);
    for (const [key, { contains, available }] of selector.lists) {
      if (contains !== undefined) this.keep(bits, this.postings.mayHold(key, contains));
      this.keepWithin(bits, 'listRoom', key, available);
    }
    for (const [key, { count, available }] of selector.counters) {
      this.keepWithin(bits, 'count', key, count);
      this.keepWithin(bits, 'counterRoom', key, available);
    }
    // Long lists have only filters, and columns hold doubles. Both let a few servers through that do not match.
    return this.listingsIn(bits).filter(({ server }) => matchesBounds(server, selector));
  }

  private eligibleFor(criteria: Criteria, maxTier: number): Bits {
    if (this.eligible?.criteria === criteria && this.eligible.maxTier === maxTier) return this.eligible.bits;
    const isEligible = ({ listing }: Entry) =>
      isUsable(listing) && tierOf(listing) <= maxTier && criteria.passes(listing);
    const bits = this.marked([[...this.postings.all].filter(isEligible)]);
    this.eligible = { criteria, maxTier, bits };
    return bits;
  }

  /** A selector on servers has no Gt or Lt. */
  private keepLabelled(bits: Bits, labels: readonly Requirement[]): Bits {
    for (const { key, operator, values } of labels) {
      const isNegated = operator === 'NotIn' || operator === 'DoesNotExist';
      if (values.size > 0) {
        const pool = Array.from(values, (value) => this.postings.withLabel(key, value));
        this.keep(bits, pool, isNegated);
        continue;
      }
      const pool = this.sets.has(key) ? [] : this.postings.withLabelKey(key);
      if (pool.length > SMALLEST_SET_KEPT) this.sets.set(key, this.marked(pool));
      const having = this.sets.get(key);
      if (having) intersect(bits, having, isNegated);
      else this.keep(bits, pool, isNegated);
    }
    return bits;
  }

  private keep(bits: Bits, pool: Pool, isNegated = false): void {
    const union = this.scratch.fill(0);
    for (const part of pool) {
      if (part.size < SMALLEST_SET_KEPT) this.marked([part], union);
      else
        unite(
          union,
          kept(this.sets, part, () => this.marked([part])),
        );
    }
    intersect(bits, union, isNegated);
  }

  private keepWithin(bits: Bits, measure: keyof typeof MEASURES, key: string, range: Range): void {
    const column = kept(this.columns, `${measure} ${key}`, () =>
      Float64Array.from(this.listings, ({ server }) => Number(MEASURES[measure](server, key) ?? NaN)),
    );
    const [min, max] = [Number(range.min), Number(range.max ?? Infinity)];
    for (let word = 0; word < bits.length; word++) {
      if (bits[word] === 0) continue;
      let passing = 0;
      for (let bit = 0, slot = word * 32; bit < 32 && slot < column.length; bit++, slot++) {
        const value = column[slot] ?? NaN;
        if (value >= min && value <= max) passing |= 1 << bit;
      }
      bits[word] = (bits[word] ?? 0) & passing;
    }
  }

  private noBits(): Bits {
    return new Int32Array(Math.ceil(this.listings.length / 32));
  }

  private marked(groups: readonly Iterable<Entry>[], bits = this.noBits()): Bits {
    for (const entries of groups) {
      for (const entry of entries) {
        const slot = this.slots.get(entry) ?? 0;
        bits[slot >> 5] = (bits[slot >> 5] ?? 0) | (1 << (slot & 31));
      }
    }
    return bits;
  }

  private listingsIn(bits: Bits): Listing[] {
    if (bits.every((word) => word === 0)) return [];
    return this.listings.filter((_listing, slot) => ((bits[slot >> 5] ?? 0) >> (slot & 31)) & 1);
  }
}

function unite(bits: Bits, other: Bits): void {
  for (let word = 0; word < bits.length; word++) bits[word] = (bits[word] ?? 0) | (other[word] ?? 0);
}

function intersect(bits: Bits, other: Bits, isNegated: boolean): void {
  const flip = isNegated ? -1 : 0;
  for (let word = 0; word < bits.length; word++) bits[word] = (bits[word] ?? 0) & ((other[word] ?? 0) ^ flip);
}
