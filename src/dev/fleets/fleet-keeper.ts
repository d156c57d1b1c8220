import { randomUUID } from 'node:crypto';
import { MAX_TIMER_MS } from '../../base/parsing/duration.js';
import type { SizingQuestion } from '../../demand/cluster-demand.js';
import type { FleetLimits } from '../../input/read-fleet-limits.js';
import { newServerLike } from '../../model/fleet.js';
import { FLEET_LABEL, idOf, type GameServer } from '../../model/game-server.js';
import type { Happening, MemoryCluster } from '../../store/memory/memory-cluster.js';
import type { FleetManifest } from '../manifests/fleet-manifest.js';
import type { Manifests } from '../manifests/manifests.js';
import type { Template } from '../manifests/template.js';
import { Placement } from './placement.js';
import { inOrderOfRemoval, markedAsOverflow, newestFirst } from './shrinking.js';

/** The state of a server whose game is yet to be started. */
export const UNSTARTED = 'Creating';

const REFILL_MS = 1000;
const IN_USE = ['Allocated', 'Reserved'];
const ONLY_BUILD = { loose: '', exact: '' };

interface Fleet extends FleetManifest {
  /** How many servers it should have now. */
  size: number;
  /** Set if it is sized this long after each change, and not as on a cluster. */
  readonly refillMs: number | undefined;
  /** Those that have not ended, oldest first. */
  readonly servers: Map<string, GameServer>;
  /** Its servers that are Ready, or on their way there. */
  readonly spares: Set<string>;
  readonly allocated: Map<string, GameServer>;
  /** Set for one that only stands in for a lone GameServer, whose successors have the same name. */
  readonly isLone: boolean;
  isResizing: boolean;
}

interface Kept {
  readonly template: Template;
  readonly fleet: Fleet | undefined;
  /** Its Fleet made it, and so may remove it as surplus. */
  readonly isMade: boolean;
  timer?: NodeJS.Timeout | undefined;
}

export interface KeeperSetup {
  /** How soon every Fleet replaces a server that is taken or has ended; Infinity for never. If unset, as on a cluster. */
  readonly refillMs?: number | undefined;
  readonly matchMs: number;
  /** New servers wait for a real game, and are not Ready by themselves. */
  readonly hasGames?: boolean;
  /** Usher's autoscaler webhook. Undefined while it cannot be asked. */
  readonly sizeOf?: (question: SizingQuestion) => number | undefined;
}

const hasEnded = ({ state }: GameServer) => ['Shutdown', 'Unhealthy', 'Error'].includes(state);

/** Plays the Agones controller and its autoscalers: it keeps each Fleet at its size, and removes servers that have ended. */
export class FleetKeeper {
  readonly placement: Placement;
  private readonly kept = new Map<string, Kept>();
  private readonly syncs: NodeJS.Timeout[] = [];
  private readonly sizedByDemand: (() => void)[] = [];
  private created = 0;
  private isStopped = false;

  constructor(
    private readonly cluster: MemoryCluster,
    private readonly setup: KeeperSetup,
  ) {
    this.placement = new Placement(cluster);
    cluster.servers.listeners.add(this.follow);
  }

  start({ fleets, servers, nodes }: Manifests): void {
    for (const node of nodes) this.placement.setNode(node);
    const open = (manifest: FleetManifest, isLone = false): Fleet => ({
      ...manifest,
      size: manifest.replicas,
      refillMs: this.setup.refillMs ?? (manifest.refills ? REFILL_MS : undefined),
      servers: new Map(),
      spares: new Set(),
      allocated: new Map(),
      isLone,
      isResizing: true,
    });
    const byId = new Map(fleets.map((fleet) => [idOf(fleet.template.server), open(fleet)]));
    // Servers that name their node go first, so that no other takes their ports there.
    for (const template of servers.toSorted((a, b) => Number(!a.server.nodeName) - Number(!b.server.nodeName))) {
      const { namespace, labels } = template.server;
      const fleet = byId.get(idOf({ namespace, name: labels.get(FLEET_LABEL) ?? '' }));
      if (fleet || !this.isRun(template)) this.create(template, fleet);
      else this.resize(open({ template, replicas: 1, priorities: [] }, true));
    }
    for (const fleet of byId.values()) {
      const sync = () => {
        this.scale(fleet);
        this.resize(fleet);
      };
      if (fleet.endingAnnotations) this.publish(fleet);
      sync();
      if (fleet.limits && fleet.autoscaler) this.sizedByDemand.push(sync);
      // Also with a refill, because a Schedule changes by itself.
      if (fleet.autoscaler && fleet.refillMs !== Infinity)
        this.syncs.push(setInterval(sync, Math.min(fleet.autoscaler.syncMs, MAX_TIMER_MS)).unref());
    }
  }

  /** For when Usher's webhook has just become able to answer. */
  askWebhook(): void {
    for (const sync of this.sizedByDemand) sync();
  }

  /** One server outside any Fleet, in the state that its template has. */
  add(template: Template): GameServer {
    return this.put({ template, fleet: undefined, isMade: true });
  }

  templateOf(id: string): Template | undefined {
    return this.kept.get(id)?.template;
  }

  /** The same for a server and its successors. */
  originOf(id: string): string {
    const { fleet, template } = this.kept.get(id) ?? {};
    return (fleet?.template ?? template)?.server.name ?? id;
  }

