import type { ServerTraits, SizeReason } from '../model/fleet.js';
import { CallRate } from './call-rate.js';

/** Until a server has been seen to start, and until the webhook has been asked twice. */
const ASSUMED_START_UP_SECONDS = 30;
const ASSUMED_SYNC_SECONDS = 10;
const START_UPS_KEPT = 20;
/** The slower starts decide how many spare servers are needed. */
const START_UP_QUANTILE = 0.8;
const LONGEST_START_UP_SECONDS = 600;
const LONGEST_SYNC_SECONDS = 300;

/** What the webhook last answered, on any replica. */
export interface Answer {
  readonly at: number;
  readonly size: number;
  readonly reason: SizeReason;
  /** Every server that the Fleet may have is in use. */
  readonly isFull: boolean;
  /** The times between this answer and the one before, and between those before it. */
  readonly gaps: readonly number[];
  readonly startUpSeconds: number | undefined;
}

/** What one replica has learnt about one Fleet. Times are in seconds since it began to count. */
export class FleetHistory {
  readonly calls = new CallRate();
  /** Ready servers that were allocated, by whomever. */
  readonly taken = new CallRate();
  /** From its last Ready server. */
  traits: ServerTraits | undefined;
  answer: Answer | undefined;
  private startUps: number[] = [];

  get startUpSeconds(): number {
    return this.learntStartUpSeconds ?? ASSUMED_START_UP_SECONDS;
  }

  /** One long gap is more likely an outage than the autoscaler's setting. */
  get syncSeconds(): number {
    const { gaps = [] } = this.answer ?? {};
    return gaps.length > 0 ? Math.min(...gaps, LONGEST_SYNC_SECONDS) : ASSUMED_SYNC_SECONDS;
  }

  /** Servers that were taken also stand for calls that Usher never saw, such as those to Agones' own allocator. */
  perSecond(now: number): number {
    return Math.max(this.calls.perSecond(now), this.taken.perSecond(now, true));
  }

  started(seconds: number): void {
    this.startUps = [Math.min(seconds, LONGEST_START_UP_SECONDS), ...this.startUps.slice(0, START_UPS_KEPT - 1)];
  }

  answered(answer: Omit<Answer, 'gaps' | 'startUpSeconds'>): void {
    const last = this.answer;
    const gaps = last ? [answer.at - last.at, ...last.gaps.slice(0, 1)] : [];
    this.answer = { ...answer, gaps, startUpSeconds: this.learntStartUpSeconds };
  }

  /** A new replica goes by what the others have seen. */
  private get learntStartUpSeconds(): number | undefined {
    const sorted = this.startUps.toSorted((a, b) => a - b);
    return sorted[Math.floor(sorted.length * START_UP_QUANTILE)] ?? this.answer?.startUpSeconds;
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
