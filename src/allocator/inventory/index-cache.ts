import type { Listing, ListingIndex, NodeLoad } from './listing.js';

const MAX_INDEXES = 512;

/** Indexes that were built for recent calls. All are kept current, and the least recently used go first. */
export class IndexCache<Index extends ListingIndex> {
  private readonly slots = new Map<string, { readonly index: Index; usedAt: number }>();
  private uses = 0;

  get(key: string): Index | undefined {
    const slot = this.slots.get(key);
    if (slot) slot.usedAt = ++this.uses;
    return slot?.index;
  }

  /** Makes room so that the others hold at most `maxMembers` between them. */
  add(key: string, index: Index, maxMembers: number): Index {
    let members = 0;
    let kept = 0;
    for (const [otherKey, other] of [...this.slots].sort(([, a], [, b]) => b.usedAt - a.usedAt)) {
      members += other.index.size;
      if (++kept >= MAX_INDEXES || members > maxMembers) this.slots.delete(otherKey);
    }
    this.slots.set(key, { index, usedAt: ++this.uses });
    return index;
  }

  replace(before: Listing | undefined, after: Listing | undefined): void {
    for (const { index } of this.slots.values()) index.replace(before, after);
  }

  loadChanged(load: NodeLoad): void {
    for (const { index } of this.slots.values()) index.loadChanged?.(load);
  }
}
