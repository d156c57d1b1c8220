import type { KnownFleets } from '../allocator/fleets/known-fleets.js';
import type { FleetDemand } from '../allocator/inventory/inventory.js';
import { traitsOf } from '../model/fleet.js';
import { idOf, type GameServer } from '../model/game-server.js';
import type { CandidateFleet, FleetDirectory } from './attribution.js';
import {
  MOST_COUNTS,
  RecentCounts,
  REPORT_EVERY_SECONDS,
  REPORT_LASTS_SECONDS,
  SeenIds,
  type Count,
  type Counts,
  type ReplicaReport,
} from './counts.js';
import { FleetHistories, type FleetHistory } from './fleet-history.js';
import { reasonFor, sizeFor, type SizingInputs } from './sizing.js';

/** A Fleet counts as sized by Usher for this long after the webhook was asked about it. */
const SIZED_FOR_SECONDS = 600;
/** The states of a server whose Pod has yet to be scheduled. A later state does not show when it was created. */
const FIRST_STATES = ['', 'PortAllocation', 'Creating', 'Starting'];
const LATER_STATES = ['Scheduled', 'RequestReady'];
const MOST_SENDERS = 1000;
const LONGEST_FLEET_ID = 63 + 1 + 253;

/** What the Agones controller says of a Fleet. */
export interface SizingQuestion extends Pick<SizingInputs, 'replicas' | 'inUse' | 'minReplicas' | 'maxReplicas'> {
  readonly namespace: string;
  readonly name: string;
}

export interface ClusterDemandParts {
  readonly replica: string;
  /** In seconds since this replica began to count. */
  readonly now: () => number;
  readonly fleets: Pick<KnownFleets, 'all' | 'get' | 'isCurrent'>;
}

interface Waiting {
  readonly counts: readonly Count[];
  readonly at: number;
  /** This replica is the one to tell the others of its cluster. */
  readonly isPassedOn: boolean;
}

const isSound = ({ fleet, share }: Count) => fleet.length <= LONGEST_FLEET_ID && share > 0 && share <= 1;

function splitId(id: string): { namespace: string; name: string } {
  const [namespace = '', name = ''] = id.split('/');
  return { namespace, name };
}

/** The demand on one cluster's Fleets, from all its replicas. It has no timer and no I/O, so the simulation runs it as it is. */
export class ClusterDemand {
  private readonly histories = new FleetHistories();
  private readonly seen = new SeenIds();
  private readonly recent = new RecentCounts();
  private readonly waitingBySender = new Map<string, Waiting>();
  private readonly ownAnswers = new Map<string, number>();
  /** NaN for a server that was already starting when it was listed. */
  private readonly startedAt = new WeakMap<object, number>();
  private readonly ready = new WeakSet<object>();
  private cachedWaiting: { readonly at: number; readonly byFleet: ReadonlyMap<string, number> } | undefined;
  private cachedDirectory: { readonly at: number; readonly fleets: FleetDirectory } | undefined;

  constructor(private readonly parts: ClusterDemandParts) {}

  /** The Fleets that a call can be demand for. */
  get directory(): FleetDirectory {
    const now = this.parts.now();
    if (!this.cachedDirectory || now - this.cachedDirectory.at >= REPORT_EVERY_SECONDS) {
      this.cachedDirectory = { at: now, fleets: this.listFleets() };
    }
    return this.cachedDirectory.fleets;
  }

  /** `isPassedOn` is false for what comes from another replica of this cluster, which tells the rest itself. */
  count(count: Count, isPassedOn = true): void {
    const now = this.parts.now();
    if (!isSound(count) || !this.seen.add(count.id, now)) return;
    this.histories
      .use(count.fleet, this.parts.fleets.get(count.fleet) ? 'exists' : 'named')
      .calls.add(now, count.share);
    if (isPassedOn) this.recent.add(count, now);
  }

  hear({ replica, calls, waiting }: Counts, isPassedOn: boolean): void {
    const at = this.parts.now();
    for (const count of calls.slice(-MOST_COUNTS)) this.count(count, isPassedOn);
    const counts = waiting.slice(0, MOST_COUNTS).filter(isSound);
    for (const count of counts) this.count(count, false);
    this.cachedWaiting = undefined;
    this.waitingBySender.delete(replica);
    if (counts.length > 0 && this.waitingBySender.size < MOST_SENDERS)
      this.waitingBySender.set(replica, { counts, at, isPassedOn });
  }

  hearReplica(report: ReplicaReport): void {
    this.hear(report, false);
    for (const [id, answer] of report.answers) {
      const [history, at] = [this.histories.use(id, 'asked'), this.parts.now() - answer.at];
      if (at > (history.answer?.at ?? -Infinity)) history.answer = { ...answer, at };
    }
  }

  /** For the other replicas of this cluster. */
  report(): ReplicaReport {
    const { replica, now } = this.parts;
    const answers = [...this.ownAnswers].flatMap(([id, at]) => {
      const { answer } = this.histories.get(id) ?? {};
      if (answer?.at === at && now() - at < SIZED_FOR_SECONDS) return [[id, { ...answer, at: now() - at }] as const];
      this.ownAnswers.delete(id);
      return [];
    });
    const waiting = this.currentWaiting().flatMap(({ counts, isPassedOn }) => (isPassedOn ? counts : []));
    return { replica, calls: this.recent.read(now()), waiting: waiting.slice(0, MOST_COUNTS), answers };
  }

