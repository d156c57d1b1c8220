import type { Call, CallContext } from '../../allocator/allocator.js';
import { formatRequirements, matchesLabels } from '../../model/labels.js';
import { asUsherError, quote, unavailable, UsherError } from '../../protocol/errors.js';
import { within, type Cluster, type ClusterList } from '../../routing/cluster.js';
import type { Failure } from '../../routing/failures.js';
import { tooFar, type Itinerary } from '../../routing/itinerary.js';
import { ranksOf } from '../../routing/rank.js';
import type { Asking, ReachableCluster, RemoteTimeouts, Scope } from '../scope.js';
import { byKeeper, namedClusters, orderClusters } from './order.js';
import { permittedTo } from './permitted.js';
import { namesOf, type Policy, type ResolvedPolicy } from './policy.js';

const endpointsOf = (policies: readonly ResolvedPolicy[]) => policies.flatMap(({ endpoints }) => endpoints);

const refusal = (label: string, cause: string): Failure => [{ label }, new UsherError('FAILED_PRECONDITION', cause)];

/** A policy's cluster, for which any of its endpoints speaks. */
function throughAny({ policy, endpoints, problem }: ResolvedPolicy, eachMs: number): Cluster<Asking> {
  return {
    ...namesOf(policy),
    isServing: problem === undefined && endpoints.some(({ isServing }) => isServing),
    get isOutOfReach() {
      return problem !== undefined || endpoints.every(({ isOutOfReach }) => isOutOfReach);
    },
    async ask(name, request, context) {
      if (problem !== undefined) throw unavailable(`policy ${policy.name}: ${problem}`);
      let failure: UsherError | undefined;
      for (const endpoint of endpoints.toSorted((a, b) => Number(b.isServing) - Number(a.isServing))) {
        const answer = await endpoint.ask(name, request, within(eachMs, context)).catch(asUsherError);
        if (!(answer instanceof UsherError)) return answer;
        if ((failure = answer).code === 'NOT_FOUND') break;
      }
      throw failure ?? unavailable('it has no endpoint');
    },
  };
}

/** The clusters that a namespace's allocation policies lead to. */
export class PolicyScope implements Scope {
  /** A policy's cluster is tried with all the selectors, and may run Agones. */
  readonly asksForMatches = false;

  constructor(
    private readonly directory: { policiesIn(namespace: string): readonly ResolvedPolicy[] },
    readonly timeouts: RemoteTimeouts,
  ) {}

  itineraryFor(call: Call, draw: string): Itinerary<ReachableCluster> {
    const { namespace, policySelector = [] } = call.request;
    const { clusters, idempotencyKey } = call.options;
    const isSelected = ({ labels }: Policy) => matchesLabels(policySelector, labels);
    const isMeant = (policy: Policy) => isSelected(policy) && (clusters?.includes(policy.cluster) ?? policy.weight > 0);
    const all = permittedTo(call, this.directory.policiesIn(namespace), isMeant);
    const selected = all.filter(({ policy }) => isSelected(policy));
    const working = selected.filter(({ problem }) => problem === undefined);
    const wanted = clusters ? namedClusters(working, clusters) : orderClusters(working, draw);
    const placeOf = ({ policy }: ResolvedPolicy) => ({ region: policy.cluster, priority: policy.priority });
    const ordered = call.options.pings ? [...ranksOf(wanted, placeOf, call.options).keys()] : wanted;
    const refusals = [
      ...wanted
        .filter((each) => !ordered.includes(each))
        .map(({ policy }) => tooFar(namesOf(policy).label, policy.cluster, call.options)),
      ...selected.flatMap(({ policy, problem }) =>
        problem !== undefined && isMeant(policy)
          ? [refusal(namesOf(policy).label, `policy ${policy.name}: ${problem}`)]
          : [],
      ),
      ...(clusters ?? [])
        .filter((cluster) => !selected.some(({ policy }) => policy.cluster === cluster))
        .map((cluster) => refusal(cluster, 'no selected policy has that clusterName')),
    ];
    // An earlier call with the key may have gone by any policy.
    const others = idempotencyKey === undefined ? [] : byKeeper([...ordered, ...all]);
    const nowhere = () => {
      const labels =
        policySelector.length > 0 ? ` and the labels ${quote(formatRequirements(policySelector), 120)}` : '';
      const message = `namespace "${namespace}" has no GameServerAllocationPolicy with a weight above 0${labels}`;
      return new UsherError('FAILED_PRECONDITION', message);
    };
    return {
      order: endpointsOf(ordered),
      others: endpointsOf(others.filter((each) => each.problem === undefined && !ordered.includes(each))),
      refusals,
      nowhere: ordered.length + refusals.length === 0 ? nowhere() : undefined,
    };
  }

  listFor(request: { namespace?: string; callId?: string }, context: CallContext): ClusterList<Cluster<Asking>> {
    const { namespace = '', callId } = request;
    const all = byKeeper(permittedTo(context, this.directory.policiesIn(namespace)));
    if (all.length === 0 && callId === undefined)
      throw new UsherError('FAILED_PRECONDITION', `namespace "${namespace}" has no GameServerAllocationPolicy`);
    // A call that is being withdrawn cannot have gone by a broken policy.
    const asked = all.filter(({ problem }) => callId === undefined || problem === undefined);
    return { clusters: asked.map((each) => throughAny(each, this.timeouts.eachMs)), missing: [] };
  }
}
