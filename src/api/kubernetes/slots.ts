// The API server works on only so many requests at once, and a call through the aggregator holds one of those slots
// until Usher answers it. Without the chart's flow control, Usher's own writes and the sidecars' need the same slots.
import type { Report } from '../../allocator/report.js';
import { overloaded, type UsherError } from '../../protocol/errors.js';
import { Sleeper } from '../../protocol/timing.js';

/** Fewer calls than this cannot be what holds every slot. */
const CROWD = 4;
const LOOK_EVERY_MS = 25;
/** Writes that are silent this long are taken to wait for a slot. In a burst that recurs, so the next time less will do. */
const SILENCE_MS = { first: 2000, again: 200 };
const BURST_MS = 15_000;

const SLOTS_ARE_HELD = overloaded(
  "Usher's writes get no answer, perhaps because calls like this one fill the API server",
);

export interface SlotSetup {
  readonly mostWaiting: number;
  readonly silenceMsIn: (namespace: string) => number;
  readonly report: Pick<Report, 'shed'>;
}

/** Each method that lets a call in gives the function to call when that has ended. */
export class Slots {
  private waiting = 0;
  private working = 0;
  private arrivals = 0;
  private burstEndsAt = -Infinity;
  private readonly sleeper = new Sleeper();

  constructor(private readonly setup: SlotSetup) {}

  /** For a call that may wait for a server or a game. Undefined if too many do. */
  letWait(): (() => void) | undefined {
    if (this.waiting >= this.setup.mostWaiting) return undefined;
    this.waiting++;
    return () => {
      this.waiting--;
    };
  }

  /** The answer to a call that would have had to wait. client-go repeats one ten times, which then covers `waitMs`. */
  refusalToWait(waitMs: number): UsherError {
    const { mostWaiting, report } = this.setup;
    report.shed('waiting');
    const cause = `this call would have to wait, and ${mostWaiting} calls through the Kubernetes API already do`;
    return overloaded(cause, Math.max(1000, waitMs / 10));
  }

  /**
   * For any other call. In a crowd, the newest stays behind until the next comes or a write is answered. If calls hold
   * every slot, it is the one that can be refused with nothing lost, and its slot lets the others' writes through.
   */
  async letWork(namespace: string): Promise<() => void> {
    const [arrival, since] = [++this.arrivals, performance.now()];
    this.sleeper.wake();
    while (this.working >= CROWD && arrival === this.arrivals) {
      const silenceMs = this.setup.silenceMsIn(namespace);
      this.refuseAfter(silenceMs);
      if (silenceMs + LOOK_EVERY_MS / 2 < performance.now() - since) break;
      await this.sleeper.sleep(LOOK_EVERY_MS);
    }
    this.working++;
    return () => {
      this.working--;
      this.sleeper.wake();
    };
  }

  private refuseAfter(silenceMs: number): void {
    const now = performance.now();
    if (silenceMs >= SILENCE_MS.first) this.burstEndsAt = now + BURST_MS;
    if (now > this.burstEndsAt || silenceMs < SILENCE_MS.again) return;
    this.setup.report.shed('slots');
    throw SLOTS_ARE_HELD;
  }
}
