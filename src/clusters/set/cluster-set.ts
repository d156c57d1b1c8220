import type { Call, CallContext } from '../../allocator/allocator.js';
import type { LocalAllocator } from '../../allocator/local-allocator.js';
import type { ClusterList } from '../../routing/cluster.js';
import { itineraryOver, type Itinerary } from '../../routing/itinerary.js';
import { keyUseOf } from '../../routing/route.js';
import { OwnCluster } from '../own-cluster.js';
import type { ReachableCluster, Scope } from '../scope.js';
import type { Membership } from './membership.js';

/** This cluster and the others of its set, as one pool. */
export class ClusterSet implements Scope {
  readonly asksForMatches = true;
  readonly timeouts = { eachMs: 10_000, totalMs: Infinity };

  constructor(
    private readonly local: LocalAllocator,
    private readonly home: () => { readonly name: string; readonly id: string },
    private readonly membership: Membership,
  ) {}

  untilKnown(context: CallContext): Promise<void> | undefined {
    const { connection } = this.membership;
    return connection?.balancer.discoveryMsLeft ? connection.retrier.untilSettled(context) : undefined;
  }

  itineraryFor({ options }: Call, seed: string): Itinerary<ReachableCluster> {
    const isAlone = keyUseOf(options) === 'none';
    const list = this.listAround(isAlone ? undefined : options.idempotencyKey);
    return itineraryOver(list, { seed, named: options.clusters, near: isAlone ? { cluster: list.own } : undefined });
  }

  listFor({ idempotencyKey }: { idempotencyKey?: string }): ClusterList<ReachableCluster> {
    // A cluster that has just joined may be known to other Pods already, and have the grant.
    this.membership.connection?.balancer.refreshSoon();
    return this.listAround(idempotencyKey);
  }

  private listAround(key: string | undefined) {
    const { membership } = this;
    const { name, id } = this.home();
    // Failures are told apart by their labels.
    const label = membership.others.some((other) => other.label === name) ? `${name} (this one)` : name;
    const sibling = key === undefined ? undefined : membership.siblingFor(key);
    const own: ReachableCluster = sibling ?? new OwnCluster(this.local, { name, id, label });
    return {
      own,
      get clusters() {
        return [own, ...membership.others];
      },
      get missing() {
        return membership.missing;
      },
    };
  }
}
