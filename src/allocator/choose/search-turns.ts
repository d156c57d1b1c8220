import type { Query } from '../inventory/query.js';

/** A search with more terms than this can take a noticeable time on a large fleet. */
const COSTLY_TERMS = 200;
const NOTICEABLE_MS = 5;

const isCostly = (queries: readonly Query[]): boolean =>
  queries.reduce((terms, query) => terms + query.terms, 0) > COSTLY_TERMS;

/** Lets costly calls search one at a time, and for half of the time at most, so that all else is answered meanwhile. */
export class SearchTurns {
  private last = Promise.resolve();

  /** Undefined for a search that needs no turn. A turn lasts until the event loop next comes round. */
  takeFor(queries: readonly Query[]): Promise<void> | undefined {
    if (!isCostly(queries)) return undefined;
    const turn = this.last;
    this.last = turn.then(async () => {
      const begun = performance.now();
      await new Promise((resolve) => setImmediate(resolve));
      const ms = performance.now() - begun;
      if (ms > NOTICEABLE_MS) await new Promise((resolve) => setTimeout(resolve, ms));
    });
    return turn;
  }
}
