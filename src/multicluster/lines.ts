import sortedBtree from 'sorted-btree';

const BTree = sortedBtree.default;
const POLL_MS = 200;
/** Each grant lets more calls try, so that a long line drains quickly once servers arrive. */
const WOKEN_BY_A_GRANT = 2;

interface Line {
  /** How to wake each resting call, by arrival. */
  readonly resting: InstanceType<typeof BTree<number, () => void>>;
  readonly timer: NodeJS.Timeout;
  members: number;
  /** The call that is asking on behalf of the line. */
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
export class Lines {
  private readonly lines = new Map<string, Line>();
  private arrivals = 0;

  join(key: string): Place {
    const line = this.lines.get(key) ?? this.open(key);
    const arrival = ++this.arrivals;
    const stopScouting = () => {
      if (line.scout === arrival) line.scout = undefined;
    };
    line.members++;
    return {
      isBehind: line.resting.size > 0 || line.scout !== undefined,
      rest: (ms, signal) =>
        new Promise((resolve) => {
          const wake = () => {
            clearTimeout(timer);
            signal.removeEventListener('abort', wake);
            line.resting.delete(arrival);
            resolve();
          };
          const timer = setTimeout(wake, signal.aborted ? 0 : Math.ceil(ms));
          signal.addEventListener('abort', wake);
          line.resting.set(arrival, wake);
          stopScouting();
        }),
      leave: (wasGranted) => {
        stopScouting();
        if (wasGranted) for (let woken = 0; woken < WOKEN_BY_A_GRANT; woken++) wakeFirst(line);
        if (--line.members > 0) return;
        clearInterval(line.timer);
        this.lines.delete(key);
      },
    };
  }

  wakeAll(): void {
    for (const { resting } of this.lines.values()) for (const wake of resting.valuesArray()) wake();
  }

  private open(key: string): Line {
    const poll = () => {
      if (line.scout === undefined) wakeFirst(line);
    };
    const line: Line = { resting: new BTree(), timer: setInterval(poll, POLL_MS), members: 0, scout: undefined };
    this.lines.set(key, line);
    return line;
  }
}

function wakeFirst(line: Line): void {
  const arrival = line.resting.minKey();
  if (arrival === undefined) return;
  line.scout = arrival;
  line.resting.get(arrival)?.();
}
