import type { Call, CallContext } from '../../allocator/allocator.js';
import type { LocalAllocator } from '../../allocator/local-allocator.js';
import type { ClusterList, PlacedCluster } from '../../routing/cluster.js';
import { itineraryOver, type Itinerary } from '../../routing/itinerary.js';
import { keyUseOf } from '../../routing/route.js';
import { OwnCluster } from '../own-cluster.js';
import type { Asking, Home, ReachableCluster, Scope } from '../scope.js';
import type { Membership } from './membership.js';

type Member = ReachableCluster & PlacedCluster<Asking>;

/** This cluster and the others of its set, as one pool. Without a membership, it is a set of one. */
export class ClusterSet implements Scope {
  readonly asksForMatches = true;
  readonly timeouts = { eachMs: 10_000, totalMs: Infinity };

  constructor(
    private readonly local: LocalAllocator,
    private readonly home: () => Home,
    private readonly membership?: Membership,
  ) {}

  untilKnown(context: CallContext, needsAll?: boolean): Promise<void> | undefined {
    const connection = this.membership?.connection;
    return connection?.balancer.discoveryMsLeft ? connection.retrier.untilSettled(context, needsAll) : undefined;
  }

  itineraryFor({ options, seed }: Call, draw: string): Itinerary<ReachableCluster> {
    const list = this.list();
    const { clusters: named, pings, maxPingMs } = options;
    const near = keyUseOf(options) === 'none' ? { cluster: list.own } : undefined;
    return itineraryOver(list, { seed, draw, named, near, pings, maxPingMs });
  }

  listFor(): ClusterList<ReachableCluster> {
    // A cluster that has just joined may be known to other Pods already, and have the grant.
    this.membership?.connection?.balancer.refreshSoon();
    return this.list();
  }

  private list() {
    const { membership } = this;
    const own = this.own();
    return {
      own,
      get clusters(): Member[] {
        return [own, ...(membership?.others ?? [])];
      },
      get missing() {
        return membership?.missing ?? [];
      },
    };
  }

  /** This cluster, through whichever of its Pods suits each question. */
  private own(): Member {
    const { membership, local } = this;
    const { name, id, place } = this.home();
    // Failures are told apart by their labels.
    const label = membership?.others.some((other) => other.label === name) ? `${name} (this one)` : name;
    const here = new OwnCluster(local, { name, id, label });
    const through = ({ seed }: Asking): ReachableCluster => membership?.siblingFor(seed, local.isCurrent) ?? here;
    return {
      name,
      id,
      label,
      place,
      isHere: true,
      isServing: true,
      isOutOfReach: false,
      isGone: false,
      allocate: (call, isLast) => through(call).allocate(call, isLast),
      ask: (question, request, context) => through(context).ask(question, request, context),
    };
  }
}
