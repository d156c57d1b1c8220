import type { Allocation, Call } from '../allocator/allocator.js';
import { expiryOf } from '../allocator/timed-call.js';
import { asUsherError, notRun, UsherError } from '../protocol/errors.js';
import { loadingAllowanceMs } from '../protocol/call-options.js';
import { endsEverywhere, followRoute } from '../routing/follow-route.js';
import { keyUseOf, type KeyUse } from '../routing/route.js';
import { allFailed, describeFailure, describeFailures, type Failure } from './failures.js';
import type { Itinerary, Scope, Stop } from './scope.js';

const failureAt = ({ label, hop: { endpoint } }: Stop, error: UsherError): Failure => ({ label, endpoint, error });

/** One Allocate call that may go to other clusters. Each round takes it once through them, as they stand then. */
export class Forwarding {
  private readonly seed: string;
  private key: KeyUse;

  constructor(
    private readonly call: Call,
    private readonly scope: Scope,
  ) {
    this.seed = call.options.idempotencyKey ?? String(Math.random());
    this.key = keyUseOf(call.options);
  }

  get itinerary(): Itinerary {
    return this.scope.itineraryFor(this.call, this.seed);
  }

  /** Equal for calls that may go to the same clusters. */
  get destinations(): string[] {
    return this.itinerary.order.map(({ label }) => label).sort();
  }

  /** Resolves to the error if every cluster fails. Rejects only if trying again would be pointless. */
  async round({ isKeyOnly = false } = {}): Promise<Allocation | UsherError> {
    const { call, scope, key, seed } = this;
    const { request, options, signal } = call;
    const { order, others, refusals, isPool, nowhere } = this.itinerary;
    const { eachMs, totalMs } = scope.timeouts;
    const [now, loadingMs] = [performance.now(), loadingAllowanceMs(options)];
    const remoteUntil = Math.min(expiryOf(call.deadline, now), now + totalMs + loadingMs);
    const selectors = Math.min(request.selectors.length, options.maxSelectors ?? Infinity);
    const asked = { ...call, namespace: request.namespace, idempotencyKey: seed };
    const match = scope.asksForMatches ? { request, options } : undefined;
    // Another copy of the call may be answered before the next round.
    if (key !== 'none') this.key = 'unmarked';

    const arrival = await followRoute<Stop, Allocation, UsherError>(
      { order, others, key, selectors, isPool, isKeyOnly },
      {
        deadline: expiryOf(call.deadline, now),
        loadingMs,
        longestShareMs: eachMs,
        isInReach: ({ hop }) => hop.isUsable,
        survey: ({ hop }, terms) =>
          hop.survey({ ...asked, ...terms, match }).catch((thrown: unknown) => {
            const error = asUsherError(thrown);
            // An attempt will show what is wrong there.
            if (!match) return { holdsKey: false };
            throw ['UNAVAILABLE', 'DEADLINE_EXCEEDED'].includes(error.code) ? notRun(error.message) : error;
          }),
        async attempt({ cluster, hop }, { isLast, deadline: share, ...terms }) {
          const marks = {
            ...terms,
            waitMs: undefined,
            isRetry: terms.isRetry && !(options.waitMs && terms.maxSelectors !== 0),
            maxSelectors: terms.maxSelectors ?? options.maxSelectors,
            hasFallback: terms.hasFallback && scope.asksForMatches,
          };
          // This cluster keeps its own margin before a deadline.
          const limit = hop.endpoint ? Math.min(remoteUntil, performance.now() + eachMs + loadingMs) : Infinity;
          const deadline = Math.min(isLast ? call.deadline : share, limit);
          return { ...(await hop.allocate({ ...call, options: { ...options, ...marks }, deadline }, isLast)), cluster };
        },
        failureOf(thrown, stop) {
          const error = asUsherError(thrown);
          if (signal.aborted) throw new UsherError('CANCELLED', 'the caller left before a server was granted');
          if (!endsEverywhere(error, options)) return error;
          throw new UsherError(error.code, describeFailure(failureAt(stop, error)), error);
        },
      },
    );
    if ('granted' in arrival) return arrival.granted;

    const failures = Array.from(arrival.failures, ([stop, error]) => failureAt(stop, error));
    if (arrival.isHeld) {
      const code = failures.every(({ error }) => error.code === 'PERMISSION_DENIED')
        ? 'PERMISSION_DENIED'
        : 'UNAVAILABLE';
      throw new UsherError(
        code,
        `the idempotency-key has a grant that cannot be fetched from ${describeFailures(failures)}`,
      );
    }
    if (nowhere) throw nowhere;
    const error = allFailed([...refusals, ...failures]);
    const doubt = error.code === 'NO_CAPACITY' && !options.clusters ? scope.doubtAfter(order) : undefined;
    return doubt ? notRun(`no cluster could allocate: ${doubt}; ${describeFailures(failures)}`) : error;
  }
}
