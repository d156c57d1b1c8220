import { searchKey } from '#client/shared/failover/key-search';
import type { GrantCall, WithdrawalOutcome } from '../allocator/allocator.js';
import { expiryOf } from '../allocator/timed-call.js';
import { asUsherError, unavailable, UsherError } from '../base/errors.js';
import type { RemoteTimeouts } from './failover.js';
import { describeFailures } from './failures.js';
import type { Destination, Hop } from './hop.js';
import { byPlace } from './order.js';

const QUICK_LOOK_MS = 1000;

interface Search {
  readonly destinations: readonly Destination[];
  readonly timeouts: RemoteTimeouts;
}

/** Any of a cluster's endpoints speaks for it. All questions share the call's time. */
function askerFor(call: GrantCall, timeouts: RemoteTimeouts) {
  const begun = performance.now();
  const until = Math.min(expiryOf(call.deadline, begun), begun + timeouts.totalMs);
  async function ask<Answer>(
    { policy, hops, problem }: Destination,
    question: (hop: Hop, call: GrantCall) => Promise<Answer>,
  ) {
    if (problem !== undefined) throw unavailable(`policy ${policy.name}: ${problem}`);
    let failure: unknown;
    for (const hop of hops.toSorted((a, b) => Number(b.isUsable) - Number(a.isUsable))) {
      try {
        return await question(hop, { ...call, deadline: Math.min(until, performance.now() + timeouts.eachMs) });
      } catch (error) {
        failure = error;
      }
    }
    throw failure;
  }
  return { ask, allowedMs: until - begun };
}

function unanswered(failures: readonly (readonly [Destination, unknown])[]): UsherError {
  const causes = failures.map(([{ policy }, error]) => ({ policy, endpoint: '', error: asUsherError(error) }));
  return unavailable(`the key may have a grant in a cluster that could not be asked: ${describeFailures(causes)}`);
}

/** Withdraws a call from every cluster that it can have been forwarded to. */
export async function withdrawEverywhere(
  call: GrantCall,
  { destinations, timeouts }: Search,
  callId: string,
): Promise<WithdrawalOutcome> {
  const { ask } = askerFor(call, timeouts);
  const failures: [Destination, unknown][] = [];
  const outcomes = await Promise.all(
    byPlace(destinations.filter(({ problem }) => problem === undefined)).map((place) =>
      ask(place, (hop, each) => hop.withdraw(each, callId)).catch((error: unknown) => failures.push([place, error])),
    ),
  );
  if (outcomes.includes('GIVEN_BACK')) return 'GIVEN_BACK';
  if (failures.length > 0) throw unanswered(failures);
  return outcomes.includes('REFUSED') ? 'REFUSED' : 'NOT_FOUND';
}

/** Runs `act` in whichever of the namespace's clusters holds the key. */
export function searchClusters<Result extends object>(
  call: GrantCall,
  { destinations, timeouts, isForAll }: Search & { isForAll: boolean },
  act: (hop: Hop, call: GrantCall) => Promise<Result | undefined>,
): Promise<Result | undefined> {
  if (destinations.length === 0) {
    throw new UsherError('FAILED_PRECONDITION', `namespace "${call.namespace}" has no GameServerAllocationPolicy`);
  }
  const { ask, allowedMs } = askerFor(call, timeouts);

  return searchKey({
    places: byPlace(destinations),
    isForAll,
    serverName: call.serverName,
    undecided: unavailable,
    async holds({ hops, problem }) {
      const hop = problem === undefined ? hops.find(({ isUsable }) => isUsable) : undefined;
      return hop !== undefined && hop.holdsGrant(call.idempotencyKey, Math.min(QUICK_LOOK_MS, allowedMs / 4));
    },
    async lookUp(place) {
      const grant = await ask(place, (hop, each) => hop.getGrant({ ...each, isPeek: true }));
      return grant && { serverName: grant.server.name, grantedAt: grant.grantedAt ?? 0 };
    },
    async act(place) {
      const result = await ask(place, act);
      return result && { ...result, cluster: place.policy.cluster };
    },
    unanswered,
  });
}
