import { MOST_REPLACED } from '../protocol/call-options.js';
import { asUsherError, isNoCapacity, notRun, UsherError } from '../protocol/errors.js';
import type { AllocateOptions } from '../protocol/types.js';
import { changesIn } from './change-watch.js';
import { msLeftFor, type CallContext, type Cluster } from './cluster.js';
import { allFailed, describeFailures, doubtAfter } from './failures.js';
import { endsEverywhere, followRoute, type Visit } from './follow-route.js';
import type { Itinerary } from './itinerary.js';
import type { KeyUse } from './route.js';
import { isSilence, Silences } from './silences.js';
import type { Wait, WaitQueues } from './wait-queues.js';

/** One Allocate call, and how it reaches clusters. */
export interface TripPlan<Context, Each, Granted> extends Pick<AllocateOptions, 'replyWhen'> {
  /** With `asksForMatches`, it holds the call itself. */
  readonly context: Context;
  readonly namespace: string;
  /** The caller's key, or a random one. */
  readonly idempotencyKey: string;
  readonly key: KeyUse;
  /** The step of each selector. */
  readonly steps: readonly number[];
  /** Surveys ask which selector has a match, and not only for the key. */
  readonly asksForMatches: boolean;
  /** Some cluster must refuse the call itself, and not just a survey, or none would count it. */
  readonly needsRefusal: boolean;
  /** The time that an attempt may spend waiting in its cluster. */
  readonly loadingMs: number;
  readonly longestShareMs?: number;
  itinerary(): Itinerary<Each>;
  /** An unknown outcome is settled there, or withdrawn later. `replaces` has the ids of earlier attempts that will be. */
  attempt(cluster: Each, visit: Visit & Pick<AllocateOptions, 'replaces'>): Promise<Granted>;
  /** The error that ends the call, if this one does. */
  endingFor(error: UsherError): UsherError | undefined;
}

export interface Waiting<Context, Each> extends Pick<Wait<unknown>, 'key' | 'group' | 'waitMs'> {
  readonly itinerary: () => Itinerary<Each>;
  /** For questions on behalf of the whole group. Its deadline does not count. */
  readonly asker: Context;
}

/** Takes an Allocate call through several clusters, for a replica or for the client. */
export class Trip<Context extends CallContext, Each extends Cluster<Context>, Granted> {
  private key: KeyUse;
  private lostIds: readonly string[] = [];

  constructor(private readonly plan: TripPlan<Context, Each, Granted>) {
    this.key = plan.key;
  }

  /** Once through the clusters, as they stand. Resolves to the error if all fail, and rejects if another round would be pointless. */
  async round({ isKeyOnly = false, isWaiting = false } = {}): Promise<Granted | UsherError> {
    const { plan, key } = this;
    const { context, namespace, idempotencyKey, asksForMatches } = plan;
    const itinerary = plan.itinerary();
    const { order, others, refusals, ranks, list, nowhere } = itinerary;
    const silences = new Silences();
    // Another copy of the call may be answered before the next round.
    if (key !== 'none') this.key = 'unmarked';

    const arrival = await followRoute<Each, Granted, UsherError>(
      {
        ...plan,
        ...itinerary,
        key,
        ranks: asksForMatches ? ranks : undefined,
        isKeyOnly,
        isWaiting: isWaiting && asksForMatches && order.length > 1,
        isLast: ({ isOutOfReach }) => asksForMatches && isOutOfReach,
      },
      {
        ...plan,
        deadline: context.deadline,
        isServing: ({ isServing }) => isServing,
        // Policies fail over at once, as in Agones. A cluster that is overloaded has answered.
        isBlip: (cluster, error, { at, isAttempt }) =>
          !(isAttempt && (!asksForMatches || error.retryAfterMs !== undefined)) &&
          silences.isBlip(cluster, error, at, isAttempt),
        attempt: (cluster, visit) =>
          plan.attempt(cluster, { ...visit, replaces: this.lostIds.length > 0 ? this.lostIds : undefined }),
        async survey(cluster, { waits, deadline }) {
          const [brief, askedAt] = [{ ...context, deadline }, performance.now()];
          try {
            const { reply } = await silences.ask(cluster, brief, () =>
              cluster.ask('FindGrant', { namespace, idempotencyKey, waits }, brief),
            );
            const { found: holdsKey, grant, firstMatch } = reply;
            return { holdsKey, grant, firstMatch: firstMatch > 0 ? firstMatch - 1 : undefined };
          } catch (thrown) {
            const error = asUsherError(thrown);
            // An attempt will show what is wrong there, and Agones does not have this call.
            if (asksForMatches ? error.code === 'UNIMPLEMENTED' : !silences.isBlip(cluster, error, askedAt))
              return { holdsKey: false };
            throw isSilence(error) ? notRun(error.message) : error;
          }
        },
        failureOf: (thrown, cluster) => {
          const error = asUsherError(thrown);
          this.lostIds = [...this.lostIds, ...(error.lostIds ?? [])].slice(-MOST_REPLACED);
          const ending = plan.endingFor(error);
          if (ending) throw ending;
          if (!endsEverywhere(error, plan)) return error;
          throw cluster.endpoint ? new UsherError(error.code, describeFailures([[cluster, error]]), error) : error;
        },
      },
    );
    if ('granted' in arrival) return arrival.granted;

    const failures = [...arrival.failures];
    if (arrival.isHeld) throw allFailed(failures, 'the idempotency-key has a grant that cannot be fetched');
    if (nowhere) throw nowhere;
    const [only, second] = arrival.failures.values();
    const error =
      only && !second && ranks && refusals.length === 0
        ? only
        : allFailed([...refusals, ...failures], 'no cluster could allocate');
    const doubt = error.code === 'NO_CAPACITY' && list && doubtAfter([...order, ...others], list);
    return doubt ? notRun(`no cluster could allocate: ${doubt}; ${describeFailures(failures)}`) : error;
  }

  /** Rounds for `waitMs`. Undefined if the wait was dismissed. */
  wait(
    queues: WaitQueues,
    { key, group, waitMs, itinerary, asker }: Waiting<Context, Each>,
  ): Promise<Granted | UsherError | undefined> {
    const { context, namespace, asksForMatches } = this.plan;
    const isGranted = (outcome: Granted | UsherError) => !(outcome instanceof UsherError);
    // A policy may be mended meanwhile.
    const lasting = ['PERMISSION_DENIED', asksForMatches && 'FAILED_PRECONDITION'];
    return queues.keepAsking({
      key,
      group,
      waitMs,
      sources() {
        const { order, others } = itinerary();
        return [...order, ...others].map((cluster) => changesIn(cluster, namespace, asker));
      },
      isUnsure: (outcome) => !isNoCapacity(outcome),
      availableMs: msLeftFor(context),
      signal: context.signal,
      ask: async (isLast) => {
        const outcome = await this.round({ isWaiting: !isLast });
        if (outcome instanceof UsherError && lasting.includes(outcome.code)) throw outcome;
        return outcome;
      },
      recover: () => this.round({ isKeyOnly: true }).then((each) => (isGranted(each) ? each : undefined)),
      isGranted,
    });
  }
}
