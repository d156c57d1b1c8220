import { LAST_ALLOCATED, type GameServer } from '../../allocation/game-server.js';
import type { Write } from '../../allocation/grants.js';
import { lastWriteBy, signed } from '../../allocation/ledger.js';
import type { Applied, Change, ChangeResult } from './change.js';

export interface Pending {
  readonly change: Change;
  readonly resolve: (result: ChangeResult) => void;
}

export interface Attempt {
  readonly write: Write;
  readonly target: GameServer;
  readonly applied: ReadonlyMap<Pending, Applied>;
}

export const isWanted = ({ change }: Pending): boolean => change.isWanted?.() ?? true;

/** The attempts to write one batch of changes. All are conditional on the same version, so one lands at most. */
export class Batch {
  /** Attempts that failed in transport. */
  failures = 0;
  /** When an attempt last ended with an unknown outcome. Until a newer version shows, that attempt may yet land. */
  inDoubtSince: number | undefined;
  private readonly attempts: Attempt[] = [];

  constructor(
    readonly base: GameServer,
    readonly changes: readonly Pending[],
  ) {}

  get target(): GameServer {
    return this.attempts.at(-1)?.target ?? this.base;
  }

  /** Leaves out changes whose caller has gone. With none left, it still shuts out an earlier attempt. */
  draft(newWrite: () => Write): Attempt {
    const last = this.attempts.at(-1);
    if (last && [...last.applied.keys()].every(isWanted)) return last;

    const write = newWrite();
    const applied = new Map<Pending, Applied>();
    let server = this.base;
    for (const pending of this.changes) {
      const result = isWanted(pending) ? pending.change.apply(server, write) : undefined;
      if (!result) continue;
      applied.set(pending, result);
      server = result.server;
    }
    const attempt = { write, target: signed(server, write), applied };
    this.attempts.push(attempt);
    return attempt;
  }

  /** Which attempt, if any, led to this later version. The stamp tells even if a webhook removed the ledger. */
  landedIn(server: GameServer): Attempt | undefined {
    return this.attempts.find(
      ({ write }) =>
        write.number === lastWriteBy(server, write.replica) || write.stamp === server.annotations.get(LAST_ALLOCATED),
    );
  }
}
