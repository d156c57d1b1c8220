import type { WatchFailure, WriteOutcome } from './store.js';

export type GiveBackOutcome = 'shutdown' | 'reversed' | 'left' | 'failed';

/** What the allocator tells logs and metrics. */
export interface Report {
  wrote(outcome: WriteOutcome['kind'], seconds: number): void;
  gaveBack(serverId: string, outcome: GiveBackOutcome, cause?: string): void;
  listed(resource: string): void;
  watchFailing(resource: string, failure: WatchFailure | undefined): void;
}
