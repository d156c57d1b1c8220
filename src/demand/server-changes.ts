import { newServerLike } from '../model/fleet.js';
import type { GameServer } from '../model/game-server.js';
import type { FleetHistory } from './fleet-history.js';

/** The states of a server whose Pod has yet to be scheduled. A later state does not show when it was created. */
const FIRST_STATES = ['', 'PortAllocation', 'Creating', 'Starting'];
const LATER_STATES = ['Scheduled', 'RequestReady'];

export const isStarting = (state: string): boolean => FIRST_STATES.includes(state) || LATER_STATES.includes(state);

/** Tells Fleets' histories when their servers are ordered, become Ready, are taken and come back. */
export class ServerChanges {
  /** NaN for a server that was already starting when it was listed. */
  private readonly startedAt = new WeakMap<object, number>();
  /** Which of these two each server was last. Reserved may lie between them. */
  private readonly uses = new WeakMap<object, 'Ready' | 'Allocated'>();

  /** `entry` is the same object for as long as the server lasts. A list does not show when a change was made. */
  saw(entry: object, server: GameServer, isListed: boolean, now: number, history: () => FleetHistory): void {
    const { state } = server;
    const startedAt = this.startedAt.get(entry);
    if (!isStarting(state)) this.startedAt.delete(entry);
    else if (FIRST_STATES.includes(state) && startedAt === undefined) {
      this.startedAt.set(entry, isListed ? NaN : now);
      history().startUps.begun(now);
    }

    const before = this.uses.get(entry);
    if ((state !== 'Ready' && state !== 'Allocated') || state === before) return;
    this.uses.set(entry, state);
    if (state === 'Ready') history().sample = newServerLike(server);
    if (state === 'Ready' && !before) history().startUps.ended(now, isListed ? NaN : now - (startedAt ?? NaN));
    else if (before && !isListed) history()[state === 'Ready' ? 'gotBack' : 'took'](now);
  }
}
