import type { WatchReport } from '../../store/store.js';
import type { ForwardReport } from '../other-cluster.js';

export interface PeerStatus {
  readonly namespace: string;
  readonly policy: string;
  readonly cluster: string;
  readonly endpoint: string;
  readonly state: 'connecting' | 'up' | 'down' | 'broken';
  readonly cause: string;
}

/** "abandoned": a grant may exist in the other cluster, and Usher cannot have it given back. */
export const WITHDRAWAL_OUTCOMES = ['given_back', 'refused', 'not_found', 'abandoned'] as const;

/** What multi-cluster allocation tells logs and metrics. */
export interface PeerReport extends WatchReport, ForwardReport {
  peerChanged(status: PeerStatus): void;
  withdrew(endpoint: string, outcome: (typeof WITHDRAWAL_OUTCOMES)[number]): void;
}
