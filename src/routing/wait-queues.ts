import { Sleeper } from '../protocol/timing.js';
import { ChangeWatch, type ChangeSource } from './change-watch.js';

const POLL_MS = 200;
/** The Pod that a round reaches may see a change later than the one that told of it. */
const ECHO_MS = 1000;
/** Rounds that changes may bring about in a group, at each poll and at once. */
const ROUNDS = { perPoll: 40, most: 1000 };
/** Further rounds that a queue gets without a change, after ones that did not end in "no capacity". */
const UNSURE_ROUNDS = 3;
/** Each grant lets more calls try, so that a long queue drains quickly once servers arrive. */
const WOKEN_BY_A_GRANT = 2;
/** A wait that reaches the deadline ends this much earlier, to leave time for a last round. */
const LAST_ROUND_MS = 1000;

interface Member {
  readonly sources: Wait<unknown>['sources'];
  readonly sleeper: Sleeper;
  isResting: boolean;
}

interface Queue {
  /** In the order of their arrival. */
  readonly members: Set<Member>;
  /** The call that is asking on behalf of the queue. */
  asker: Member | undefined;
  resting: number;
  /** Something has changed since its last round began. */
  isStale: boolean;
  askedAt: number;
  unsureRounds: number;
}

export interface Wait<Outcome> {
  /** Equal for calls that want the same servers. */
  readonly key: string;
  /** Equal for calls for which the same clusters can be watched, in the same namespace and under one client's name. */
  readonly group: string;
  readonly waitMs: number;
  /** Until the call's deadline. */
  readonly availableMs: number;
  readonly signal: AbortSignal | undefined;
  readonly sources: () => readonly ChangeSource[];
  /** One round of all the clusters. Rejects if another would be pointless. */
  ask(isLast: boolean): Promise<Outcome>;
  /** Asked before a call takes its place behind others. It may have a grant already. */
  recover?(): Promise<Outcome | undefined>;
  isGranted(outcome: Outcome): boolean;
  /** Another round may end otherwise, though no server changes. */
  isUnsure(outcome: Outcome): boolean;
}

const newQueue = (): Queue => ({
  members: new Set(),
  asker: undefined,
  resting: 0,
  isStale: false,
  askedAt: 0,
  unsureRounds: 0,
});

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

/** Queues that one watch serves. While nothing changes, only the oldest asks, and only now and then. */
class Group {
  /** The oldest first. */
  readonly queues = new Map<string, Queue>();
  private readonly watch = new ChangeWatch(this.changed.bind(this));
  private readonly timer = setInterval(this.poll.bind(this), POLL_MS);
  private rounds = ROUNDS.most;
  private echoAt = Infinity;

  close(): void {
    clearInterval(this.timer);
  }

  /** The oldest queue gets a start on the others. */
  private changed(): void {
    for (const queue of this.queues.values()) Object.assign(queue, { isStale: true, unsureRounds: 0 });
    this.echoAt = performance.now() + ECHO_MS;
    const [oldest] = this.queues.values();
    if (oldest && !oldest.asker && performance.now() - oldest.askedAt >= POLL_MS / 2) wakeFirst(oldest);
  }

  private poll(): void {
    const now = performance.now();
    const all = [...this.queues.values()];
    const [oldest] = all;
    const isEcho = now >= this.echoAt;
    if (isEcho) this.echoAt = Infinity;
    for (const queue of all) queue.isStale ||= isEcho || (queue === oldest && now - queue.askedAt >= ECHO_MS);

    this.rounds = Math.min(ROUNDS.most, this.rounds + ROUNDS.perPoll);
    const due = all.filter(({ isStale, asker }) => isStale && !asker).sort((a, b) => a.askedAt - b.askedAt);
    const woken = new Set(due.slice(0, this.rounds));
    this.rounds -= woken.size;
    for (const queue of all) if (woken.has(queue)) wakeFirst(queue);
    const [member] = oldest?.members ?? [];
    try {
      this.watch.poll(member?.sources() ?? []);
    } catch {
      // A round says what is wrong with the call's policies.
      this.changed();
    }
  }
}

/**
 * Calls that wait for a match in any of several clusters. They wait here, because a call that waited in one cluster
 * would miss the others. Only the first of those that want the same servers asks again, when a cluster has changed.
 */
export class WaitQueues {
  private readonly groups = new Map<string, Group>();
  private isDismissing = false;

  /** Resolves to the last round's outcome, or to undefined if the wait was dismissed. */
  async keepAsking<Outcome>(wait: Wait<Outcome>): Promise<Outcome | undefined> {
    const { key, waitMs, availableMs, signal } = wait;
    const until = performance.now() + Math.min(waitMs, availableMs - Math.min(LAST_ROUND_MS, availableMs / 4));
    const group = this.groups.get(wait.group) ?? new Group();
    const queue = group.queues.get(key) ?? newQueue();
    this.groups.set(wait.group, group);
    group.queues.set(key, queue);
    const ask = async () => {
      Object.assign(queue, { isStale: false, askedAt: performance.now() });
      const outcome = await wait.ask(performance.now() >= until);
      queue.isStale ||= wait.isGranted(outcome) || (wait.isUnsure(outcome) && queue.unsureRounds++ < UNSURE_ROUNDS);
      return outcome;
    };
    const member: Member = { sources: wait.sources, sleeper: new Sleeper(), isResting: false };
    const isBehind = queue.resting > 0 || queue.asker !== undefined;
    const isDismissed = () => this.isDismissing;
    const stopAsking = () => {
      if (queue.asker === member) queue.asker = undefined;
    };
    queue.members.add(member);

    let outcome: Outcome | undefined;
    try {
      outcome = await (isBehind ? wait.recover?.() : ask());
      while (outcome === undefined || (!wait.isGranted(outcome) && performance.now() < until)) {
        if (isDismissed()) return undefined;
        stopAsking();
        member.isResting = true;
        queue.resting++;
        await member.sleeper.sleep(until - performance.now(), signal);
        wake(queue, member);
        if (isDismissed()) return undefined;
        outcome = await ask();
      }
      return outcome;
    } finally {
      stopAsking();
      queue.members.delete(member);
      if (outcome !== undefined && wait.isGranted(outcome))
        for (let woken = 0; woken < WOKEN_BY_A_GRANT; woken++) wakeFirst(queue);
      // It may have left in the middle of the round that a change had called for.
      if (outcome === undefined || signal?.aborted) queue.isStale = true;
      if (queue.members.size === 0) group.queues.delete(key);
      if (group.queues.size === 0 && this.groups.delete(wait.group)) group.close();
    }
  }

  /** Ends every wait, now and from now on. */
  dismiss(): void {
    this.isDismissing = true;
    for (const { queues } of this.groups.values())
      for (const queue of queues.values()) for (const member of queue.members) wake(queue, member);
  }
}
