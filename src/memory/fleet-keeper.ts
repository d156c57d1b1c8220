import { randomUUID } from 'node:crypto';
import { FLEET_LABEL, idOf, type GameServer } from '../allocation/game-server.js';
import { fingerprint } from '../allocation/request.js';
import type { Manifests, Template } from './manifests.js';
import type { Happening, MemoryCluster } from './memory-cluster.js';

const SERVERS_PER_NODE = 50;
const ADDRESS = '127.0.0.1';
const FIRST_PORT = 7000;
const PORT_COUNT = 50_000;

interface Fleet {
  readonly template: Template;
  readonly replicas: number;
  readonly ready: Set<string>;
  isRefilling: boolean;
}

export interface KeeperTimes {
  /** Infinity for never. */
  readonly refillMs: number;
  readonly matchMs: number;
}

/** Plays the Agones controller, a buffer autoscaler and the games: it keeps each Fleet's servers Ready, and ends matches. */
export class FleetKeeper {
  private readonly fleets = new Map<string, Fleet>();
  private readonly owners = new Map<string, Fleet>();
  private readonly matches = new Map<string, NodeJS.Timeout>();
  /** The node being filled, for each node selector. */
  private readonly openNodes = new Map<string, { name: string; servers: number }>();
  private created = 0;
  private ports = 0;

  constructor(
    private readonly cluster: MemoryCluster,
    private readonly times: KeeperTimes,
  ) {}

  start({ fleets, servers }: Manifests): void {
    for (const fleet of fleets)
      this.fleets.set(idOf(fleet.template.server), { ...fleet, ready: new Set(), isRefilling: false });
    this.cluster.servers.listeners.add(this.follow);
    for (const template of servers) {
      const { namespace, labels } = template.server;
      this.create(template, this.fleets.get(idOf({ namespace, name: labels.get(FLEET_LABEL) ?? '' })));
    }
    for (const fleet of this.fleets.values()) this.refill(fleet);
  }

  private readonly follow = ({ type, item }: Happening<GameServer>): void => {
    const id = idOf(item);
    const fleet = this.owners.get(id);
    if (!fleet) return;
    const state = type === 'deleted' || item.deleting ? 'gone' : item.state;
    if (state === 'Ready') fleet.ready.add(id);
    else if (fleet.ready.delete(id) && !fleet.isRefilling) {
      fleet.isRefilling = true;
      this.later(this.times.refillMs, this.refill.bind(this, fleet));
    }

    // Each allocation starts the match's clock again.
    clearTimeout(this.matches.get(id));
    this.matches.delete(id);
    const lifeMs = state === 'Allocated' ? this.times.matchMs : state === 'Shutdown' ? 0 : Infinity;
    const timer = this.later(lifeMs, this.cluster.delete.bind(this.cluster, id));
    if (timer) this.matches.set(id, timer);
    if (type === 'deleted') this.owners.delete(id);
  };

  private refill(fleet: Fleet): void {
    fleet.isRefilling = false;
    const { server, nodeSelector } = fleet.template;
    while (fleet.ready.size < fleet.replicas) {
      const name = `${server.name}-${String(++this.created).padStart(5, '0')}`;
      if (!this.cluster.servers.items.has(idOf({ ...server, name })))
        this.create({ server: { ...server, name }, nodeSelector }, fleet);
    }
  }

  private create(template: Template, fleet: Fleet | undefined): void {
    const { server } = template;
    if (fleet) this.owners.set(idOf(server), fleet);
    const address = server.address || ADDRESS;
    this.cluster.put({
      ...server,
      uid: randomUUID(),
      nodeName: this.nodeFor(template),
      address,
      addresses: server.addresses.length > 0 ? server.addresses : [{ type: 'InternalIP', address }],
      ports: server.ports.map(({ name, port }) => ({ name, port: port || FIRST_PORT + (this.ports++ % PORT_COUNT) })),
    });
  }

  private nodeFor({ server, nodeSelector }: Template): string {
    let name = server.nodeName;
    if (!name) {
      const key = fingerprint(nodeSelector);
      let node = this.openNodes.get(key);
      if (!node || node.servers >= SERVERS_PER_NODE) {
        this.openNodes.set(key, (node = { name: `node-${this.cluster.nodes.items.size + 1}`, servers: 0 }));
      }
      node.servers++;
      name = node.name;
    }
    if (!this.cluster.nodes.items.has(name)) {
      const labels = new Map([['kubernetes.io/os', 'linux'], ['kubernetes.io/hostname', name], ...nodeSelector]);
      this.cluster.putNode({ name, labels, ready: true, cordoned: false });
    }
    return name;
  }

  private later(ms: number, action: () => void): NodeJS.Timeout | undefined {
    return ms === Infinity ? undefined : setTimeout(action, ms).unref();
  }
}
