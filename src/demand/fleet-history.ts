import type { GameServer } from '../model/game-server.js';
import { Rate } from './rate.js';
import { Rounds } from './rounds.js';
import type { Need, Sizing } from './sizing.js';
import { StartUps } from './start-ups.js';
import { syncSecondsOf, type Questions } from './syncs.js';
import { Timeline } from './timeline.js';

/** Until a server has been seen to start. */
const ASSUMED_START_UP_SECONDS = 30;
/** No new server for this many start-up times, and so many seconds more, is a stall. */
const STALL = { times: 2, plus: 30 };
/** What comes within so many seconds counts in the rate only as far as that much came before, and a few more. */
const BURST = { seconds: 4, beforeSeconds: 60, allowed: 5 };
const LATELY_SECONDS = 900;
/** A replica that is younger than this takes the rate before its time from another. */
const HEIR_SECONDS = 60;

/** What the webhook last answered, on any replica. A replica of 7095244 leaves out the optional fields. */
export interface Answer extends Questions, Omit<Sizing, 'wanted'> {
  readonly wanted?: number;
  readonly maxReplicas?: number;
  /** Every server that the Fleet may have is in use, or has a caller waiting for it. */
  readonly isFull: boolean;
  readonly startUpSeconds: number | undefined;
  readonly perSecond?: number | undefined;
}

/** What one replica has learnt about one Fleet. Times are in seconds since it began to count. */
export class FleetHistory {
  /** Its last Ready server. */
  sample: GameServer | undefined;
  readonly startUps = new StartUps();
  private lastAnswer: Answer | undefined;
  private fullAt = -Infinity;
  /** Ready servers that were allocated, by whomever. */
  private readonly taken = new Timeline();
  /** Those, and the ones that callers wanted. Each counts once. */
  private readonly needed = new Timeline();
  /** Allocated servers that became Ready again. */
  private readonly returned = new Timeline();
  private readonly rate = new Rate();
  private readonly rounds = new Rounds();
  /** Each spell of refused calls without a key stands for one server at least. */
  private readonly spells = new Rate();
  private unsettled = 0;
  private inherited: number | undefined;

  get answer(): Answer | undefined {
    return this.lastAnswer;
  }

  get startUpSeconds(): number {
    return this.learntStartUpSeconds ?? ASSUMED_START_UP_SECONDS;
  }

  /** A new replica goes by what the others have seen. */
  get learntStartUpSeconds(): number | undefined {
    return this.startUps.seconds ?? this.answer?.startUpSeconds;
  }

  /** It stays so for a lead time. Otherwise its callers would come back before their next Fleet had servers. */
  isFull(now: number): boolean {
    return this.answer?.isFull === true || now - this.fullAt < this.leadSeconds;
  }

  isStalled(now: number): boolean {
    return now - (this.startUps.pendingSince ?? now) > STALL.times * this.startUpSeconds + STALL.plus;
  }

  answered(answer: Answer): void {
    if (answer.isFull) this.fullAt = answer.at;
    this.lastAnswer = answer;
  }

  perSecond(now: number): number {
    return this.rate.perSecond(now);
  }

  /** Undefined if this replica is as new as one that would take it over. */
  rateToPassOn(now: number): number | undefined {
    return now > HEIR_SECONDS ? this.perSecond(now) : this.inherited;
  }

  needAt(now: number, unserved: number, doubtful: number): Need {
    const { startUpSeconds, leadSeconds } = this;
    return {
      unserved,
      expected: this.perSecond(now) * leadSeconds,
      returning: this.returned.since(now - leadSeconds),
      nextRound: this.rounds.serversForNext(now),
      recent: this.neededIn(leadSeconds, now),
      lately: this.neededIn(LATELY_SECONDS, now),
      doubtful: { now: doubtful, expected: this.spells.perSecond(now) * leadSeconds },
      taken: this.taken.since(now - startUpSeconds),
    };
  }

  took(now: number): void {
    this.taken.add(now, 1);
    this.unsettled++;
  }

  gotBack(now: number): void {
    this.returned.add(now, 1);
  }

  /** `newlyWanted` is below 0 where the servers that were taken went to callers who had been counted already. */
  settle(now: number, newlyWanted: number): void {
    const servers = this.unsettled + newlyWanted;
    this.unsettled = 0;
    if (servers <= 0) return;
    const inBurst = this.needed.since(now - BURST.seconds);
    const before = this.neededIn(Math.max(BURST.beforeSeconds, this.startUpSeconds), now) - inBurst;
    const steady = Math.max(0, Math.min(servers, BURST.allowed + before - inBurst));
    this.rate.add(now, steady);
    if (steady < servers) this.rounds.add(now, servers - Math.max(0, steady - BURST.allowed));
    this.needed.add(now, servers);
  }

  spellBegan(now: number): void {
    this.spells.add(now, 1);
  }

  /** Another replica's answer. */
  heard(now: number, answer: Answer): void {
    if (answer.at > (this.answer?.at ?? -Infinity)) this.answered(answer);
    if (now > HEIR_SECONDS || this.inherited !== undefined || !answer.perSecond) return;
    this.inherited = answer.perSecond;
    this.rate.assume(now, answer.perSecond);
  }

  private get leadSeconds(): number {
    return this.startUpSeconds + syncSecondsOf(this.answer);
  }

  private neededIn(seconds: number, now: number): number {
    return this.needed.since(now - seconds) + (this.inherited ?? 0) * Math.max(0, seconds - now);
  }
}

/** How a Fleet's name came to be known, from the surest way on, and how many of each are remembered. */
const MOST_REMEMBERED = { exists: 10_000, asked: 2000, named: 1000 };
export type Evidence = keyof typeof MOST_REMEMBERED;

/** Histories by their Fleets' ids. Names that callers make up push out only each other. */
export class FleetHistories {
  private readonly tables = Object.entries(MOST_REMEMBERED).map(([evidence, most]) => ({
    evidence,
    most,
    /** The one used longest ago comes first. */
    histories: new Map<string, FleetHistory>(),
  }));

  get(id: string): FleetHistory | undefined {
    return this.tables.find(({ histories }) => histories.has(id))?.histories.get(id);
  }

  use(id: string, evidence: Evidence): FleetHistory {
    const history = this.get(id) ?? new FleetHistory();
    const table = this.tables.find((each) => each.evidence === evidence || each.histories.has(id));
    for (const { histories } of this.tables) histories.delete(id);
    table?.histories.set(id, history);
    if (table && table.histories.size > table.most) table.histories.delete(table.histories.keys().next().value ?? '');
    return history;
  }

  /** Without those that only callers have named. */
  *known(): Iterable<[string, FleetHistory]> {
    for (const { evidence, histories } of this.tables) if (evidence !== 'named') yield* histories;
  }
}
