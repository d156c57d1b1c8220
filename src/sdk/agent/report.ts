import type { UsherError } from '../../protocol/errors.js';
import type { WatchReport } from '../../store/store.js';

export interface SdkCallRecord {
  readonly method: string;
  readonly address: string;
  /** Undefined if the caller was not identified. */
  readonly server: string | undefined;
  readonly error: UsherError | undefined;
}

/** What the agent tells logs and metrics. */
export interface AgentReport extends WatchReport {
  readonly called: (call: SdkCallRecord) => void;
  readonly wrote: (outcome: string) => void;
  readonly markedUnhealthy: (server: string) => void;
  readonly choreFailed: (server: string, cause: string) => void;
}
