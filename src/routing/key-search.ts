/** How long `holds` may take, of the time that a search has. */
export const quickLookMs = (allowedMs: number): number => Math.min(1000, allowedMs / 4);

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
  /** The error for a key whose grants cannot be told apart. */
  undecided(message: string): Error;
  /** The error for a search that found nothing, and could not ask everywhere. */
  unanswered(failures: readonly (readonly [Place, unknown])[]): Error;
}

interface Labelled {
  /** A cluster's name, for messages. */
  readonly label: string;
}

export interface FoundGrant {
  readonly serverName: string;
  /** In milliseconds since the epoch. */
  readonly grantedAt: number;
}

/**
 * Two clusters hold a grant if a call moved on from one, and has yet to be withdrawn there. A stalled cluster grants late, so
 * nothing but the server's name tells which of them the caller was answered with.
 */
async function meantAmong<Place extends Labelled>(
  search: KeySearch<Place, unknown>,
  holders: readonly Place[],
): Promise<Place[]> {
  const { places, serverName } = search;
  const failures: [Place, unknown][] = [];
  const grants = new Map<Place, FoundGrant>();
  // One cluster goes by two names while it is renamed.
  const isKnown = ({ serverName: name, grantedAt }: FoundGrant) =>
    [...grants.values()].some((grant) => grant.serverName === name && grant.grantedAt === grantedAt);
  const lookIn = (some: readonly Place[]) =>
    Promise.all(
      some.map((place) =>
        search.lookUp(place).then(
          (grant) => grant && !isKnown(grant) && grants.set(place, grant),
          (error: unknown) => failures.push([place, error]),
        ),
      ),
    );
  const named = () => [...grants.keys()].filter((place) => grants.get(place)?.serverName === serverName);

  await lookIn(holders);
  if (serverName !== undefined && named().length === 0) await lookIn(places.filter((each) => !holders.includes(each)));
  if (named().length === 1) return named();
  // The grant in a cluster that could not be asked may be the very one that is meant.
  if (failures.length > 0) throw search.unanswered(failures);
  if (grants.size < 2) return [...grants.keys()];
  if (serverName !== undefined && named().length === 0) return [];
  const servers = Array.from(
    grants,
    ([{ label }, grant]) => `on ${grant.serverName} in ${JSON.stringify(label)}`,
  ).sort();
  const advice =
    serverName === undefined
      ? 'pass the gameServerName that you were given'
      : 'their names are alike, so ask a replica of the right cluster, with usher-local';
  throw search.undecided(`the key has grants in several clusters, ${servers.join(' and ')}; ${advice}`);
}

/** Acts on a key's grant, in whichever cluster that is. Undefined only if every cluster says that it has none. */
export async function searchKey<Place extends Labelled, Result>(
  search: KeySearch<Place, Result>,
): Promise<Result | undefined> {
  const { places, serverName, isForAll } = search;
  const failures: [Place, unknown][] = [];
  const noting = <T>(place: Place, answer: Promise<T>) =>
    answer.catch((error: unknown) => void failures.push([place, error]));

  const held = places.length > 1 ? await Promise.all(places.map((place) => search.holds(place))) : [true];
  const holders = places.filter((_place, index) => held[index]);
  const mayBeAnothers = holders.length > 1 || (holders.length === 1 && places.length > 1 && serverName !== undefined);
  // Servers in two clusters can share a name, and then the name must not undo both.
  const isChoosy = !isForAll || (holders.length > 1 && serverName !== undefined);
  const meant = mayBeAnothers && isChoosy ? await meantAmong(search, holders) : holders;
  const results = await Promise.all(meant.map((place) => noting(place, search.act(place))));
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
