// Keeps track of whose word a counter or a list is: the game's, or Usher's own arithmetic.
import { changedPaths, filledPaths, pathsNamed, type GameServer } from '../model/game-server.js';
import type { Authorship, Ledger } from '../model/ledger-types.js';

/** As Usher finds a server that it takes from Ready. */
export const UNTOUCHED: Authorship = {
  hasGameWritten: false,
  changedByUsher: [],
  shown: [],
  zeroed: [],
  isUnheard: false,
};

const union = (a: readonly string[], b: readonly string[]) => (b.length === 0 ? a : [...new Set([...a, ...b])]);

function split(paths: readonly string[], filled: readonly string[]): Pick<Authorship, 'shown' | 'zeroed'> {
  const isFilled = Set.prototype.has.bind(new Set(filled));
  return { shown: paths.filter(isFilled), zeroed: paths.filter((path) => !isFilled(path)) };
}

/** Someone else wrote the status last. A zero that Usher left stays in doubt, since the game may not have touched it. */
export function afterGameWrote(server: GameServer, { changedByUsher, zeroed }: Authorship): Authorship {
  const shown = filledPaths(server);
  return { hasGameWritten: true, changedByUsher, shown, zeroed: split(zeroed, shown).zeroed, isUnheard: false };
}

export function afterUsherWrote(before: GameServer, after: GameServer, authorship: Authorship): Authorship {
  const changed = changedPaths(before, after);
  if (changed.length === 0) return authorship;
  const { changedByUsher, shown, zeroed } = authorship;
  const claimed = union(shown, zeroed);
  return {
    ...authorship,
    ...(claimed.length > 0 && split(claimed, filledPaths(after))),
    changedByUsher: union(changedByUsher, changed),
  };
}

/** What the ledger's authorship means for this version of its server. */
export function authorshipIn(server: GameServer, { generation, authorship, serial, ended, match }: Ledger): Authorship {
  if (generation === server.generation) return authorship;
  if (generation !== undefined || serial === ended) return afterGameWrote(server, authorship);
  // Nothing was recorded, so any value may be Usher's doing, and any zero that of a grant that was undone.
  const all = pathsNamed(new Set([...server.counters.keys(), ...server.lists.keys()]));
  return afterGameWrote(server, { ...authorship, changedByUsher: all, zeroed: match?.undone === 0 ? [] : all });
}

/** Marking a server as deleted raises its generation too. */
export const wasLastChangedByUsher = ({ ledger, generation, deleting }: GameServer): boolean =>
  ledger?.generation === generation - Number(deleting);
