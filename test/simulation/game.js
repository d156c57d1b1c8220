import { sleep } from './faulty-store.js';
import { Sidecar } from './sidecar.js';

const REPEAT_DELETE_MS = 1000;

/** One server's game: who is really in it, and what it tells its sidecar about them. */
export class Game {
  /** Since when each player has been inside. */
  inside = new Map();

  constructor(cluster, id, random) {
    this.sidecar = new Sidecar(cluster, id, random);
  }

  /** A player whose seat a grant has recorded already. */
  admit(player) {
    this.inside.set(player, performance.now());
  }

  /** A player on the list "expected". A blind sidecar refuses the delete, so it is repeated while the seat stands. */
  async admitExpected(player, hasSeat) {
    this.admit(player);
    while (this.inside.has(player) && !this.sidecar.deleteValue('expected', player)) {
      if (hasSeat()) await sleep(REPEAT_DELETE_MS);
      else this.inside.delete(player);
    }
  }

  /** A player of whom Usher knows nothing. */
  admitFriend(player) {
    this.admit(player);
    this.sidecar.appendValue('players', player);
    this.sidecar.changeCount(1n);
  }

  countOut(player) {
    if (this.inside.delete(player) && this.sidecar.deleteValue('players', player)) this.sidecar.changeCount(-1n);
  }
}
