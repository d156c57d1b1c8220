import type { Write } from '../../ledger/grants.js';

/** Returns a function that names this replica's next write. */
export function writeNamer(replica: string, random: () => number, now: () => number): () => Write {
  let number = 0;
  return () => {
    // Games detect a re-allocation by a changed stamp, so the digits below the millisecond keep stamps apart.
    const nanoseconds = String(Math.floor(random() * 1e6)).padStart(6, '0');
    return { replica, number: ++number, stamp: `${new Date(now()).toISOString().slice(0, -1)}${nanoseconds}Z` };
  };
}
