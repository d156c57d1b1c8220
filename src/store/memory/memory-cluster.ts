import { annotationsOf, ledgerIn } from '../../ledger/annotations.js';
import type { Fleet, ServerSet } from '../../model/fleet.js';
import { generationAfter, idOf, type ClusterNode, type GameServer } from '../../model/game-server.js';
import type { NodeLease, ServerEvent, WriteOutcome } from '../store.js';

export interface Happening<T> {
  readonly type: 'changed' | 'deleted';
  readonly item: T;
}

/** Objects of one kind, and whoever is told of their changes. */
export class Collection<T> {
  readonly items = new Map<string, T>();
  readonly listeners = new Set<(happening: Happening<T>) => void>();

  record(id: string, happening: Happening<T>): void {
    if (happening.type === 'deleted') this.items.delete(id);
    else this.items.set(id, happening.item);
    for (const listener of [...this.listeners]) listener(happening);
  }
}

/** A cluster's GameServers and Nodes in memory, with real versions and conflicts. Several stores may share one. */
export class MemoryCluster {
  readonly servers = new Collection<GameServer>();
  readonly nodes = new Collection<ClusterNode>();
  readonly leases = new Collection<NodeLease>();
  readonly fleets = new Collection<Fleet>();
  readonly serverSets = new Collection<ServerSet>();
  /** Told of each Event that an allocator records. */
  readonly eventListeners = new Set<(server: GameServer, event: ServerEvent) => void>();
  private revision = 0;

  get version(): string {
    return String(this.revision);
  }

  /** Creates or replaces a server, whatever its version, as a writer other than the allocator. */
  put(server: GameServer): GameServer {
    return this.store(server);
  }

  write(before: GameServer, after: GameServer): WriteOutcome {
    const current = this.servers.items.get(idOf(before));
    if (!current) return { kind: 'gone' };
    if (current.version !== before.version) return { kind: 'conflict' };
    return { kind: 'written', stored: this.store({ ...after, hasCopiedLedger: false }) };
  }

  delete(id: string): void {
    const server = this.servers.items.get(id);
    if (server) this.servers.record(id, { type: 'deleted', item: { ...server, version: String(++this.revision) } });
  }

  putNode(node: ClusterNode): void {
    this.nodes.record(node.name, { type: 'changed', item: node });
  }

  private store(server: GameServer): GameServer {
    // A ledger goes through its stored form, as it would on an API server.
    const ledger = server.ledger && ledgerIn(annotationsOf(server.ledger));
    const current = this.servers.items.get(idOf(server));
    const generation = current ? generationAfter(current, server) : server.generation;
    const item = { ...server, ledger, generation, version: String(++this.revision) };
    this.servers.record(idOf(item), { type: 'changed', item });
    return item;
  }
}
