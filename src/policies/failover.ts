import { loadingAllowanceMs } from '#client/shared/call-options';
import { newestAmong } from '#client/shared/failover/key-search';
import type { Allocation, Call } from '../allocator/allocator.js';
import { expiryOf } from '../allocator/timed-call.js';
import { asUsherError, quote, unavailable, UsherError } from '../base/errors.js';
import { formatRequirements, matchesLabels } from '../model/labels.js';
import { allFailed, describeFailure, type Failure } from './failures.js';
import type { Destination, Hop } from './hop.js';
import { byPlace, namedClusters, orderClusters } from './order.js';
import type { Policy } from './policy.js';

const LONGEST_KEY_SEARCH_MS = 2000;

export interface RemoteTimeouts {
  readonly eachMs: number;
  readonly totalMs: number;
}

interface Stop {
  readonly policy: Policy;
  readonly hop: Hop;
}

const stopsOf = (destinations: readonly Destination[]): Stop[] =>
  destinations.flatMap(({ policy, hops }) => hops.map((hop) => ({ policy, hop })));

export const isMeantBy = ({ options: { clusters } }: Call, { cluster, weight }: Policy): boolean =>
  clusters ? clusters.includes(cluster) : weight > 0;

/** One call's way through the clusters, once each, as the policies stand now. */
export class Failover {
  private readonly failures: Failure[];
  private stops: Stop[];
  private readonly remoteUntil: number;

  constructor(
    private readonly call: Call,
    private readonly destinations: readonly Destination[],
    seed: string,
    private readonly timeouts: RemoteTimeouts,
  ) {
    const { policySelector = [] } = call.request;
    const { clusters } = call.options;
    const selected = destinations.filter(({ policy }) => matchesLabels(policySelector, policy.labels));
    const refused = (policy: Failure['policy'], cause: string) => ({
      policy,
      endpoint: '',
      error: new UsherError('FAILED_PRECONDITION', cause),
    });
    this.failures = [
      ...selected.flatMap(({ policy, problem }) =>
        problem !== undefined && isMeantBy(call, policy) ? [refused(policy, `policy ${policy.name}: ${problem}`)] : [],
      ),
      ...(clusters ?? [])
        .filter((cluster) => !selected.some(({ policy }) => policy.cluster === cluster))
        .map((cluster) => refused({ cluster, name: '' }, 'no selected policy has that clusterName')),
    ];
    const working = selected.filter(({ problem }) => problem === undefined);
    this.stops = stopsOf(clusters ? namedClusters(working, clusters) : orderClusters(working, seed));
    const now = performance.now();
    this.remoteUntil = Math.min(
      expiryOf(call.deadline, now),
      now + timeouts.totalMs + loadingAllowanceMs(call.options),
    );
  }

  /** The grant of an earlier call with this key, if a reachable cluster holds one. That call may have gone by any policy. */
  async recover(idempotencyKey: string): Promise<Allocation | undefined> {
    const timeoutMs = Math.min(LONGEST_KEY_SEARCH_MS, (this.remoteUntil - performance.now()) / 4);
    const rankOf = ({ policy }: Destination) => this.stops.findIndex((stop) => stop.policy.cluster === policy.cluster);
    const places = byPlace(this.destinations)
      .filter(({ problem }) => problem === undefined)
      .sort((a, b) => rankOf(a) - rankOf(b));
    const holdingStops = async (place: Destination) => {
      const found = await Promise.all(place.hops.map((hop) => hop.holdsGrant(idempotencyKey, timeoutMs)));
      return stopsOf([place]).filter((_stop, index) => found[index]);
    };
    const grantedAt = async ([stop]: readonly Stop[]) => {
      const { request, signal } = this.call;
      const deadline = performance.now() + timeoutMs;
      const { namespace, policySelector } = request;
      const call = { namespace, policySelector, idempotencyKey, isPeek: true, signal, deadline };
      const grant = await stop?.hop.getGrant(call).catch(() => undefined);
      return grant && (grant.grantedAt ?? 0);
    };
    const held = (await Promise.all(places.map(holdingStops))).filter((stops) => stops.length > 0);
    const holders = await newestAmong(held, grantedAt);
    if (!holders) return undefined;

    const allocation = await this.visit(holders);
    const failure = this.failures.at(-1);
    if (!allocation && failure && failure.error.code !== 'NO_CAPACITY') {
      throw unavailable(`the idempotency-key has a grant that cannot be fetched from ${describeFailure(failure)}`);
    }
    this.stops = this.stops.filter(({ hop }) => !holders.some((holder) => holder.hop === hop));
    return allocation;
  }

  /** Resolves to the error if every cluster fails. Rejects only if trying again would be pointless. */
  async run(): Promise<Allocation | UsherError> {
    if (this.stops.length + this.failures.length === 0) {
      const { namespace, policySelector = [] } = this.call.request;
      const labels =
        policySelector.length > 0 ? ` and the labels ${quote(formatRequirements(policySelector), 120)}` : '';
      const message = `namespace "${namespace}" has no GameServerAllocationPolicy with a weight above 0${labels}`;
      throw new UsherError('FAILED_PRECONDITION', message);
    }
    return (await this.visit(this.stops)) ?? allFailed(this.failures);
  }

  private async visit(stops: readonly Stop[]): Promise<Allocation | undefined> {
    const { call } = this;
    // A call that waits asks again and again, and needs no hop to wait for its key.
    const options = { ...call.options, waitMs: undefined, isRetry: call.options.isRetry && !call.options.waitMs };
    for (const [index, { policy, hop }] of stops.entries()) {
      if (call.signal.aborted) throw new UsherError('CANCELLED', 'the caller left before a server was granted');
      const isLast = !stops.some((later, at) => at > index && later.hop.isUsable);
      try {
        const deadline = this.deadlineFor(hop, isLast);
        const allocation = await hop.allocate(
          { ...call, options: { ...options, isFirst: this.isFirst }, deadline },
          isLast,
        );
        return { ...allocation, cluster: policy.cluster };
      } catch (thrown) {
        const failure = { policy, endpoint: hop.endpoint, error: asUsherError(thrown) };
        const { code, details } = failure.error;
        // A build that never loads must not use up three more servers in every cluster.
        if (code === 'INVALID_ARGUMENT' || (code === 'ABORTED' && options.replyWhen))
          throw new UsherError(code, describeFailure(failure), details);
        this.failures.push(failure);
      }
    }
    return undefined;
  }

  /** Two endpoints may be one cluster, so the mark holds only while no attempt can have been granted. */
  private get isFirst(): boolean {
    const { isFirst = false, waitMs } = this.call.options;
    return isFirst && !waitMs && this.failures.every(({ error }) => error.code === 'NO_CAPACITY');
  }

  /** Half of what is left, so that the preferred cluster gets the most, and a silent one never gets it all. */
  private deadlineFor({ endpoint }: Hop, isLast: boolean): number {
    const now = performance.now();
    const loadingMs = loadingAllowanceMs(this.call.options);
    const shareOf = (end: number) => (isLast ? end : Math.min(end, (now + end) / 2 + loadingMs));
    // The local allocator keeps its own margin before a deadline.
    return endpoint === ''
      ? shareOf(this.call.deadline)
      : Math.min(shareOf(this.remoteUntil), now + this.timeouts.eachMs + loadingMs);
  }
}
