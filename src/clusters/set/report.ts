import type { PeerReport } from '../policies/report.js';

export const SET_PROBLEMS = [
  'no_certificate',
  'unresolved',
  'silent_address',
  'refused',
  'outside',
  'same_name',
  'one_sided',
] as const;

/** Something about a cluster set that an operator must mend. */
export interface SetProblem {
  readonly problem: (typeof SET_PROBLEMS)[number];
  /** The address or cluster that it is about. */
  readonly subject: string;
  readonly cause: string;
}

export interface SetClusterStatus {
  readonly cluster: string;
  readonly isUp: boolean;
  readonly cause: string;
}

/** What a cluster set tells logs and metrics. */
export interface SetReport extends Pick<PeerReport, 'forwarded' | 'withdrew'> {
  /** A question or a call was put to another cluster. */
  asked(): void;
  clusterChanged(status: SetClusterStatus): void;
  problemFound(problem: SetProblem): void;
  problemEnded(problem: SetProblem): void;
}