  /** `entry` is the same object for as long as the server lasts. A list does not show when a change was made. */
  saw(entry: { readonly fleet: string }, server: GameServer, isListed: boolean): void {
    const { state, namespace } = server;
    if (entry.fleet === '') return;
    const [now, startedAt] = [this.parts.now(), this.startedAt.get(entry)];
    const history = () => this.histories.use(idOf({ namespace, name: entry.fleet }), 'exists');
    if (FIRST_STATES.includes(state) && startedAt === undefined) this.startedAt.set(entry, isListed ? NaN : now);
    else if (!FIRST_STATES.includes(state) && !LATER_STATES.includes(state)) this.startedAt.delete(entry);

    if (state !== 'Ready') {
      if (this.ready.delete(entry) && state === 'Allocated' && !isListed) history().taken.add(now, 1);
    } else if (!this.ready.has(entry)) {
      this.ready.add(entry);
      history().traits = traitsOf(server);
      if (startedAt !== undefined && now >= startedAt && !isListed) history().started(now - startedAt);
    }
  }

  sizeOf(question: SizingQuestion, mayShrink: boolean): number {
    const { fleets } = this.parts;
    const [id, now] = [idOf(question), this.parts.now()];
    const history = this.histories.use(id, fleets.get(id) ? 'exists' : 'asked');
    // The controller sends how many servers there are. That lags behind a change of size, and is more during a rollout.
    const replicas = (fleets.isCurrent(question.namespace) ? fleets.get(id)?.replicas : undefined) ?? question.replicas;
    const { perSecond, waiting, startUpSeconds } = this.figuresOf(id, history);
    const { syncSeconds, calls } = history;
    const demand = { demandPerSecond: perSecond, usualShare: calls.usualShare, waiting, startUpSeconds, syncSeconds };
    const inputs = { ...question, ...demand, replicas, mayShrink };
    const size = sizeFor(inputs);
    if (!this.answerIn(history)) this.cachedDirectory = undefined;
    history.answered({ at: now, size, reason: reasonFor(inputs), isFull: question.inUse >= question.maxReplicas });
    this.ownAnswers.set(id, now);
    return size;
  }

  /** The Fleets that the webhook has lately been asked about. */
  sized(): { readonly namespace: string; readonly name: string; readonly demand: FleetDemand }[] {
    return [...this.histories.known()].flatMap(([id, history]) => {
      const answer = this.answerIn(history);
      if (!answer) return [];
      const last = { size: answer.size, reason: answer.reason, askedSecondsAgo: this.parts.now() - answer.at };
      return { ...splitId(id), demand: { ...this.figuresOf(id, history), ...last } };
    });
  }

  private answerIn({ answer }: FleetHistory): FleetHistory['answer'] {
    return answer && this.parts.now() - answer.at < SIZED_FOR_SECONDS ? answer : undefined;
  }

  private figuresOf(id: string, history: FleetHistory): Pick<FleetDemand, 'perSecond' | 'waiting' | 'startUpSeconds'> {
    const now = this.parts.now();
    if (!this.cachedWaiting || now - this.cachedWaiting.at >= REPORT_EVERY_SECONDS) {
      const distinct = new Map(this.currentWaiting().flatMap(({ counts }) => counts.map((each) => [each.id, each])));
      const byFleet = new Map<string, number>();
      for (const { fleet, share } of distinct.values()) byFleet.set(fleet, (byFleet.get(fleet) ?? 0) + share);
      this.cachedWaiting = { at: now, byFleet };
    }
    const waiting = this.cachedWaiting.byFleet.get(id) ?? 0;
    return { perSecond: history.perSecond(now), waiting, startUpSeconds: history.startUpSeconds };
  }

  private currentWaiting(): Waiting[] {
    const now = this.parts.now();
    for (const [sender, { at }] of this.waitingBySender) {
      if (now - at > REPORT_LASTS_SECONDS) this.waitingBySender.delete(sender);
    }
    return [...this.waitingBySender.values()];
  }

  private listFleets(): FleetDirectory {
    const { fleets } = this.parts;
    const directory = new Map<string, Map<string, CandidateFleet>>();
    for (const id of new Set([
      ...Array.from(fleets.all(), idOf),
      ...Array.from(this.histories.known(), ([id]) => id),
    ])) {
      const [{ namespace, name }, fleet, history] = [splitId(id), fleets.get(id), this.histories.get(id)];
      const answer = history && this.answerIn(history);
      if (!fleet && !answer && fleets.isCurrent(namespace)) continue;
      const inNamespace = directory.get(namespace) ?? new Map<string, CandidateFleet>();
      directory.set(namespace, inNamespace);
      inNamespace.set(name, {
        name,
        traits: fleet?.traits ?? history?.traits,
        isSized: answer !== undefined || fleet?.hasMaximum === true,
        isFull: answer?.isFull === true,
      });
    }
    return directory;
  }
}
