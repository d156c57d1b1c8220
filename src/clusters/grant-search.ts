import type { GrantCall, WithdrawalOutcome } from '../allocator/allocator.js';
import { expiryOf } from '../allocator/timed-call.js';
import { asUsherError, unavailable, UsherError } from '../protocol/errors.js';
import { quickLookMs, searchKey } from '../routing/key-search.js';
import { describeFailures } from './failures.js';
import type { Hop } from './hop.js';
import type { Place, RemoteTimeouts, Scope } from './scope.js';

const UNASKED = 'the key may have a grant in a cluster that could not be asked';

/** All questions share the call's time. */
function askerFor(call: GrantCall, timeouts: RemoteTimeouts) {
  const begun = performance.now();
  const until = Math.min(expiryOf(call.deadline, begun), begun + timeouts.totalMs);
  async function ask<Answer>({ hops, problem }: Place, question: (hop: Hop, call: GrantCall) => Promise<Answer>) {
    if (problem !== undefined) throw unavailable(problem);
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

function unanswered(failures: readonly (readonly [Place, unknown])[]): UsherError {
  const causes = failures.map(([{ label }, error]) => ({ label, endpoint: '', error: asUsherError(error) }));
  const isDenied = causes.every(({ error }) => error.code === 'PERMISSION_DENIED');
  return new UsherError(isDenied ? 'PERMISSION_DENIED' : 'UNAVAILABLE', `${UNASKED}: ${describeFailures(causes)}`);
}

function checkNoDoubt(scope: Scope, asked: readonly Place[]): void {
  const doubt = scope.doubtAfter(asked);
  if (doubt) throw unavailable(`${UNASKED}: ${doubt}`);
}

/** Withdraws a call from every cluster that it can have been forwarded to. */
export async function withdrawEverywhere(call: GrantCall, scope: Scope, callId: string): Promise<WithdrawalOutcome> {
  const { ask } = askerFor(call, scope.timeouts);
  const places = scope.placesFor(call).filter(({ problem }) => problem === undefined);
  const failures: [Place, unknown][] = [];
  const outcomes = await Promise.all(
    places.map((place) =>
      ask(place, (hop, each) => hop.withdraw(each, callId)).catch((error: unknown) => failures.push([place, error])),
    ),
  );
  if (outcomes.includes('GIVEN_BACK')) return 'GIVEN_BACK';
  if (failures.length > 0) throw unanswered(failures);
  checkNoDoubt(scope, places);
  return outcomes.includes('REFUSED') ? 'REFUSED' : 'NOT_FOUND';
}

/** Runs `act` in whichever cluster holds the key. `isForAll` says that it is for every grant of the key. */
export async function searchClusters<Result extends object>(
  call: GrantCall,
  scope: Scope,
  isForAll: boolean,
  act: (hop: Hop, call: GrantCall) => Promise<Result | undefined>,
): Promise<Result | undefined> {
  const { ask, allowedMs } = askerFor(call, scope.timeouts);
  const places = scope.placesFor(call);
  if (places.length === 0)
    throw new UsherError('FAILED_PRECONDITION', `namespace "${call.namespace}" has no GameServerAllocationPolicy`);
  const result = await searchKey({
    places,
    isForAll,
    serverName: call.serverName,
    undecided: unavailable,
    async holds({ hops, problem }) {
      const hop = problem === undefined ? hops.find(({ isUsable }) => isUsable) : undefined;
      const survey = { ...call, waits: false, deadline: performance.now() + quickLookMs(allowedMs) };
      return (await hop?.survey(survey).catch(() => undefined))?.holdsKey === true;
    },
    async lookUp(place) {
      const grant = await ask(place, (hop, each) => hop.getGrant({ ...each, isPeek: true }));
      return grant && { serverName: grant.server.name, grantedAt: grant.grantedAt ?? 0 };
    },
    async act(place) {
      const done = await ask(place, act);
      return done && { ...done, cluster: place.cluster };
    },
    unanswered,
  });
  if (!result) checkNoDoubt(scope, places);
  return result;
}
