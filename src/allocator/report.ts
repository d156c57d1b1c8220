import type { GameServer } from '../allocation/game-server.js';
import type { WatchReport, WriteOutcome } from '../store/store.js';

export type GiveBackOutcome = 'shutdown' | 'reversed' | 'left' | 'failed';

/** What the allocator tells logs and metrics. */
export interface Report extends WatchReport {
  wrote(outcome: WriteOutcome['kind'], seconds: number): void;
  /** A write was stored without its ledger. */
  lostLedger(server: GameServer): void;
  /** The store was found to have gone back in time. */
  restored(): void;
  gaveBack(serverId: string, outcome: GiveBackOutcome, cause?: string): void;
}
