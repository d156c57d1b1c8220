import { asUsherError, notRun, UsherError } from '../protocol/errors.js';
import type { AllocateOptions } from '../protocol/types.js';
import { msLeftFor, type CallContext, type Cluster } from './cluster.js';
import { allFailed, describeFailures, doubtAfter } from './failures.js';
import { endsEverywhere, followRoute, type Visit } from './follow-route.js';
import type { Itinerary } from './itinerary.js';
import type { KeyUse } from './route.js';
import type { WaitQueues } from './wait-queues.js';

/** One Allocate call, and how it reaches clusters. */
export interface TripPlan<Context, Each, Granted> extends Pick<AllocateOptions, 'replyWhen'> {
  /** With `asksForMatches`, it holds the call itself. */
  readonly context: Context;
  readonly namespace: string;
  /** The caller's key, or a random one. */
  readonly idempotencyKey: string;
  readonly key: KeyUse;
  readonly selectors: number;
  /** Surveys ask which selector has a match, and not only for the key. */
  readonly asksForMatches: boolean;
  /** Some cluster must refuse the call itself, and not just a survey, or none would count it. */
  readonly needsRefusal: boolean;
  /** The time that an attempt may spend waiting in its cluster. */
  readonly loadingMs: number;
  readonly longestShareMs?: number;
  itinerary(): Itinerary<Each>;
  /** An unknown outcome is settled there, or withdrawn from there later. */
  attempt(cluster: Each, visit: Visit): Promise<Granted>;
  /** The error that ends the call, if this one does. */
  endingFor(error: UsherError): UsherError | undefined;
}

/** Takes an Allocate call through several clusters, for a replica or for the client. */
export class Trip<Context extends CallContext, Each extends Cluster<Context>, Granted> {
  private key: KeyUse;

  constructor(private readonly plan: TripPlan<Context, Each, Granted>) {
    this.key = plan.key;
  }

  /** Once through the clusters, as they stand. Resolves to the error if all fail, and rejects if another round would be pointless. */
  async round({ isKeyOnly = false } = {}): Promise<Granted | UsherError> {
    const { plan, key } = this;
    const { context, namespace, idempotencyKey, asksForMatches } = plan;
    const itinerary = plan.itinerary();
    const { order, refusals, isPool, list, nowhere } = itinerary;
    // Another copy of the call may be answered before the next round.
    if (key !== 'none') this.key = 'unmarked';

    const arrival = await followRoute<Each, Granted, UsherError>(
      { ...plan, ...itinerary, key, isPool: isPool && asksForMatches, isKeyOnly },
      {
        ...plan,
        deadline: context.deadline,
        isInReach: ({ isServing }) => isServing,
        async survey(cluster, { waits, deadline }) {
          try {
            const { reply } = await cluster.ask(
              'FindGrant',
              { namespace, idempotencyKey, waits },
              { ...context, deadline },
            );
            return { holdsKey: reply.found, firstMatch: reply.firstMatch > 0 ? reply.firstMatch - 1 : undefined };
          } catch (thrown) {
            const error = asUsherError(thrown);
            // An attempt will show what is wrong there, and Agones does not have this call.
            if (!asksForMatches || error.code === 'UNIMPLEMENTED') return { holdsKey: false };
            const isSilence = ['UNAVAILABLE', 'DEADLINE_EXCEEDED'].includes(error.code);
            throw isSilence ? notRun(error.message) : error;
          }
        },
        failureOf(thrown, cluster) {
          const error = asUsherError(thrown);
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
    const error = only && !second && isPool ? only : allFailed([...refusals, ...failures], 'no cluster could allocate');
    const doubt = error.code === 'NO_CAPACITY' && list && doubtAfter(order, list);
    return doubt ? notRun(`no cluster could allocate: ${doubt}; ${describeFailures(failures)}`) : error;
  }

  /** Rounds for `waitMs`. `key` is equal for calls that want the same servers. Undefined if the wait was dismissed. */
  wait(queues: WaitQueues, key: string, waitMs: number): Promise<Granted | UsherError | undefined> {
    const { context, asksForMatches } = this.plan;
    const isGranted = (outcome: Granted | UsherError) => !(outcome instanceof UsherError);
    // A policy may be mended meanwhile.
    const lasting = ['PERMISSION_DENIED', asksForMatches && 'FAILED_PRECONDITION'];
    return queues.keepAsking({
      key,
      waitMs,
      availableMs: msLeftFor(context),
      signal: context.signal,
      ask: async () => {
        const outcome = await this.round();
        if (outcome instanceof UsherError && lasting.includes(outcome.code)) throw outcome;
        return outcome;
      },
      recover: () => this.round({ isKeyOnly: true }).then((each) => (isGranted(each) ? each : undefined)),
      isGranted,
    });
  }
}
