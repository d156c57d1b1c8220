import { createHash } from 'node:crypto';
import { fingerprint, matchOptionsIn, type AllocationRequest, type CallOptions } from './request.js';

// Ledgers store these hashes, so changing what any of them returns changes the stored format.

/** A quick 32-bit hash (FNV-1a with a final mix), for uses where a collision does no harm. */
export function quickHash(text: string, seed = 0x811c9dc5): number {
  let hash = seed;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) >>> 0;
}

export const digest = (text: string, length?: number): string =>
  createHash('sha256').update(text).digest('base64url').slice(0, length);

export const hashKey = (idempotencyKey: string): string => digest(idempotencyKey, 16);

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
