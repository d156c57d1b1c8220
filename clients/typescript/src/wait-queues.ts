import { Sleeper } from '#client/timing';
import sortedBtree from 'sorted-btree';

const BTree = sortedBtree.default;
const POLL_MS = 200;
/** Each grant lets more calls try, so that a long queue drains quickly once servers arrive. */
const WOKEN_BY_A_GRANT = 2;

interface Queue {
  /** How to wake each resting call, by arrival. */
  readonly resting: InstanceType<typeof BTree<number, () => void>>;
  readonly timer: NodeJS.Timeout;
  members: number;
  /** The call that is asking on behalf of the queue. */
  scout: number | undefined;
}

export interface Place {
  /** Whether calls that came earlier are still without a server. */
  readonly isBehind: boolean;
  /** Resolves when it is this call's turn to ask again, after `ms`, or when the caller leaves. */
  rest(ms: number, signal: AbortSignal): Promise<void>;
  leave(wasGranted: boolean): void;
}

/**
 * Calls that wait for a match in any of several clusters. They wait here, because a call that waited in one cluster
 * would miss the others. Only the first of those that want the same servers keeps asking.
 */
export class WaitQueues {
  private readonly queues = new Map<string, Queue>();
  private arrivals = 0;

  join(key: string): Place {
    const queue = this.queues.get(key) ?? this.open(key);
    const arrival = ++this.arrivals;
    const stopScouting = () => {
      if (queue.scout === arrival) queue.scout = undefined;
    };
    queue.members++;
    return {
      isBehind: queue.resting.size > 0 || queue.scout !== undefined,
      async rest(ms, signal) {
        const sleeper = new Sleeper();
        const wake = () => {
          queue.resting.delete(arrival);
          sleeper.wake();
        };
        queue.resting.set(arrival, wake);
        stopScouting();
        await sleeper.sleep(ms, signal);
        queue.resting.delete(arrival);
      },
      leave: (wasGranted) => {
        stopScouting();
        if (wasGranted) for (let woken = 0; woken < WOKEN_BY_A_GRANT; woken++) wakeFirst(queue);
        if (--queue.members > 0) return;
        clearInterval(queue.timer);
        this.queues.delete(key);
      },
    };
  }

  wakeAll(): void {
    for (const { resting } of this.queues.values()) for (const wake of resting.valuesArray()) wake();
  }

  private open(key: string): Queue {
    const poll = () => {
      if (queue.scout === undefined) wakeFirst(queue);
    };
    const queue: Queue = { resting: new BTree(), timer: setInterval(poll, POLL_MS), members: 0, scout: undefined };
    this.queues.set(key, queue);
    return queue;
  }
}

function wakeFirst(queue: Queue): void {
  const arrival = queue.resting.minKey();
  if (arrival === undefined) return;
  queue.scout = arrival;
  queue.resting.get(arrival)?.();
}
