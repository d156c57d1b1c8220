import type { KnownFleets } from '../allocator/fleets/known-fleets.js';
import type { FleetCapacity, FleetDemand } from '../allocator/inventory/inventory.js';
import type { FleetLimits } from '../input/read-fleet-limits.js';
import { idOf, type GameServer } from '../model/game-server.js';
import type { CandidateFleet, FleetDirectory } from './attribution.js';
import {
  MOST_COUNTS,
  RecentCounts,
  REPORT_EVERY_SECONDS,
  REPORT_LASTS_SECONDS,
  type Count,
  type Counts,
  type ReplicaReport,
} from './counts.js';
import { FleetHistories, type FleetHistory } from './fleet-history.js';
import { isStarting, ServerChanges } from './server-changes.js';
import { sizeFor, type SizingInputs } from './sizing.js';
import { askedAgain, syncSecondsOf } from './syncs.js';
import { serversFor, Wants } from './wants.js';

/** A Fleet counts as sized by Usher for this long after the webhook was asked about it. */
const SIZED_FOR_SECONDS = 600;
/** Ready servers that last this long are not what the callers who go without are waiting for. */
const IDLE_AFTER_SECONDS = 5;
const SETTLE_EVERY_SECONDS = 0.25;
const MOST_SENDERS = 1000;
const LONGEST_FLEET_ID = 63 + 1 + 253;

/** What the Agones controller says of a Fleet. */
export interface SizingQuestion extends FleetLimits, Pick<SizingInputs, 'replicas' | 'inUse'> {
  readonly namespace: string;
  readonly name: string;
}

export interface ClusterDemandParts {
  readonly replica: string;
  /** In seconds since this replica began to count. */
  readonly now: () => number;
  readonly fleets: Pick<KnownFleets, 'all' | 'get' | 'isCurrent'>;
  readonly servers: {
    fleets(): readonly Pick<FleetCapacity, 'namespace' | 'fleet' | 'states'>[];
    hasGrantFor(namespace: string, keyHash: string): boolean;
  };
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
  private readonly changes = new ServerChanges();
  private readonly keyed = new Wants();
  /** Refused calls without a key. */
  private readonly doubtful = new Wants();
  private readonly recent = new RecentCounts();
  private readonly waitingBySender = new Map<string, Waiting>();
  private readonly ownAnswers = new Map<string, number>();
  /** The Fleets whose servers have changed since the last settling. */
  private readonly changed = new Set<string>();
  private settled = { at: -Infinity, unserved: new Map<string, number>(), doubtful: new Map<string, number>() };
  private readySince: ReadonlyMap<string, number> | undefined;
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

  /** A refused call. `isPassedOn` is false for what comes from another replica of this cluster, which tells the rest itself. */
  count(count: Count, isPassedOn = true): void {
    if (!isSound(count)) return;
    const now = this.parts.now();
    (count.key ? this.keyed : this.doubtful).asked(count, now);
    if (isPassedOn) this.recent.add(count, now);
  }

  hear({ replica, calls, waiting }: Counts, isPassedOn: boolean): void {
    const at = this.parts.now();
    for (const count of calls.slice(-MOST_COUNTS)) this.count(count, isPassedOn);
    const counts = waiting.slice(0, MOST_COUNTS).filter(isSound);
    for (const count of counts) if (count.key) this.keyed.asked(count, at);
    this.waitingBySender.delete(replica);
    if (counts.length > 0 && this.waitingBySender.size < MOST_SENDERS)
      this.waitingBySender.set(replica, { counts, at, isPassedOn });
  }

  hearReplica(report: ReplicaReport): void {
    const now = this.parts.now();
    this.hear(report, false);
    for (const [id, answer] of report.answers)
      this.histories.use(id, 'asked').heard(now, { ...answer, at: now - answer.at });
  }

