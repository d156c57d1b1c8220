import { createHash } from 'node:crypto';

/**
 * The order in which a key tries clusters. It depends on nothing but names, so it is the same in every process, and
 * holds while Pods and other clusters come and go. Changing it would part old clients from new ones.
 */
export function orderForKey(names: readonly string[], key: string): readonly string[] {
  if (names.length < 2) return names;
  return names
    .map((name) => ({ name, rank: createHash('sha256').update(`${name}\n${key}`).digest() }))
    .sort((a, b) => a.rank.compare(b.rank))
    .map(({ name }) => name);
}
