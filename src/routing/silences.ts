import { OUT_OF_REACH_MS } from '../protocol/call-options.js';
import { asUsherError, type UsherError } from '../protocol/errors.js';
import { backoffMs, Sleeper } from '../protocol/timing.js';
import { msLeftFor, type CallContext, type Cluster } from './cluster.js';

/** One call's questions may miss the moment between two blips. This is for a cluster that seems to serve, and never answers. */
const LONGEST_ASKING_MS = 3 * OUT_OF_REACH_MS;
const BACKOFF = { firstMs: 50, longestMs: 300 };

/** It is no answer, and not "no". */
export const isSilence = ({ code, reason }: UsherError): boolean =>
  reason === undefined && (code === 'UNAVAILABLE' || code === 'DEADLINE_EXCEEDED');

/** How long each cluster has left one call without an answer. */
export class Silences {
  private readonly since = new Map<Cluster, number>();

  /** Whether the cluster may yet answer, so that the call must not go on as if it had said "no". */
  isBlip(cluster: Cluster, error: UsherError, askedAt: number, isAttempt = false): boolean {
    const since = this.since.get(cluster) ?? askedAt;
    if (isSilence(error)) this.since.set(cluster, since);
    else this.since.delete(cluster);
    return (
      isSilence(error) &&
      !cluster.isOutOfReach &&
      performance.now() - since < (isAttempt ? OUT_OF_REACH_MS : LONGEST_ASKING_MS)
    );
  }

  /** Repeats a question that changes nothing, through a blip and within the context's time. */
  async ask<Answer>(cluster: Cluster, context: CallContext, send: () => Promise<Answer>): Promise<Answer> {
    for (let tries = 0; ; tries++) {
      const askedAt = performance.now();
      try {
        const answer = await send();
        this.since.delete(cluster);
        return answer;
      } catch (thrown) {
        if (!this.isBlip(cluster, asUsherError(thrown), askedAt)) throw thrown;
        await new Sleeper().sleep(Math.min(backoffMs(tries, BACKOFF), msLeftFor(context)), context.signal);
        if (msLeftFor(context) < 1 || context.signal?.aborted) throw thrown;
      }
    }
  }
}
