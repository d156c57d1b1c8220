import type { Call, GrantCall } from '../../allocator/allocator.js';
import { quote, UsherError } from '../../protocol/errors.js';
import type { Failure } from '../failures.js';
import type { Itinerary, Place, RemoteTimeouts, Scope, Stop } from '../scope.js';
import { formatRequirements, matchesLabels } from '../../model/labels.js';
import { byPlace, namedClusters, orderClusters } from './order.js';
import { permittedTo } from './permitted.js';
import type { Destination, Policy } from './policy.js';

const namesOf = ({ cluster, name }: Policy) => ({ cluster, label: cluster || name });

const stopsOf = (destinations: readonly Destination[]): Stop[] =>
  destinations.flatMap(({ policy, hops }) => hops.map((hop) => ({ ...namesOf(policy), hop })));

const refusal = (label: string, cause: string): Failure => ({
  label,
  endpoint: '',
  error: new UsherError('FAILED_PRECONDITION', cause),
});

/** The clusters that a namespace's allocation policies lead to. */
export class PolicyScope implements Scope {
  /** A policy's cluster is tried with all the selectors, and may run Agones. */
  readonly asksForMatches = false;

  constructor(
    private readonly directory: { destinationsIn(namespace: string): readonly Destination[] },
    readonly timeouts: RemoteTimeouts,
  ) {}

  untilKnown(): undefined {
    return undefined;
  }

  doubtAfter(): undefined {
    return undefined;
  }

  itineraryFor(call: Call, seed: string): Itinerary {
    const { namespace, policySelector = [] } = call.request;
    const { clusters, idempotencyKey } = call.options;
    const isSelected = ({ labels }: Policy) => matchesLabels(policySelector, labels);
    const isMeant = (policy: Policy) => isSelected(policy) && (clusters?.includes(policy.cluster) ?? policy.weight > 0);
    const all = permittedTo(call, this.directory.destinationsIn(namespace), isMeant);
    const selected = all.filter(({ policy }) => isSelected(policy));
    const working = selected.filter(({ problem }) => problem === undefined);
    const ordered = clusters ? namedClusters(working, clusters) : orderClusters(working, seed);
    const refusals = [
      ...selected.flatMap(({ policy, problem }) =>
        problem !== undefined && isMeant(policy)
          ? refusal(namesOf(policy).label, `policy ${policy.name}: ${problem}`)
          : [],
      ),
      ...(clusters ?? [])
        .filter((cluster) => !selected.some(({ policy }) => policy.cluster === cluster))
        .map((cluster) => refusal(cluster, 'no selected policy has that clusterName')),
    ];
    // An earlier call with the key may have gone by any policy.
    const others = idempotencyKey === undefined ? [] : byPlace([...ordered, ...all]);
    const nowhere = () => {
      const labels =
        policySelector.length > 0 ? ` and the labels ${quote(formatRequirements(policySelector), 120)}` : '';
      const message = `namespace "${namespace}" has no GameServerAllocationPolicy with a weight above 0${labels}`;
      return new UsherError('FAILED_PRECONDITION', message);
    };
    return {
      order: stopsOf(ordered),
      others: stopsOf(others.filter((each) => each.problem === undefined && !ordered.includes(each))),
      refusals,
      isPool: false,
      nowhere: ordered.length + refusals.length === 0 ? nowhere() : undefined,
    };
  }

  placesFor(call: GrantCall): Place[] {
    const destinations = permittedTo(call, this.directory.destinationsIn(call.namespace));
    return byPlace(destinations).map(({ policy, hops, problem }) => ({
      ...namesOf(policy),
      hops,
      problem: problem === undefined ? undefined : `policy ${policy.name}: ${problem}`,
    }));
  }
}
