import type { Allocation, Call } from '../allocator/allocator.js';
import { expiryOf } from '../allocator/timed-call.js';
import { loadingAllowanceMs } from '../protocol/call-options.js';
import { UsherError } from '../protocol/errors.js';
import { keyUseOf } from '../routing/route.js';
import { friendsSeedOf, stepsOf } from '../routing/steps.js';
import { Trip } from '../routing/trip.js';
import type { Asking, ReachableCluster, Scope } from './scope.js';

/** The call, with the seed that it shares with its copies and its friends. A call that need meet none has no seed. */
export function seeded(call: Call): Call {
  const { request, options } = call;
  const key = keyUseOf(options) === 'none' ? undefined : options.idempotencyKey;
  return { ...call, seed: friendsSeedOf(request.namespace, request.selectors) ?? key };
}

/** The way through a scope's clusters of a seeded call that entered at this replica. */
export function tripFor(call: Call, scope: Scope) {
  const { request, options, signal } = call;
  const { asksForMatches, timeouts } = scope;
  const idempotencyKey = options.idempotencyKey ?? String(Math.random());
  const loadingMs = loadingAllowanceMs(options);
  const expiry = expiryOf(call.deadline, performance.now());
  let remoteUntil = expiry;
  const itinerary = () => scope.itineraryFor(call, idempotencyKey);
  const trip = new Trip<Asking, ReachableCluster, Allocation>({
    context: { ...call, deadline: expiry, match: asksForMatches ? call : undefined },
    namespace: request.namespace,
    idempotencyKey,
    key: keyUseOf(options),
    replyWhen: options.replyWhen,
    steps: stepsOf(request.selectors.slice(0, options.maxSelectors)),
    asksForMatches,
    needsRefusal: false,
    loadingMs,
    longestShareMs: timeouts.eachMs,
    itinerary() {
      remoteUntil = Math.min(expiry, performance.now() + timeouts.totalMs + loadingMs);
      return itinerary();
    },
    async attempt(cluster, { isLast, isNear, deadline: share, ...terms }) {
      const marks = {
        ...terms,
        waitMs: undefined,
        isRetry: terms.isRetry && !(options.waitMs && terms.maxSelectors !== 0),
        maxSelectors: terms.maxSelectors ?? options.maxSelectors,
        hasFallback: terms.hasFallback && asksForMatches,
        replaces: [...(options.replaces ?? []), ...(terms.replaces ?? [])],
      };
      // This cluster keeps its own margin before a deadline.
      const limit = cluster.endpoint
        ? Math.min(remoteUntil, performance.now() + timeouts.eachMs + loadingMs)
        : Infinity;
      const deadline = Math.min(isLast && cluster.isHere ? call.deadline : share, limit);
      const seed = isNear ? undefined : call.seed;
      const allocation = await cluster.allocate({ ...call, options: { ...options, ...marks }, seed, deadline }, isLast);
      return { ...allocation, cluster: cluster.name };
    },
    endingFor: () =>
      signal.aborted ? new UsherError('CANCELLED', 'the caller left before a server was granted') : undefined,
  });
  return { trip, itinerary };
}
