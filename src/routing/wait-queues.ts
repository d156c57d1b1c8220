import { Sleeper } from '../protocol/timing.js';

const POLL_MS = 200;
/** Each grant lets more calls try, so that a long queue drains quickly once servers arrive. */
const WOKEN_BY_A_GRANT = 2;
/** A wait that reaches the deadline ends this much earlier, to leave time for a last round. */
const LAST_ROUND_MS = 1000;

interface Member {
  readonly sleeper: Sleeper;
  isResting: boolean;
}

interface Queue {
  /** In the order of their arrival. */
  readonly members: Set<Member>;
  readonly timer: NodeJS.Timeout;
  /** The call that is asking on behalf of the queue. */
  asker: Member | undefined;
  resting: number;
}

export interface Wait<Outcome> {
  /** Equal for calls that want the same servers. */
  readonly key: string;
  readonly waitMs: number;
  /** Until the call's deadline. */
  readonly availableMs: number;
  readonly signal: AbortSignal | undefined;
  /** One round of all the clusters. Rejects if another would be pointless. */
  ask(): Promise<Outcome>;
  /** Asked before a call takes its place behind others. It may have a grant already. */
  recover?(): Promise<Outcome | undefined>;
  isGranted(outcome: Outcome): boolean;
}

function wake(queue: Queue, member: Member): void {
  if (member.isResting) queue.resting--;
  member.isResting = false;
  member.sleeper.wake();
}

function wakeFirst(queue: Queue): void {
  for (const member of queue.members) {
    if (!member.isResting) continue;
    wake(queue, (queue.asker = member));
    return;
  }
}

/**
 * Calls that wait for a match in any of several clusters. They wait here, because a call that waited in one cluster
 * would miss the others. Only the first of those that want the same servers keeps asking.
 */
export class WaitQueues {
  private readonly queues = new Map<string, Queue>();
  private isDismissing = false;

  /** Resolves to the last round's outcome, or to undefined if the wait was dismissed. */
  async keepAsking<Outcome>(wait: Wait<Outcome>): Promise<Outcome | undefined> {
    const { key, waitMs, availableMs, signal } = wait;
    const until = performance.now() + Math.min(waitMs, availableMs - Math.min(LAST_ROUND_MS, availableMs / 4));
    const queue = this.queues.get(key) ?? this.open(key);
    const member: Member = { sleeper: new Sleeper(), isResting: false };
    const isBehind = queue.resting > 0 || queue.asker !== undefined;
    const isDismissed = () => this.isDismissing;
    const stopAsking = () => {
      if (queue.asker === member) queue.asker = undefined;
    };
    queue.members.add(member);

    let outcome: Outcome | undefined;
    try {
      outcome = await (isBehind ? wait.recover?.() : wait.ask());
      while (outcome === undefined || (!wait.isGranted(outcome) && performance.now() < until)) {
        if (isDismissed()) return undefined;
        stopAsking();
        member.isResting = true;
        queue.resting++;
        await member.sleeper.sleep(until - performance.now(), signal);
        wake(queue, member);
        if (isDismissed()) return undefined;
        outcome = await wait.ask();
      }
      return outcome;
    } finally {
      stopAsking();
      queue.members.delete(member);
      if (outcome !== undefined && wait.isGranted(outcome))
        for (let woken = 0; woken < WOKEN_BY_A_GRANT; woken++) wakeFirst(queue);
      if (queue.members.size === 0 && this.queues.delete(key)) clearInterval(queue.timer);
    }
  }

  /** Ends every wait, now and from now on. */
  dismiss(): void {
    this.isDismissing = true;
    for (const queue of this.queues.values()) for (const member of queue.members) wake(queue, member);
  }

  private open(key: string): Queue {
    const poll = () => {
      if (queue.asker === undefined) wakeFirst(queue);
    };
    const queue: Queue = { members: new Set(), timer: setInterval(poll, POLL_MS), asker: undefined, resting: 0 };
    this.queues.set(key, queue);
    return queue;
  }
}