  stop(): void {
    this.isStopped = true;
    this.cluster.servers.listeners.delete(this.follow);
    for (const { timer } of this.kept.values()) clearTimeout(timer);
    for (const timer of this.syncs) clearInterval(timer);
  }

  private isRun({ isOutside }: Template): boolean {
    return this.setup.hasGames === true && !isOutside;
  }

  private readonly follow = ({ type, item }: Happening<GameServer>): void => {
    const id = idOf(item);
    const kept = this.kept.get(id);
    if (!kept) return;
    const { fleet, isMade, template } = kept;
    const isLive = type === 'changed' && !item.deleting && !hasEnded(item);
    if (fleet) {
      const isSpare = isLive && (this.isRun(template) ? item.state !== 'Allocated' : item.state === 'Ready');
      const hasChanged = isSpare !== fleet.spares.has(id) || isLive !== fleet.servers.has(id);
      fleet.spares[isSpare ? 'add' : 'delete'](id);
      if (isLive) fleet.servers.set(id, item);
      else fleet.servers.delete(id);
      if (isLive && item.state === 'Allocated') fleet.allocated.set(id, item);
      else fleet.allocated.delete(id);
      if ((hasChanged || fleet.autoscaler) && !fleet.isResizing) {
        fleet.isResizing = true;
        this.later(fleet.refillMs ?? 0, () => {
          if (fleet.refillMs !== undefined) this.scale(fleet);
          this.resize(fleet);
        });
      }
    }

    // Each allocation starts the match's clock again.
    clearTimeout(kept.timer);
    if (type === 'deleted') {
      this.kept.delete(id);
      this.placement.remove(id);
    } else if ((fleet ?? isMade) && !item.deleting) {
      const lifeMs = hasEnded(item) ? 0 : item.state === 'Allocated' ? this.setup.matchMs : Infinity;
      kept.timer = this.later(lifeMs, this.cluster.delete.bind(this.cluster, id));
    }
  };

  /** Decides a Fleet's size. Without an autoscaler or a refill, that never changes. */
  private scale(fleet: Fleet): void {
    const { autoscaler, servers, allocated, spares, refillMs, isLone } = fleet;
    const { namespace, name } = fleet.template.server;
    const sizeByDemand = (limits: FleetLimits) => {
      const inUse = [...servers.values()].filter(({ state }) => IN_USE.includes(state)).length;
      return this.setup.sizeOf?.({ namespace, name, replicas: fleet.size, inUse, ...limits });
    };
    if (autoscaler) {
      const view = { servers, allocated, removable: () => this.removable(fleet), sizeByDemand };
      fleet.size = autoscaler.scaling(view) ?? fleet.size;
      this.publish(fleet);
    } else if (refillMs !== undefined && !isLone) fleet.size = fleet.replicas + servers.size - spares.size;
  }

  /** So that calls find a Fleet that has no servers, and the allocator its annotations. */
  private publish({ template: { server }, size, limits, endingAnnotations }: Fleet): void {
    const { namespace, name } = server;
    const hasMaximum = limits !== undefined;
    const item = {
      namespace,
      name,
      replicas: size,
      hasMaximum,
      endingAnnotations,
      newServer: newServerLike(server),
      template: ONLY_BUILD,
    };
    this.cluster.fleets.record(idOf(item), { type: 'changed', item });
  }

  private resize(fleet: Fleet): void {
    const { template, servers, allocated, size, overflow, isLone } = fleet;
    while (servers.size < size) {
      const name = isLone ? template.server.name : `${template.server.name}-${String(++this.created).padStart(5, '0')}`;
      const server = { ...template.server, name };
      if (isLone) this.cluster.delete(idOf(server));
      if (!this.cluster.servers.items.has(idOf(server))) this.create({ ...template, server }, fleet, true);
    }
    if (servers.size > size)
      for (const server of this.removable(fleet).slice(0, servers.size - size)) this.cluster.delete(idOf(server));
    if (overflow && allocated.size > size) {
      const inOrder = this.inOrder(fleet, ({ state }) => state === 'Allocated');
      for (const server of markedAsOverflow(overflow, inOrder, allocated.size - size)) this.cluster.put(server);
    }
    fleet.isResizing = false;
  }

  private removable(fleet: Fleet): GameServer[] {
    return this.inOrder(
      fleet,
      (server) => !IN_USE.includes(server.state) && this.kept.get(idOf(server))?.isMade === true,
    );
  }

  private inOrder(fleet: Fleet, isWanted: (server: GameServer) => boolean): GameServer[] {
    const servers = [...fleet.servers.values()].filter(isWanted);
    return fleet.autoscaler
      ? inOrderOfRemoval(fleet, servers, this.cluster.servers.items.values())
      : newestFirst(servers);
  }

  private create(template: Template, fleet: Fleet | undefined, isMade = false): void {
    const server = this.isRun(template) ? { ...template.server, state: UNSTARTED, deleting: false } : template.server;
    this.put({ template: { ...template, server }, fleet, isMade });
  }

  private put(kept: Kept): GameServer {
    const server = { ...this.placement.place(kept.template), uid: randomUUID() };
    this.kept.set(idOf(server), kept);
    return this.cluster.put(server);
  }

  private later(ms: number, action: () => void): NodeJS.Timeout | undefined {
    const act = () => {
      if (!this.isStopped) action();
    };
    return ms === Infinity ? undefined : setTimeout(act, ms).unref();
  }
}