  /** Takes what has been heard and seen into the Fleets' rates. To be called each second. */
  settle(): void {
    const { now, servers } = this.parts;
    const at = now();
    if (at - this.settled.at < SETTLE_EVERY_SECONDS) return;
    const newlyWanted = this.keyed.settle(at, ({ fleet, key = '' }) =>
      servers.hasGrantFor(splitId(fleet).namespace, key),
    );
    for (const id of new Set([...newlyWanted.keys(), ...this.changed]))
      this.historyOf(id).settle(at, newlyWanted.get(id) ?? 0);
    this.changed.clear();

    this.doubtful.settle(at, () => false);
    const doubtful = serversFor([...this.doubtful.unsure, ...this.keyed.unsure]);
    for (const id of doubtful.keys()) if (!this.settled.doubtful.has(id)) this.historyOf(id).spellBegan(at);
    // Calls that are in progress together are not one caller's repeats.
    const together = new Map(this.currentWaiting().flatMap(({ counts }) => counts.map((each) => [each.id, each])));
    const unserved = serversFor([...this.keyed.sure, ...[...together.values()].filter(({ key }) => !key)]);
    for (const [id, servers] of this.keyed.largestBursts) {
      unserved.set(id, (unserved.get(id) ?? 0) + servers);
      doubtful.set(id, (doubtful.get(id) ?? 0) - servers);
    }
    this.settled = { at, unserved, doubtful };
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

  saw(entry: { readonly fleet: string }, server: GameServer, isListed: boolean): void {
    if (entry.fleet === '') return;
    this.changes.saw(entry, server, isListed, this.parts.now(), () => {
      const id = idOf({ namespace: server.namespace, name: entry.fleet });
      this.changed.add(id);
      return this.histories.use(id, 'exists');
    });
  }

  sizeOf(question: SizingQuestion, mayShrink: boolean): number {
    this.settle();
    const { fleets } = this.parts;
    const [id, now] = [idOf(question), this.parts.now()];
    const history = this.histories.use(id, fleets.get(id) ? 'exists' : 'asked');
    const last = this.answerIn(history);
    if (!last) this.cachedDirectory = undefined;
    const questions = askedAgain(last, now);
    // The controller sends how many servers there are. That lags behind a change of size, and is more during a rollout.
    const replicas = (fleets.isCurrent(question.namespace) ? fleets.get(id)?.replicas : undefined) ?? question.replicas;
    const need = history.needAt(now, this.settled.unserved.get(id) ?? 0, this.settled.doubtful.get(id) ?? 0);
    // A repeat takes the same step down as its sync did, and no second one.
    const isStepTaken = questions.isRepeat && last && replicas <= last.size;
    const shrinkSeconds = mayShrink && !isStepTaken ? syncSecondsOf(last) : 0;
    const { maxReplicas, inUse } = question;
    const sizing = sizeFor({ ...question, ...need, replicas, shrinkSeconds });
    history.answered({
      ...questions,
      ...sizing,
      ...(isStepTaken && last.reason === 'shrinking' && replicas === last.size && { reason: last.reason }),
      maxReplicas,
      isFull: inUse + need.unserved >= maxReplicas,
      startUpSeconds: history.learntStartUpSeconds,
      perSecond: history.rateToPassOn(now),
    });
    this.ownAnswers.set(id, now);
    return sizing.size;
  }

  /** The Fleets that the webhook has lately been asked about. */
  sized() {
    const now = this.parts.now();
    return [...this.histories.known()].flatMap(([id, history]) => {
      const answer = this.answerIn(history);
      if (!answer) return [];
      const { size, reason, wanted = size, maxReplicas = NaN } = answer;
      const demand: FleetDemand = {
        perSecond: history.perSecond(now),
        waiting: this.settled.unserved.get(id) ?? 0,
        startUpSeconds: history.startUpSeconds,
        size,
        reason,
        askedSecondsAgo: now - answer.at,
      };
      return { ...splitId(id), demand, wanted, maxReplicas };
    });
  }

  /** For each Fleet that is meant to be sized by Usher, how many syncs have passed without an answer. */
  missedSyncs() {
    const annotated = [...this.parts.fleets.all()].filter(({ hasMaximum }) => hasMaximum);
    const unread = this.sized().filter(({ namespace }) => !this.parts.fleets.isCurrent(namespace));
    return Array.from(new Set([...annotated, ...unread].map(idOf)), (id) => {
      const { answer } = this.histories.get(id) ?? {};
      return { ...splitId(id), missed: Math.floor((this.parts.now() - (answer?.at ?? 0)) / syncSecondsOf(answer)) };
    });
  }

  private historyOf(id: string): FleetHistory {
    return this.histories.use(id, this.parts.fleets.get(id) ? 'exists' : 'named');
  }

  private answerIn({ answer }: FleetHistory): FleetHistory['answer'] {
    return answer && this.parts.now() - answer.at < SIZED_FOR_SECONDS ? answer : undefined;
  }

  private currentWaiting(): Waiting[] {
    const now = this.parts.now();
    for (const [sender, { at }] of this.waitingBySender) {
      if (now - at > REPORT_LASTS_SECONDS) this.waitingBySender.delete(sender);
    }
    return [...this.waitingBySender.values()];
  }

  private listFleets(): FleetDirectory {
    const { fleets, servers } = this.parts;
    const [now, before] = [this.parts.now(), this.readySince];
    const counted = servers.fleets();
    const idsWith = (isWanted: (state: string) => boolean) =>
      counted.flatMap(({ namespace, fleet: name, states }) =>
        [...states].some(([state, count]) => count > 0 && isWanted(state)) ? idOf({ namespace, name }) : [],
      );
    const [readyIds, startingIds] = [idsWith((state) => state === 'Ready'), new Set(idsWith(isStarting))];
    const readySince = new Map(readyIds.map((id) => [id, before ? (before.get(id) ?? now) : -Infinity]));
    this.readySince = readySince;
    const directory = new Map<string, Map<string, CandidateFleet>>();
    for (const id of new Set([
      ...Array.from(fleets.all(), idOf),
      ...Array.from(this.histories.known(), ([id]) => id),
    ])) {
      const [{ namespace, name }, fleet, history] = [splitId(id), fleets.get(id), this.histories.get(id)];
      const answer = history && this.answerIn(history);
      // The servers that were starting have been removed.
      if (history && !startingIds.has(id)) history.startUps.pendingSince = undefined;
      if (!fleet && !answer && fleets.isCurrent(namespace)) continue;
      const inNamespace = directory.get(namespace) ?? new Map<string, CandidateFleet>();
      directory.set(namespace, inNamespace);
      inNamespace.set(name, {
        name,
        newServer: fleet?.newServer ?? history?.sample,
        hasTemplate: fleet !== undefined,
        hasIdle: now - (readySince.get(id) ?? now) >= IDLE_AFTER_SECONDS,
        isSized: answer !== undefined || fleet?.hasMaximum === true,
        isFull: answer !== undefined && history?.isFull(now) === true,
        isStalled: history?.isStalled(now) === true,
      });
    }
    return directory;
  }
}
