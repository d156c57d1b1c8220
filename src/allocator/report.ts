import type { WatchReport, WriteOutcome } from '../store/store.js';

export type GiveBackOutcome = 'shutdown' | 'reversed' | 'left' | 'failed';

/** What the allocator tells logs and metrics. */
export interface Report extends WatchReport {
  wrote(outcome: WriteOutcome['kind'], seconds: number): void;
  gaveBack(serverId: string, outcome: GiveBackOutcome, cause?: string): void;
}
