/** How to ask one of several clusters about a key. */
export interface KeySearch<Place, Result> {
  readonly places: readonly Place[];
  /** At once, and false where that cannot be found out. A grant that was made a moment ago may be missed. */
  holds(place: Place): Promise<boolean>;
  /** For certain, which takes seconds if there is no grant. Rejects if the cluster cannot be asked. */
  lookUp(place: Place): Promise<FoundGrant | undefined>;
  /** Undefined if the key has no grant there. */
  act(place: Place): Promise<Result | undefined>;
  /** Act on every grant that the key is seen to have, and not only on the one that its caller was told of. */
  readonly isForAll?: boolean;
  readonly serverName: string | undefined;
  /** The error for a search that found nothing, and could not ask everywhere. */
  unanswered(failures: readonly (readonly [Place, unknown])[]): Error;
}

export interface FoundGrant {
  readonly serverName: string;
  /** In milliseconds since the epoch. */
  readonly grantedAt: number;
}

/**
 * Two clusters hold a grant if a call moved on from the first, and has yet to withdraw that one. So the grant that is meant
 * is the one on the named server, or else the newest. It comes first here. Without times, the last place does.
 */
export async function newestAmong<Place>(
  holders: readonly Place[],
  lookUp: (place: Place) => Promise<FoundGrant | undefined>,
  serverName?: string,
): Promise<readonly Place[]> {
  if (holders.length < 2) return holders;
  const rankOf = (grant: FoundGrant | undefined) =>
    !grant ? -1 : grant.serverName === serverName ? Number.MAX_VALUE : grant.grantedAt;
  const ranked = await Promise.all(holders.map(async (place) => ({ place, rank: rankOf(await lookUp(place)) })));
  return ranked
    .reverse()
    .sort((a, b) => b.rank - a.rank)
    .map(({ place }) => place);
}

/** Acts on a key's grant, in whichever cluster that is. Undefined only if every cluster says that it has none. */
export async function searchKey<Place, Result>(search: KeySearch<Place, Result>): Promise<Result | undefined> {
  const { places, serverName, isForAll } = search;
  const failures: [Place, unknown][] = [];
  const noting = <T>(place: Place, answer: Promise<T>) =>
    answer.catch((error: unknown) => void failures.push([place, error]));

  const held = places.length > 1 ? await Promise.all(places.map((place) => search.holds(place))) : [true];
  const holders = places.filter((_place, index) => held[index]);
  const ranked = await newestAmong(holders, (place) => noting(place, search.lookUp(place)), serverName);
  // The grant in a cluster that has just failed may be the very one that is meant.
  if (failures.length > 0 && !isForAll) throw search.unanswered(failures);
  const results = await Promise.all(
    (isForAll ? ranked : ranked.slice(0, 1)).map((place) => noting(place, search.act(place))),
  );
  if (failures.length > 0) throw search.unanswered(failures);
  const result = results.find(Boolean);
  if (result) return result;

  const findings = places
    .filter((place) => !holders.includes(place))
    .map(async (place) =>
      (await noting(place, search.lookUp(place))) ? { place } : Promise.reject(new Error('not here')),
    );
  const found = await Promise.any(findings).catch(() => undefined);
  const late = found && (await noting(found.place, search.act(found.place)));
  if (!late && failures.length > 0) throw search.unanswered(failures);
  return late;
}
