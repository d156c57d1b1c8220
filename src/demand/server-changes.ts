import { newServerLike } from '../model/fleet.js';
import type { GameServer } from '../model/game-server.js';
import type { FleetHistory } from './fleet-history.js';

/** The states of a server whose Pod has yet to be scheduled. A later state does not show when it was created. */
const FIRST_STATES = ['', 'PortAllocation', 'Creating', 'Starting'];
const LATER_STATES = ['Scheduled', 'RequestReady'];

/** Tells Fleets' histories when their servers become Ready, and when they are taken. */
export class ServerChanges {
  /** NaN for a server that was already starting when it was listed. */
  private readonly startedAt = new WeakMap<object, number>();
  private readonly ready = new WeakSet<object>();

  /** `entry` is the same object for as long as the server lasts. A list does not show when a change was made. */
  saw(entry: object, server: GameServer, isListed: boolean, now: number, history: () => FleetHistory): void {
    const { state } = server;
    const startedAt = this.startedAt.get(entry);
    if (FIRST_STATES.includes(state) && startedAt === undefined) this.startedAt.set(entry, isListed ? NaN : now);
    else if (!FIRST_STATES.includes(state) && !LATER_STATES.includes(state)) this.startedAt.delete(entry);

    if (state !== 'Ready') {
      if (this.ready.delete(entry) && state === 'Allocated' && !isListed) history().took(now);
    } else if (!this.ready.has(entry)) {
      this.ready.add(entry);
      history().sample = newServerLike(server);
      if (startedAt !== undefined && now >= startedAt && !isListed) history().started(now, now - startedAt);
    }
  }
}
