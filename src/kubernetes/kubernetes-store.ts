import type { ClusterNode, GameServer } from '../allocation/game-server.js';
import type { ServerEvent, Store, Watcher, WriteOptions, WriteOutcome } from '../store/store.js';
import type { ApiClient } from './api-client.js';
import { conditionalWrite } from './conditional-write.js';
import { EventRecorder } from './events.js';
import { ALLOCATOR_MANAGER, decodeGameServer, encodePatch, serversPath } from './game-server-json.js';
import { decodeNode, NODES_PATH } from './node-json.js';
import { Reflector } from './reflector.js';

/** With this many writes in flight, routine Events give way to allocations. */
const BUSY_WRITES = 4;

/** The Store on a real API server. */
export class KubernetesStore implements Store {
  private readonly serverWatches: Reflector<GameServer>[] = [];
  private readonly nodeWatches: Reflector<ClusterNode>[] = [];
  private readonly events: EventRecorder;
  private writing = 0;

  constructor(private readonly api: ApiClient) {
    this.events = new EventRecorder(api, 'usher-allocator');
  }

  watchServers(namespace: string, watcher: Watcher<GameServer>): void {
    this.serverWatches.push(
      new Reflector(this.api, { path: serversPath(namespace), decode: decodeGameServer }, watcher),
    );
  }

  watchNodes(watcher: Watcher<ClusterNode>): void {
    this.nodeWatches.push(new Reflector(this.api, { path: NODES_PATH, decode: decodeNode }, watcher));
  }

  async write(before: GameServer, after: GameServer, options: WriteOptions): Promise<WriteOutcome> {
    this.writing++;
    const outcome = await conditionalWrite(this.api, before, encodePatch(before, after), {
      ...options,
      manager: ALLOCATOR_MANAGER,
    });
    this.writing--;
    // If the API server is out of reach, a new watch finds that out for every waiting call at once.
    if ((outcome.kind === 'unknown' || outcome.kind === 'unsent') && outcome.cause) this.reconnectWatches();
    return outcome.kind === 'written' ? { kind: 'written', stored: decodeGameServer(outcome.stored) } : outcome;
  }

  recordEvent(server: GameServer, event: ServerEvent): void {
    if (event.type === 'Warning' || this.writing < BUSY_WRITES) this.events.record(server, event);
  }

  reconnect(): void {
    if (this.reconnectWatches()) this.api.retirePool();
  }

  close(): void {
    for (const watch of [...this.serverWatches, ...this.nodeWatches]) watch.stop();
    this.api.close();
  }

  private reconnectWatches(): boolean {
    return this.serverWatches.filter((watch) => watch.reconnectIfQuiet()).length > 0;
  }
}
