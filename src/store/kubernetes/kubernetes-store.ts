import type { Fleet, ServerSet } from '../../model/fleet.js';
import type { ClusterNode, GameServer } from '../../model/game-server.js';
import type { NodeLease, ReadOutcome, ServerEvent, Store, Watcher, WriteOptions, WriteOutcome } from '../store.js';
import type { ApiClient } from './client/api-client.js';
import { conditionalWrite, isGone, scopeOf } from './conditional-write.js';
import { EventRecorder } from './events.js';
import { decodeFleet, decodeServerSet, fleetsPath, serverSetsPath } from './fleet-json.js';
import {
  ALLOCATOR_MANAGER,
  decodeGameServer,
  encodePatch,
  serversPath,
  type GameServerJson,
} from './game-server-json.js';
import { getServer, GetRight } from './get-server.js';
import { decodeLease, decodeNode, NODE_LEASES_PATH, NODES_PATH } from './node-json.js';
import { Reflector } from './reflector.js';
import { parseWithoutTemplate } from './without-template.js';

/** With this many writes in flight, `Allocated` Events give way to allocations. */
const BUSY_WRITES = 4;
/** A burst's writes end in bunches, and the lulls between those are no time for Events either. */
const BUSY_LINGERS_MS = 1000;

/** The Store on a real API server. */
export class KubernetesStore implements Store {
  private readonly serverWatches: Reflector<GameServer>[] = [];
  private readonly otherWatches: { stop(): void }[] = [];
  private readonly getRights: GetRight[] = [];
  private readonly events: EventRecorder;
  private writing = 0;
  private busyUntil = 0;

  constructor(private readonly api: ApiClient) {
    this.events = new EventRecorder(api, 'usher-allocator');
  }

  get unreadiness(): string | undefined {
    const isStarting = this.serverWatches.some((watch) => watch.isStarting);
    if (isStarting) return 'connections to the API server are still being opened';
    return this.getRights.find(({ doubt }) => doubt)?.doubt;
  }

  watchServers(namespace: string, watcher: Watcher<GameServer>): void {
    const source = {
      path: serversPath(namespace),
      parse: parseWithoutTemplate,
      decode: decodeGameServer,
      revisionPath: serversPath(namespace || 'default'),
    };
    this.serverWatches.push(new Reflector(this.api, source, watcher));
    this.getRights.push(new GetRight(this.api, namespace || 'default'));
  }

  watchNodes(watcher: Watcher<ClusterNode>): void {
    this.otherWatches.push(new Reflector(this.api, { path: NODES_PATH, decode: decodeNode }, watcher));
  }

  watchLeases(watcher: Watcher<NodeLease>): void {
    this.otherWatches.push(new Reflector(this.api, { path: NODE_LEASES_PATH, decode: decodeLease }, watcher));
  }

  watchFleets(namespace: string, fleets: Watcher<Fleet>, sets: Watcher<ServerSet>): void {
    this.otherWatches.push(
      new Reflector(this.api, { path: fleetsPath(namespace), decode: decodeFleet }, fleets),
      new Reflector(this.api, { path: serverSetsPath(namespace), decode: decodeServerSet }, sets),
    );
  }

  now(): number {
    return this.api.clock.now();
  }

  async write(before: GameServer, after: GameServer, options: WriteOptions): Promise<WriteOutcome> {
    const begun = performance.now();
    this.writing++;
    const outcome = await conditionalWrite(this.api, before, encodePatch(before, after), {
      ...options,
      manager: ALLOCATOR_MANAGER,
      parse: parseWithoutTemplate,
    });
    if (this.writing >= BUSY_WRITES) this.busyUntil = performance.now() + BUSY_LINGERS_MS;
    this.writing--;
    if (outcome.kind === 'written') return { kind: 'written', stored: this.decodeReply(outcome.stored) };
    // If the API server is out of reach, a new watch finds that out for every waiting call at once.
    if ('cause' in outcome && this.api.answeredAt < begun) this.reconnect();
    return outcome;
  }

  /** A GET, because a list waits for the API server's cache, also a list of one name. */
  async read({ namespace, name }: Pick<GameServer, 'namespace' | 'name'>): Promise<ReadOutcome> {
    if (this.api.pauseMs(scopeOf(namespace)) > 0) return { kind: 'failed' };
    try {
      const reply = await getServer(this.api, namespace, name);
      if (isGone(reply, name)) return { kind: 'gone' };
      if (reply.status !== 200) return { kind: 'failed' };
      return { kind: 'found', stored: this.decodeReply(parseWithoutTemplate(reply.text) as GameServerJson) };
    } catch {
      return { kind: 'failed' };
    }
  }

  recordEvent(server: GameServer, event: ServerEvent): void {
    const isBusy = this.writing >= BUSY_WRITES || performance.now() < this.busyUntil;
    if (event.reason !== 'Allocated' || !isBusy) this.events.record(server, event);
  }

  reconnect(): void {
    for (const watch of this.serverWatches) watch.reconnectIfQuiet();
  }

  noteRestore(): void {
    this.api.noteRestore();
  }

  close(): void {
    for (const watch of [...this.serverWatches, ...this.otherWatches, ...this.getRights]) watch.stop();
    this.api.close();
  }

  private decodeReply(object: GameServerJson): GameServer {
    const server = decodeGameServer(object);
    for (const watch of this.serverWatches) watch.noteVersion(server.version);
    return server;
  }
}
