import { idOf, LAST_ALLOCATED } from '../../../dist/model/game-server.js';

export const EMPTY_FOR_MS = 180_000;
const LATEST_RECLAIM_MS = 30_000;

const countsOf = ({ counters }) => [...counters.values()].map(({ count }) => count).join();

/** Judges each Shutdown against who was really inside, and each empty server against the clock. */
export class EndingsOracle {
  breaches = [];
  /** How often each thing came about. */
  seen = {};
  matches = 0;
  /** Since when each Allocated server has been stored with its counter at 0, and with no new grant. */
  #emptySince = new Map();
  /** When each kind of game first stored a player. */
  #countedAt = new Map();
  #previous = new Map();
  #isUsherWriting = false;

  constructor(world) {
    this.world = world;
    world.cluster.servers.listeners.add(({ item }) => this.#follow(item));
    const write = world.cluster.write.bind(world.cluster);
    world.cluster.write = (before, after) => {
      this.#isUsherWriting = true;
      const outcome = write(before, after);
      this.#isUsherWriting = false;
      return outcome;
    };
  }

  note(what) {
    this.seen[what] = (this.seen[what] ?? 0) + 1;
  }

  /** Allocated, with nobody inside. */
  get leaked() {
    return [...this.world.games.values()].filter(({ stored, inside }) => stored.state === 'Allocated' && !inside.size);
  }

  finalBreaches() {
    for (const { id } of this.leaked) this.#checkInTime(id, 'is still Allocated');
    return this.breaches;
  }

  #follow(server) {
    const id = idOf(server);
    const [game, previous] = [this.world.games.get(id), this.#previous.get(id)];
    this.#previous.set(id, server);
    if (!game) return;
    const count = server.counters.get(game.counter)?.count;
    const isNewGrant = server.annotations.get(LAST_ALLOCATED) !== previous.annotations.get(LAST_ALLOCATED);
    if (!this.#isUsherWriting && !isNewGrant && countsOf(server) !== countsOf(previous)) {
      game.hasShownAnything = true;
      const isProof = count > 0n && server.state === 'Allocated' && !this.#countedAt.has(game.kindName);
      if (isProof) this.#countedAt.set(game.kindName, performance.now());
    }
    if (server.state === 'Shutdown' && previous.state !== 'Shutdown') this.#ended(game, previous);
    if (server.state === 'Allocated' && previous.state === 'Ready') {
      this.matches++;
      game.match = this.matches;
      game.begin();
    }
    if (server.state !== 'Allocated' || count !== 0n) this.#emptySince.delete(id);
    else if (isNewGrant || !this.#emptySince.has(id)) this.#emptySince.set(id, performance.now());
  }

  #ended(game, before) {
    const { id, inside, kind, kindName } = game;
    const { isAnnotated, counter } = this.world.plan;
    this.#checkInTime(id, 'was ended');
    const wasUndone = before.ledger?.keyed.length > 0 || before.ledger?.match?.undone > 0;
    for (const [player, match] of inside) {
      // With the annotation, only its counter speaks. Without, so does any.
      const isUnrecorded = kind.isMute || (isAnnotated && !kind.counts);
      const isInvisible = counter === 'players' && !game.hasShownAnything && match === game.match;
      const isFromEarlierMatch = !isAnnotated && !game.hasShownAnything && match !== game.match;
      if (wasUndone && isUnrecorded) this.note('a player whom no game recorded lost a server');
      else if (wasUndone && isInvisible) this.note('a player who changed no count lost a server');
      else if (wasUndone && isFromEarlierMatch) this.note('a player from before Ready lost a server');
      else this.breaches.push(`${id}, a game of the kind ${kindName}, was shut down with ${player} inside`);
    }
    inside.clear();
  }

  #checkInTime(id, what) {
    const { plan, games } = this.world;
    const since = Math.max(
      this.#emptySince.get(id) ?? Infinity,
      this.#countedAt.get(games.get(id).kindName) ?? Infinity,
    );
    const overdueMs = performance.now() - since - EMPTY_FOR_MS;
    if (plan.isAnnotated && plan.counter !== 'players' && overdueMs > LATEST_RECLAIM_MS + (plan.troubleMs ?? 0))
      this.breaches.push(`${id} ${what} ${Math.round(overdueMs / 1000)} s after its time`);
  }
}
