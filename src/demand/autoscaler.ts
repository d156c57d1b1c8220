import type { Call } from '../allocator/allocator.js';
import type { LocalAllocator } from '../allocator/local-allocator.js';
import type { ReachableCluster } from '../clusters/scope.js';
import type { SetCluster } from '../clusters/set/set-cluster.js';
import type { Itinerary } from '../routing/itinerary.js';
import type { Destination, FleetDirectory } from './attribution.js';
import { CallCounter, type CountSink } from './call-counter.js';
import { ClusterDemand, type SizingQuestion } from './cluster-demand.js';
import { REPORT_EVERY_SECONDS, REPORT_LASTS_SECONDS, type ReplicaReport } from './counts.js';
import { RemoteDemand } from './remote-demand.js';
import type { ReplicaLinks } from './replica-links.js';

/** A replica that has counted for less than this may not have seen a Fleet's usual calls. */
const HISTORY_SECONDS = 300;
/** The calls that were missed while a replica was silent have faded from the quick averages after this. */
const HELD_AFTER_SILENCE_SECONDS = 60;
const NO_FLEETS: FleetDirectory = new Map();

/** Why no Fleet is shrunk. */
export interface Hold {
  readonly reason: 'new' | 'unheard' | 'stopping';
  readonly cause: string;
}

export interface AutoscalerSetup {
  readonly replica: string;
  readonly local: LocalAllocator;
  /** The other clusters of the set. */
  readonly otherClusters: () => readonly SetCluster[];
  readonly isDraining: boolean;
  /** No call can have come before this process, as in `usher dev`. */
  readonly hasWholeHistory: boolean;
}

/** Sizes Fleets by the calls on every replica. Each second it tells the other replicas, and the other clusters, of its own. */
export class Autoscaler {
  readonly demand: ClusterDemand;
  /** Absent for a lone replica. */
  links: ReplicaLinks | undefined;
  isStopping = false;
  private readonly begun = performance.now();
  private readonly now = () => (performance.now() - this.begun) / 1000;
  private readonly counter = new CallCounter(this.now, Math.random);
  private readonly others = new WeakMap<ReachableCluster, RemoteDemand>();
  private readonly heardAt = new Map<string, number>();
  private readonly timer = setInterval(this.share.bind(this), REPORT_EVERY_SECONDS * 1000).unref();
  private silence: { readonly at: number; readonly cause: string } | undefined;

  constructor(private readonly setup: AutoscalerSetup) {
    this.demand = new ClusterDemand({
      replica: setup.replica,
      now: this.now,
      fleets: setup.local.knownFleets,
      servers: setup.local,
    });
  }

  get replica(): string {
    return this.setup.replica;
  }

  /** A draining cluster opens no server, so no call counts there. */
  get fleets(): FleetDirectory {
    return this.setup.isDraining ? NO_FLEETS : this.demand.directory;
  }

  get hold(): Hold | undefined {
    const { silence, isStopping } = this;
    if (isStopping) return { reason: 'stopping', cause: 'this replica is shutting down' };
    if (silence && this.now() - silence.at < HELD_AFTER_SILENCE_SECONDS)
      return { reason: 'unheard', cause: silence.cause };
    const isNew = !this.setup.hasWholeHistory && this.now() < HISTORY_SECONDS;
    return isNew
      ? { reason: 'new', cause: `this replica has counted calls for under ${HISTORY_SECONDS} s` }
      : undefined;
  }

  /** For a call that enters here. Without an itinerary, it stays in this cluster. */
  begin(call: Call, itinerary: Itinerary<ReachableCluster> | undefined): ReturnType<CallCounter['begin']> {
    const { namespace, policySelector } = call.request;
    const destinationsAt = (each: ReachableCluster | undefined, at: number): Destination<CountSink>[] => {
      const place = { name: each?.name ?? '', rank: (each && itinerary?.ranks?.get(each)) ?? at };
      const other = each && this.others.get(each);
      if (each && !each.isHere)
        return other ? [{ ...place, cluster: other, namespace, fleets: other.fleets, isOwn: false }] : [];
      const own = { ...place, cluster: this.demand, namespace: each?.namespace ?? namespace, isOwn: true };
      return this.setup.isDraining ? [] : [{ ...own, fleets: this.fleets }];
    };
    // A policy's other clusters get the call as their own, and count it themselves.
    const order = policySelector ? itinerary?.order.slice(0, 1) : itinerary?.order;
    return this.counter.begin(call, () => ({
      destinations: (order ?? [undefined]).flatMap(destinationsAt),
      isPool: itinerary?.ranks !== undefined,
    }));
  }

  sizeOf(question: SizingQuestion): number {
    this.setup.local.checkServes(question.namespace);
    return this.demand.sizeOf(question, this.hold === undefined);
  }

  readonly hearReplica = (report: ReplicaReport): void => {
    if (report.replica === this.setup.replica) return;
    this.heardAt.set(report.replica, this.now());
    this.demand.hearReplica(report);
  };

  close(): void {
    clearInterval(this.timer);
    this.links?.close();
  }

  private share(): void {
    const { replica, otherClusters } = this.setup;
    const waiting = this.counter.waiting();
    this.demand.hear({ replica, calls: [], waiting: waiting.get(this.demand) ?? [] }, true);
    this.demand.settle();
    const report = this.demand.report();
    this.links?.send(report);
    for (const each of otherClusters()) {
      const cluster = this.others.get(each) ?? new RemoteDemand(each.remote, this.now);
      this.others.set(each, cluster);
      void cluster.send(replica, waiting.get(cluster) ?? []);
    }
    const cause = this.links?.silence ?? this.unheardWriter();
    const hasHadTimeToHear = this.now() > 2 * REPORT_LASTS_SECONDS;
    if (cause && hasHadTimeToHear) this.silence = { at: this.now(), cause };
  }

  /** The watch shows which replicas make grants, also if nobody has said where they are. */
  private unheardWriter(): string | undefined {
    for (const [replica, at] of this.heardAt) if (this.now() - at > REPORT_LASTS_SECONDS) this.heardAt.delete(replica);
    const isUnheard = this.setup.local.gauges.lanes > 1 + this.heardAt.size;
    return isUnheard ? 'a replica that is not among DEMAND_ADDRESSES makes grants' : undefined;
  }
}
