import type { Fleet, ServerSet } from '../../model/fleet.js';
import { idOf, type ClusterNode, type GameServer } from '../../model/game-server.js';
import type { NodeLease, ReadOutcome, ServerEvent, Store, Watcher, WriteOptions, WriteOutcome } from '../store.js';
import type { Collection, Happening, MemoryCluster } from './memory-cluster.js';

const isIn = (namespace: string) => (item: { readonly namespace: string }) =>
  namespace === '' || item.namespace === namespace;

/** The Store on a MemoryCluster. Like a real one, it never calls a watcher from inside a write. */
export class MemoryStore implements Store {
  private readonly unsubscribes: (() => void)[] = [];
  private isClosed = false;

  constructor(private readonly cluster: MemoryCluster) {}

  watchServers(namespace: string, watcher: Watcher<GameServer>): void {
    this.watch(this.cluster.servers, watcher, isIn(namespace));
  }

  watchNodes(watcher: Watcher<ClusterNode>): void {
    this.watch(this.cluster.nodes, watcher, () => true);
  }

  watchLeases(watcher: Watcher<NodeLease>): void {
    this.watch(this.cluster.leases, watcher, () => true);
  }

  watchFleets(namespace: string, fleets: Watcher<Fleet>, sets: Watcher<ServerSet>): void {
    this.watch(this.cluster.fleets, fleets, isIn(namespace));
    this.watch(this.cluster.serverSets, sets, isIn(namespace));
  }

  now(): number {
    return Date.now();
  }

  async write(before: GameServer, after: GameServer, { isWanted }: WriteOptions): Promise<WriteOutcome> {
    await Promise.resolve();
    return isWanted() ? this.cluster.write(before, after) : { kind: 'unsent' };
  }

  read(server: Pick<GameServer, 'namespace' | 'name'>): Promise<ReadOutcome> {
    const stored = this.cluster.servers.items.get(idOf(server));
    return Promise.resolve(stored ? { kind: 'found', stored } : { kind: 'gone' });
  }

  recordEvent(server: GameServer, event: ServerEvent): void {
    for (const listener of this.cluster.eventListeners) listener(server, event);
  }

  reconnect(): void {
    // There is no connection to lose.
  }

  noteRestore(): void {
    // Versions here only rise.
  }

  close(): void {
    this.isClosed = true;
    for (const unsubscribe of this.unsubscribes) unsubscribe();
  }

  private watch<T>(collection: Collection<T>, watcher: Watcher<T>, isWatched: (item: T) => boolean): void {
    const later = (deliver: () => void) => {
      queueMicrotask(() => {
        if (!this.isClosed) deliver();
      });
    };
    const items = [...collection.items.values()].filter(isWatched);
    const { version } = this.cluster;
    later(() => {
      watcher.listStarted();
      for (const item of items) watcher.listed(item);
      watcher.listEnded(version);
    });
    const listener = ({ type, item }: Happening<T>) => {
      if (!isWatched(item)) return;
      later(() => {
        watcher[type](item);
      });
    };
    collection.listeners.add(listener);
    this.unsubscribes.push(() => collection.listeners.delete(listener));
  }
}
