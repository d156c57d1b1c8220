// Ledgers store these hashes, so changing what either returns changes the stored format.
import { createHash } from 'node:crypto';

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
