import { changedPaths, filledPaths, pathsNamed, stampOf, type GameServer } from '../../model/game-server.js';

const BUILDS_REMEMBERED = 10_000;

const buildOf = ({ namespace, owner, uid }: GameServer, players: readonly string[]) =>
  `${namespace}/${owner ?? uid} ${players.join()}`;

const newestWriteOf = ({ ledger }: GameServer) => ledger?.writers[0]?.join();

/** An allocator's seats prove nothing: a counter that the game only ever sets to 0 would show those too. */
function showsPlayer(server: GameServer, previous: GameServer | undefined, players: readonly string[]): boolean {
  const named = pathsNamed(players);
  const filled = filledPaths(server).filter((path) => named.includes(path));
  if (!previous) return filled.some((path) => !server.ledger?.authorship.changedByUsher.includes(path));
  if (stampOf(server) !== stampOf(previous) || newestWriteOf(server) !== newestWriteOf(previous)) return false;
  return changedPaths(previous, server).some((path) => filled.includes(path));
}

/** The GameServerSets whose games this replica has seen count a player. */
export class CountingBuilds {
  /** The one that showed a player longest ago comes first. */
  private readonly builds = new Set<string>();

  has(server: GameServer, players: readonly string[]): boolean {
    return this.builds.has(buildOf(server, players));
  }

  /** `previous` is the version that was seen last, if any. Returns whether the build is new here. */
  saw(server: GameServer, previous: GameServer | undefined, players: readonly string[]): boolean {
    if (!showsPlayer(server, previous, players)) return false;
    const build = buildOf(server, players);
    const isNew = !this.builds.delete(build);
    const [oldest = ''] = this.builds.add(build);
    if (this.builds.size > BUILDS_REMEMBERED) this.builds.delete(oldest);
    return isNew;
  }
}
