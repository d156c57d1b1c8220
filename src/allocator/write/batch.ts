import type { Write } from '../../ledger/grants.js';
import { lastWriteBy, mayFollow, signed } from '../../ledger/ledger.js';
import { stampOf, type GameServer } from '../../model/game-server.js';
import type { Applied, Change, ChangeResult } from './change.js';

export interface QueuedChange {
  readonly change: Change;
  readonly resolve: (result: ChangeResult) => void;
}

export interface Attempt {
  readonly write: Write;
  readonly target: GameServer;
  readonly applied: ReadonlyMap<QueuedChange, Applied>;
}

export const isWanted = ({ change }: QueuedChange): boolean => change.requester?.isLive() ?? true;

/** Changes that share a write, and the attempts at it. */
export class Batch {
  private readonly attempts: Attempt[] = [];
  private acknowledged: Attempt | undefined;

  constructor(
    readonly base: GameServer,
    readonly changes: readonly QueuedChange[],
  ) {}

  get target(): GameServer {
    return this.attempts.at(-1)?.target ?? this.base;
  }

  /** Leaves out changes whose caller has gone. With none left, it still shuts out an earlier attempt. */
  draft(newWrite: () => Write): Attempt {
    const last = this.attempts.at(-1);
    if (last && [...last.applied.keys()].every(isWanted)) return last;

    const write = newWrite();
    const applied = new Map<QueuedChange, Applied>();
    let server = this.base;
    for (const queued of this.changes) {
      const result = isWanted(queued) ? queued.change.apply(server, write) : undefined;
      if (!result) continue;
      applied.set(queued, result);
      server = result.server;
    }
    const attempt = { write, target: signed(this.base, server, write), applied };
    this.attempts.push(attempt);
    return attempt;
  }

  acknowledge(attempt: Attempt): void {
    this.acknowledged = attempt;
  }

  /** Which attempt, if any, led to this later version. The stamp tells even if a webhook removed the ledger. */
  landedIn(server: GameServer): Attempt | undefined {
    return (
      this.acknowledged ??
      this.attempts.find(({ write }) => isRecordedIn(server, write) || write.stamp === stampOf(server))
    );
  }

  /** Whether a later allocation may have covered every trace of an attempt. */
  mayBeHiddenIn(server: GameServer): boolean {
    return stampOf(server) !== stampOf(this.base) && this.attempts.some(({ write }) => mayFollow(server, write));
  }
}

export const isRecordedIn = (server: GameServer, { replica, number }: Write): boolean =>
  lastWriteBy(server, replica) === number;
