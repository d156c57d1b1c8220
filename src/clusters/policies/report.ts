import type { WatchReport } from '../../store/store.js';

export interface PeerStatus {
  readonly namespace: string;
  readonly policy: string;
  readonly cluster: string;
  readonly endpoint: string;
  readonly state: 'connecting' | 'up' | 'down' | 'broken';
  readonly cause: string;
}

export const FORWARD_OUTCOMES = ['granted', 'no_capacity', 'failed', 'unknown'] as const;

/** "abandoned": a grant may exist in the other cluster, and Usher cannot have it given back. */
export const WITHDRAWAL_OUTCOMES = ['given_back', 'refused', 'not_found', 'abandoned'] as const;

/** What multi-cluster allocation tells logs and metrics. */
export interface PeerReport extends WatchReport {
  peerChanged(status: PeerStatus): void;
  forwarded(outcome: (typeof FORWARD_OUTCOMES)[number]): void;
  withdrew(endpoint: string, outcome: (typeof WITHDRAWAL_OUTCOMES)[number]): void;
}
