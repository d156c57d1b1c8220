import { giveBack, type Hold } from '../../allocation/grants.js';
import type { WriteScheduler } from '../write/write-scheduler.js';
import type { Report } from '../report.js';

const RETRY_MS = 500;
const REFUSALS_TOLERATED = 5;

/** Gives back grants that no caller was told about, and keeps trying for as long as the store is out of reach. */
export class GiveBacks {
  private readonly running = new Set<Promise<void>>();
  private readonly sleepers = new Set<() => void>();
  private phase: 'open' | 'hurrying' | 'closed' = 'open';

  constructor(
    private readonly writes: WriteScheduler,
    private readonly report: Report,
  ) {}

  get pending(): number {
    return this.running.size;
  }

  /** Resolves when it is done. `isDue` is asked after the delay. */
  start(serverId: string, hold: Hold, delayMs = 0, isDue = () => true): Promise<void> {
    const task = this.run(serverId, hold, delayMs, isDue).finally(() => this.running.delete(task));
    this.running.add(task);
    return task;
  }

  /** Skips the delays, and resolves when nothing is left to give back. */
  async finish(): Promise<void> {
    this.hurry('hurrying');
    while (this.running.size > 0) await Promise.all(this.running);
  }

  close(): void {
    this.hurry('closed');
  }

  private hurry(phase: typeof this.phase): void {
    if (this.phase !== 'closed') this.phase = phase;
    for (const wake of this.sleepers) wake();
  }

  private async run(serverId: string, hold: Hold, delayMs: number, isDue: () => boolean): Promise<void> {
    if (delayMs > 0 && this.phase === 'open') await this.sleep(delayMs);
    for (let refusals = 0; this.phase !== 'closed' && isDue();) {
      const result = await this.writes.submit(this.writes.inventory.get(serverId), {
        apply(before) {
          const server = giveBack(before, hold);
          return server && { server, reversed: server.counters !== before.counters || server.lists !== before.lists };
        },
      });
      if (result.kind === 'lost') continue;
      if (result.kind !== 'failed') {
        const { server, reversed } = result.kind === 'written' ? result.applied : {};
        this.report.gaveBack(serverId, server?.state === 'Shutdown' ? 'shutdown' : reversed ? 'reversed' : 'left');
        return;
      }
      if (result.error.code === 'INVALID_ARGUMENT' && ++refusals >= REFUSALS_TOLERATED) {
        this.report.gaveBack(serverId, 'failed', result.error.message);
        return;
      }
      await this.sleep(RETRY_MS);
    }
  }

  private sleep(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.sleepers.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, ms);
      this.sleepers.add(wake);
    });
  }
}
