// Games as they are. Each kind tells its sidecar something else about who is inside.
import { sleep } from '../faulty-store.js';
import { Sidecar } from '../sidecar.js';

const ROOMS = 8;
const ROUND_MS = 20_000;

const setsTrueCount = (game) => game.sidecar.setCount(BigInt(game.inside.size), game.counter);

/** `record` is told of each arrival and departure. `counts` says that the game's counter follows its players. */
export const GAME_KINDS = {
  'true-count': { counts: true, record: setsTrueCount },
  'add-and-subtract': {
    counts: true,
    // A seat that the matchmaker has counted is the matchmaker's to give back.
    record: (game, change, hasSeat) => hasSeat || game.sidecar.changeCount(change, game.counter),
  },
  round: { counts: true, record: setsTrueCount, more: { round: 0 }, keepsRounds: true },
  'free-rooms': { record: (game, change) => game.sidecar.changeCount(-change, 'rooms'), more: { rooms: ROOMS } },
  'records-nothing': { isMute: true, record() {} },
  'early-ready': { counts: true, record: setsTrueCount, callsReadyEarly: true },
};

export class Game {
  /** Each player, with the match that they came for. */
  inside = new Map();
  /** Its sidecar has stored a change in this match. One that sets the very count that the seats make stores none. */
  hasShownAnything = false;

  /** `counter` is where it records its players: "players", which seats raise too, or one of its own. */
  constructor(world, id, kind, counter) {
    Object.assign(this, { world, id, counter, kind: GAME_KINDS[kind], kindName: kind });
    this.sidecar = new Sidecar(world.cluster, id, world.random);
  }

  get stored() {
    return this.world.cluster.servers.items.get(this.id);
  }

  async host(player, forMs, { hasSeat, match }) {
    if (this.stored.state === 'Shutdown') return;
    const isCounted = hasSeat && this.counter === 'players';
    this.inside.set(player, match);
    this.kind.record(this, 1n, isCounted);
    await sleep(forMs);
    if (this.inside.delete(player)) this.kind.record(this, -1n, isCounted);
  }

  /** It has been allocated. */
  async begin() {
    this.hasShownAnything = false;
    for (let round = 1n; this.kind.keepsRounds && round < 40n && this.stored.state === 'Allocated'; round++) {
      this.sidecar.setCount(round, 'round');
      await sleep(ROUND_MS);
    }
    if (!this.kind.callsReadyEarly || this.world.random() < 0.5) return;
    await sleep(15_000);
    await this.sidecar.written;
    const { cluster } = this.world;
    if (this.stored.state === 'Allocated' && !cluster.isDown) cluster.put({ ...this.stored, state: 'Ready' });
  }
}
