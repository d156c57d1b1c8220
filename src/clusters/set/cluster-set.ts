import type { Call, CallContext, GrantCall } from '../../allocator/allocator.js';
import type { LocalAllocator } from '../../allocator/local-allocator.js';
import { notRun, quote } from '../../protocol/errors.js';
import { localHop, type Hop } from '../hop.js';
import { localReadable, Reader } from '../reader.js';
import type { Itinerary, Place, Scope, Stop } from '../scope.js';
import { epochMsOf } from '../../protocol/timing.js';
import { orderForKey } from '../../routing/key-order.js';
import { keyUseOf } from '../../routing/route.js';
import type { Membership } from './membership.js';

interface Named extends Stop {
  readonly name: string;
  readonly id: string;
}

/** This cluster and the others of its set, as one pool. */
export class ClusterSet implements Scope {
  readonly asksForMatches = true;
  readonly timeouts = { eachMs: 10_000, totalMs: Infinity };
  private readonly ownHop: Hop;

  constructor(
    private readonly local: LocalAllocator,
    private readonly home: () => { readonly name: string; readonly id: string },
    private readonly membership: Membership,
  ) {
    this.ownHop = localHop(local);
  }

  untilKnown({ deadline, signal }: Pick<CallContext, 'deadline' | 'signal'>): Promise<void> | undefined {
    const { peers } = this.membership;
    return peers?.balancer.discoveryMsLeft
      ? peers.retrier.untilSettled({ deadline: epochMsOf(deadline), signal })
      : undefined;
  }

  itineraryFor({ options }: Call, seed: string): Itinerary {
    const { clusters } = options;
    const key = keyUseOf(options) === 'none' ? undefined : options.idempotencyKey;
    const all = orderForKey(this.stopsFor(key), seed);
    if (clusters) {
      const order = clusters.flatMap((name) => all.filter((stop) => stop.name === name));
      const error = () => {
        const known = `no cluster that has answered has that name, only ${all.map(({ label }) => quote(label)).join(', ')}`;
        return notRun([known, this.doubtAfter(all)].filter(Boolean).join('; '));
      };
      const refusals = clusters
        .filter((name) => !all.some((stop) => stop.name === name))
        .map((label) => ({ label, endpoint: '', error: error() }));
      return { order, others: all.filter((stop) => !order.includes(stop)), refusals, isPool: false };
    }
    const rankOf = ({ hop }: Stop) => (hop === this.ownHop ? 0 : hop.isUsable ? 1 : 2);
    const order = key === undefined ? all.toSorted((a, b) => rankOf(a) - rankOf(b)) : all;
    return { order, others: [], refusals: [], isPool: true };
  }

  placesFor({ idempotencyKey }: GrantCall): Place[] {
    // A cluster that has just joined may be known to other Pods already, and have the grant.
    this.membership.peers?.balancer.refreshSoon();
    return this.stopsFor(idempotencyKey).map(({ cluster, label, hop }) => ({ cluster, label, hops: [hop] }));
  }

  doubtAfter(asked: readonly Pick<Stop, 'label'>[]): string | undefined {
    const { others, unreachable } = this.membership;
    const joined = others.filter(({ label }) => !asked.some((each) => each.label === label));
    const doubts = [
      ...unreachable,
      ...joined.map(({ label }) => ({ cluster: label, cause: 'it has just joined' })),
    ].map(({ cluster, cause }) => `cluster ${quote(cluster)}: ${cause}`);
    return doubts.length > 0 ? doubts.join('; ') : undefined;
  }

  async readerFor(context: CallContext): Promise<Reader> {
    await this.untilKnown(context);
    const { others, unreachable } = this.membership;
    return new Reader([localReadable(this.local, this.home()), ...others], unreachable);
  }

  private stopsFor(key: string | undefined): Named[] {
    const own = (key === undefined ? undefined : this.membership.siblingFor(key)) ?? this.ownHop;
    const { name, id } = this.home();
    const others = this.membership.others.map((hop) => ({
      name: hop.name,
      id: hop.id,
      cluster: hop.name,
      label: hop.label,
      hop,
    }));
    // Failures are told apart by their labels.
    const label = others.some((other) => other.label === name) ? `${name} (this one)` : name;
    return [{ name, id, cluster: name, label, hop: own }, ...others];
  }
}
