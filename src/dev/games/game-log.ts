import { printable } from '../../protocol/errors.js';
import { idOf, type GameServer } from '../../model/game-server.js';
import type { Happening, MemoryCluster } from '../../store/memory/memory-cluster.js';
import { UNSTARTED } from '../fleets/fleet-keeper.js';

/** Where nothing reads the output, lines beyond this are dropped. */
const MOST_WAITING_BYTES = 4 * 1024 * 1024;

function detailsOf({ state, address, ports, counters }: GameServer): string {
  if (state === 'Ready')
    return ports.map(({ port }) => ` at ${address.includes(':') ? `[${address}]` : address}:${port}`).join(' and');
  return state === 'Allocated'
    ? Array.from(counters, ([key, { count, capacity }]) => `, ${key} ${count}/${capacity}`).join('')
    : '';
}

/** Tells a person what becomes of each server, beside what its game prints. */
export class GameLog {
  private readonly states = new Map<string, string>();
  private cause: string | undefined;

  constructor(
    cluster: MemoryCluster,
    private readonly output: NodeJS.WriteStream,
  ) {
    cluster.servers.listeners.add(this.follow);
    cluster.eventListeners.add(({ name }, { reason, message }) => {
      if (reason !== 'Allocated') this.tell(name, message);
    });
  }

  /** One line of a game's own, with its colours. */
  quote(name: string, line: string): void {
    this.write(`${name} | ${line}`);
  }

  tell(name: string, text: string): void {
    this.write(printable(`${name} * ${text}`));
  }

  /** Gives the change of state that `change` makes its cause. */
  because(cause: string, change: () => unknown): void {
    this.cause = cause;
    change();
    this.cause = undefined;
  }

  private readonly follow = ({ type, item }: Happening<GameServer>): void => {
    const id = idOf(item);
    const before = this.states.get(id);
    if (type === 'deleted') {
      this.states.delete(id);
      if (before && before !== 'Shutdown' && before !== 'Unhealthy') this.tell(item.name, `${before} -> removed`);
    } else if (item.state !== before && item.state !== UNSTARTED) {
      this.states.set(id, item.state);
      this.tell(
        item.name,
        `${before ? `${before} -> ` : ''}${item.state}${detailsOf(item)}${this.cause ? `: ${this.cause}` : ''}`,
      );
    }
  };

  private write(line: string): void {
    if (this.output.writableLength < MOST_WAITING_BYTES) this.output.write(`${line}\n`);
  }
}
