import type { Socket } from 'node:net';
import { idOf } from '../../model/game-server.js';
import { end } from '../../sdk/agent/lifecycle.js';
import type { MemoryCluster } from '../../store/memory/memory-cluster.js';
import type { FleetKeeper } from '../fleets/fleet-keeper.js';
import { numbered } from '../manifests/ports.js';
import type { Template } from '../manifests/template.js';
import type { GameLog } from './game-log.js';
import { LocalGame } from './local-game.js';
import type { PortOwner } from './sdk-ports.js';

/** What the simplest Agones examples listen on. */
const USUAL_PORT = 7654;
const DEFAULT_PORT = { name: 'default', port: 0, kind: 'pod', containerPort: 0, source: 0 } as const;

/** The server that a game which was started by hand gets. `port` is where that game listens. */
export function attachedTemplate(template: Template, address: string, port: number | undefined): Template {
  const { server, isOutside } = template;
  const plans = template.ports.length > 0 ? template.ports : [DEFAULT_PORT];
  const ports = numbered(
    plans,
    ({ source, containerPort, port: declared }) =>
      (source === 0 ? port : undefined) ?? ((isOutside ? declared : containerPort || declared) || USUAL_PORT + source),
  );
  return {
    ...template,
    ports: ports.map((each, source) => ({ ...each, source, kind: 'pod', containerPort: each.port })),
    server: {
      ...server,
      ...(!isOutside && { name: `${server.name}-attached`, address, addresses: [] }),
      state: 'Scheduled',
      deleting: false,
      ports,
    },
  };
}

/**
 * The game on the SDK's fixed ports. It gets a server with its first call, and a new one after that has ended. Its pings
 * are not judged, because it may stand at a breakpoint.
 */
export class AttachedGame implements PortOwner {
  private game: LocalGame | undefined;
  private connections = 0;

  constructor(
    private readonly template: Template,
    private readonly parts: {
      readonly cluster: MemoryCluster;
      readonly keeper: FleetKeeper;
      readonly gameLog: GameLog;
    },
  ) {}

  gameFor(kind: 'call' | 'ping'): LocalGame {
    const { cluster, keeper } = this.parts;
    if (!this.game || (this.game.isOver && kind === 'call')) {
      cluster.delete(idOf(this.template.server));
      this.game = new LocalGame(cluster, keeper.add(this.template), this.template);
    }
    return this.game;
  }

  /** A game without streams has no lasting connection, so its end cannot be seen. */
  connected(socket: Socket): void {
    this.connections++;
    socket.once('close', () => {
      const { game } = this;
      if (--this.connections > 0 || !game?.hasOpenedStream) return;
      this.game = undefined;
      if (!game.isOver) this.parts.gameLog.because('its game has disconnected', () => game.apply(end('Unhealthy')));
    });
  }
}
