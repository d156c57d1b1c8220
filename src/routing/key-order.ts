import { createHash } from 'node:crypto';

const rankOf = (name: string, key: string): Buffer => createHash('sha256').update(`${name}\n${key}`).digest();

/**
 * The order in which a key tries clusters, or a cluster's Pods. It depends on nothing but their names, and on the ids of
 * those that share one. So it is the same in every process, and holds while others come and go. Changing it would part
 * old callers from new ones.
 */
export function orderForKey<Each extends { readonly name: string; readonly id?: string }>(
  items: readonly Each[],
  key: string,
): readonly Each[] {
  if (items.length < 2) return items;
  return items
    .map((item) => ({ item, rank: rankOf(item.name, key) }))
    .sort((a, b) => a.rank.compare(b.rank) || rankOf(a.item.id ?? '', key).compare(rankOf(b.item.id ?? '', key)))
    .map(({ item }) => item);
}
