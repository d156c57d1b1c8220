import { tierOf, type Listing } from './listing.js';
import type { Query } from './query.js';
import { GAVE_UP, type Found, type Search, type View } from './view.js';

const DRAWS = 32;

/** A view for Distributed without priorities: every match in the best tier is equally likely. */
export class RandomView implements View {
  private readonly tiers: Listing[][] = [[], [], []];
  private readonly places = new Map<string, { readonly pool: Listing[]; index: number }>();

  constructor(private readonly query: Query) {}

  get size(): number {
    return this.places.size;
  }

  replace(before: Listing | undefined, after: Listing | undefined): void {
    const place = before && this.places.get(before.server.name);
    if (place) {
      const last = place.pool.pop();
      if (last && place.index < place.pool.length) {
        place.pool[place.index] = last;
        this.places.set(last.server.name, place);
      }
    }
    const pool = after && this.query.matches(after) && this.tiers[tierOf(after)];
    if (pool) this.places.set(after.server.name, { pool, index: pool.push(after) - 1 });
    else if (place) this.places.delete(before.server.name);
  }

  search({ maxTier, random, accept, patience = Infinity }: Search): Found | undefined | typeof GAVE_UP {
    const draw = (pool: readonly Listing[]) => pool[Math.floor(random() * pool.length)];
    for (const pool of this.tiers.slice(0, maxTier + 1)) {
      for (let draws = 0; draws < DRAWS && pool.length > 0; draws++) {
        const best = draw(pool);
        if (best && (!accept || accept(best))) return { best };
      }
      if (pool.length > patience) return GAVE_UP;
      const best = accept && draw(pool.filter(accept));
      if (best) return { best };
    }
    return undefined;
  }
}
