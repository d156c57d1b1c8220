import { digest, quickHash } from '../base/hash.js';
import { fingerprint, matchOptionsIn, type AllocationRequest, type CallOptions } from '../model/request.js';

// Ledgers store these hashes, so changing what any of them returns changes the stored format.

/** For the ledger's `touched`. */
export const hashValue = (list: string, value: string): number => quickHash(value, quickHash(list));

const MARK_DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';

/** Stands for a list value of any length, in 8 characters: 24 bits from each of two quick hashes. */
export function markOf(value: string): string {
  const first = quickHash(value);
  let mark = '';
  for (const hash of [first, quickHash(value, ~first)]) {
    for (let shift = 0; shift < 24; shift += 6) mark += MARK_DIGITS.charAt((hash >>> shift) & 63);
  }
  return mark;
}

export const hashKey = (idempotencyKey: string): string => digest(idempotencyKey, 16);

export const hashUid = (uid: string): string => markOf(uid);

export const hashCallId = (callId: string): string => digest(callId, 8);

/** Covers what decides the grant. How long to wait, and the route that the call took, may differ between copies. */
export function hashRequest(request: AllocationRequest, options: CallOptions): string {
  const selectors = request.selectors.map(({ state, labels, counters, lists }) => [state, labels, counters, lists]);
  const { scheduling, priorities, metadata, actions } = request;
  // Format 1 always holds these two. Any other counts only where it is used, so that stored hashes stay valid.
  const { strict = false, nodeSelector = [], ...others } = options;
  const extras = [strict, nodeSelector, ...matchOptionsIn(others)];
  return digest(fingerprint([selectors, scheduling, priorities, metadata, actions, extras]), 8);
}
