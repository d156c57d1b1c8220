import type { Listing, ListingIndex } from './listing.js';

export interface Search {
  /** The worst tier that may be used. */
  readonly maxTier: number;
  readonly random: () => number;
  /** Narrows the view's members. */
  readonly accept?: ((listing: Listing) => boolean) | undefined;
  /** How many members `accept` may refuse before the search gives up. */
  readonly patience?: number;
}

export interface Found {
  readonly best: Listing;
  /** The matches in the best one's tier, in order, a node at a time. Valid until the inventory changes. */
  readonly runnersUp?: () => Iterable<readonly Listing[]>;
}

export const GAVE_UP = Symbol('gave up');

/** The matches of one query, kept in that query's order. */
export interface View extends ListingIndex {
  search(search: Search): Found | undefined | typeof GAVE_UP;
}
