import type { Released } from '../ledger/release.js';
import type { EndingCause, KeepReason } from '../ledger/shutdown-guard.js';
import type { AnnotationProblem } from '../model/ending-rule.js';
import type { GameServer } from '../model/game-server.js';
import type { KeyedGrant } from '../model/ledger-types.js';
import type { WatchReport, WriteOutcome } from '../store/store.js';
import type { Entry } from './inventory/listing.js';

export type GiveBackOutcome = 'shutdown' | 'reversed' | 'left' | 'failed';

export const SHED_REASONS = ['writes', 'waiting', 'slots'] as const;
export type ShedReason = (typeof SHED_REASONS)[number];

/** What the allocator tells logs and metrics. */
export interface Report extends WatchReport {
  wrote(outcome: WriteOutcome['kind'], seconds: number): void;
  /** A write waited this long for its turn. */
  queued(seconds: number): void;
  /** A call was refused, because it could not be served in time or for want of room. */
  shed(reason: ShedReason): void;
  /** A write was stored without its ledger. */
  lostLedger(server: GameServer): void;
  /** The store was found to have gone back in time. */
  restored(): void;
  gaveBack(
    serverId: string,
    outcome: GiveBackOutcome,
    details: { cause?: string | undefined; keyHash?: string | undefined; keptBecause?: KeepReason | undefined },
  ): void;
  /** This replica undid a grant, and left its server Allocated for good. */
  kept(reason: KeepReason): void;
  /** This replica shut a server down that it had seen empty for so long. */
  reclaimed(entry: Entry, cause: EndingCause, emptyMs: number): void;
  couldNotReclaim(entry: Entry, cause: string): void;
  badAnnotation(entry: Entry, problem: AnnotationProblem): void;
  /** This replica made a grant that lapses unless it is confirmed. */
  madePending(): void;
  /** This replica stored a lapse, or gave up on it. */
  lapsed(serverId: string, grant: KeyedGrant, result: Omit<Released, 'server'> | 'failed'): void;
}
