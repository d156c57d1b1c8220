import type { ClusterNode } from '../../model/game-server.js';
import type { Clock } from '../../protocol/timing.js';
import { Mirror } from '../../store/mirror.js';
import type { NodeLease, Store, WatchReport } from '../../store/store.js';
import { Breaks } from '../watch/breaks.js';

interface Lease extends NodeLease {
  /** When it was last seen to change, or first seen. */
  readonly seenAt: number;
  readonly hasChanged: boolean;
}

/** Whether each Node can reach the API server, by its readiness and by its Lease. */
export class NodeContact {
  /** Only for Nodes that have had one. */
  private readonly breaks = new Map<string, Breaks>();
  private readonly notReady = new Set<string>();
  private readonly leases = new Map<string, Lease>();
  private mirror: Mirror<NodeLease> | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly store: Store,
    private readonly report: WatchReport,
  ) {}

  /** Leases change all the time, so they are watched only once something depends on them. */
  watchLeases(): void {
    if (this.mirror) return;
    const set = this.leaseChanged.bind(this);
    this.mirror = new Mirror({ resource: 'leases', idOf: ({ nodeName }) => nodeName, set, report: this.report });
    this.store.watchLeases(this.mirror);
  }

  nodeChanged(name: string, node: ClusterNode | undefined): void {
    if (!node) {
      this.notReady.delete(name);
      this.breaks.delete(name);
    } else if (!node.ready) {
      this.notReady.add(name);
      this.breaksFor(name).began();
    } else if (this.notReady.delete(name)) this.breaksFor(name).ended();
  }

  breaksOf(name: string): Breaks | undefined {
    return this.breaks.get(name);
  }

  /** A kubelet that has missed a whole renewal is cut off, and so are the sidecars beside it. */
  isOverdue(name: string): boolean {
    const lease = this.leases.get(name);
    return lease !== undefined && this.clock.now() - lease.seenAt > 2 * lease.renewedEveryMs;
  }

  /** Also true if the Node has no Lease, or Usher may not read it. */
  hasRenewedSince(name: string, time: number): boolean {
    const lease = this.leases.get(name);
    return lease ? lease.hasChanged && lease.seenAt >= time : this.mirror?.hasSettled === true;
  }

  private leaseChanged(name: string, stored: NodeLease | undefined): void {
    const known = this.leases.get(name);
    if (!stored) this.leases.delete(name);
    else if (stored.renewal !== known?.renewal) {
      if (known && this.isOverdue(name)) {
        this.breaksFor(name).began(known.seenAt + known.renewedEveryMs);
        if (!this.notReady.has(name)) this.breaksFor(name).ended();
      }
      this.leases.set(name, { ...stored, seenAt: this.clock.now(), hasChanged: known !== undefined });
    }
  }

  private breaksFor(name: string): Breaks {
    let breaks = this.breaks.get(name);
    if (!breaks) this.breaks.set(name, (breaks = new Breaks(this.clock)));
    return breaks;
  }
}
