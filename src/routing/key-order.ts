import { createHash } from 'node:crypto';

const rankOf = (name: string, key: string): Buffer => createHash('sha256').update(`${name}\n${key}`).digest();

/**
 * The order in which a key tries clusters, or a cluster's Pods. It depends on nothing but their names, and on the ids of
 * those that share one. So it is the same in every process, and holds while others come and go. Changing it would part
 * old callers from new ones.
 */
export function orderForKey<Place extends { readonly name: string; readonly id?: string }>(
  places: readonly Place[],
  key: string,
): readonly Place[] {
  if (places.length < 2) return places;
  return places
    .map((place) => ({ place, rank: rankOf(place.name, key) }))
    .sort((a, b) => a.rank.compare(b.rank) || rankOf(a.place.id ?? '', key).compare(rankOf(b.place.id ?? '', key)))
    .map(({ place }) => place);
}
