import type { GameServer } from '../allocation/game-server.js';
import type { AllocationRequest, CallOptions } from '../allocation/request.js';

export interface Call {
  readonly request: AllocationRequest;
  readonly options: CallOptions;
  /** On the clock of `performance.now()`. */
  readonly deadline: number;
  /** Aborted when the caller has left. */
  readonly signal: AbortSignal;
}

export type AllocatedServer = Pick<
  GameServer,
  'name' | 'nodeName' | 'address' | 'addresses' | 'ports' | 'labels' | 'annotations' | 'counters' | 'lists'
>;

export interface Allocation {
  readonly server: AllocatedServer;
  /** "local", or the endpoint that answered. */
  readonly source: string;
  /** For metrics; empty if unknown. */
  readonly fleet: string;
  readonly cluster: string;
  readonly retries: number;
  /** Must be called if the reply could not be sent. */
  giveBack(): void;
}

export interface Allocator {
  /** Rejects with an UsherError. */
  allocate(call: Call): Promise<Allocation>;
}
