import type { Allocation, Call } from '../allocator/allocator.js';
import { UsherError } from '../protocol/errors.js';
import { quickHash } from '../base/hash.js';
import { attribute, type Destination } from './attribution.js';
import type { Count } from './counts.js';

/** Most calls that ask to wait are served at once, and their servers are counted as Allocated. */
const WAITING_AFTER_SECONDS = 0.25;
/** The errors of a call that would have taken a server, if it had found one in time. */
const UNMET: readonly UsherError['code'][] = [
  'NO_CAPACITY',
  'ABORTED',
  'DEADLINE_EXCEEDED',
  'UNAVAILABLE',
  'CANCELLED',
];

/** A call that was refused for overload had a server, and more of them would only add to the API server's work. */
const isUnmet = ({ code, retryAfterMs }: UsherError) => UNMET.includes(code) && retryAfterMs === undefined;

/** Where counts go: to this cluster's own demand, or to another cluster. */
export interface CountSink {
  count(count: Count): void;
}

/** Where one call may go, as things stand. */
export type Route = () => { readonly destinations: readonly Destination<CountSink>[]; readonly isPool: boolean };

interface Counted {
  readonly call: Pick<Call, 'request' | 'options' | 'stopwatch'>;
  readonly route: Route;
  readonly keyHash: number;
  readonly since: number;
}

/** Counts the calls that enter at this replica. */
export class CallCounter {
  private readonly mayWait = new Set<Counted>();

  constructor(
    private readonly now: () => number,
    private readonly random: () => number,
  ) {}

  /** Returns a function to call with the call's outcome. */
  begin(call: Counted['call'], route: Route): (outcome: Pick<Allocation, 'isRepeat'> | UsherError) => void {
    const { idempotencyKey, waitMs } = call.options;
    const keyHash = quickHash(idempotencyKey ?? String(this.random()));
    const counted = { call, route, keyHash, since: this.now() };
    if (waitMs) this.mayWait.add(counted);
    return (outcome) => {
      this.mayWait.delete(counted);
      const isDemand = outcome instanceof UsherError ? isUnmet(outcome) : outcome.isRepeat !== true;
      const { sink, counts = [] } = (isDemand && this.countsOf(counted)) || {};
      for (const count of counts) sink?.count(count);
    };
  }

  /** The calls that wait for a match now, by the cluster that they count in. */
  waiting(): Map<CountSink, Count[]> {
    const bySink = new Map<CountSink, Count[]>();
    for (const counted of this.mayWait) {
      if (this.now() - counted.since < WAITING_AFTER_SECONDS) break;
      const found = counted.call.stopwatch?.hasServer ? undefined : this.countsOf(counted);
      if (!found) continue;
      const counts = bySink.get(found.sink) ?? [];
      bySink.set(found.sink, counts);
      counts.push(...found.counts);
    }
    return bySink;
  }

  private countsOf({ call: { request, options }, route, keyHash }: Counted) {
    const { destinations, isPool } = route();
    const selectors = request.selectors.slice(0, options.maxSelectors);
    const found = attribute({ selectors, actions: request.actions }, destinations, isPool);
    const countFor = ([fleet, share]: [string, number]) => ({ fleet, id: quickHash(fleet, keyHash), share });
    return found && { sink: found.cluster, counts: Array.from(found.shares, countFor) };
  }
}
