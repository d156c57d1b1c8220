import { backoffMs } from '../../protocol/timing.js';

const PROBE_BACKOFF = { firstMs: 500, longestMs: 5000 };
/** A call with less time than this says nothing about a peer by running out of it. */
const TELLING_TIMEOUT_MS = 100;
const CONCLUSIVE_TIMEOUT_MS = 1000;
const SHORT_TIMEOUTS_TOLERATED = 2;

/** Takes a peer out of use when calls to it fail, though it may pass health checks, until a probe succeeds. */
export class Breaker {
  /** Set while the peer is out of use. */
  cause: string | undefined;
  private setbacks = 0;
  private shortTimeouts = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly probe: () => Promise<boolean>,
    private readonly changed: () => void,
  ) {}

  answered(): void {
    this.setbacks = this.shortTimeouts = 0;
  }

  timedOut(afterMs: number, cause: string): void {
    if (afterMs < TELLING_TIMEOUT_MS) return;
    if (afterMs >= CONCLUSIVE_TIMEOUT_MS || ++this.shortTimeouts > SHORT_TIMEOUTS_TOLERATED) this.failed(cause);
  }

  failed(cause: string): void {
    if (this.cause !== undefined) return;
    this.cause = cause;
    this.probeLater();
    this.changed();
  }

  reset(): void {
    clearTimeout(this.timer);
    this.timer = this.cause = undefined;
  }

  /** The pause grows until a real call is answered, because a peer can pass probes and still fail to write. */
  private probeLater(): void {
    const timer = setTimeout(
      () => {
        void this.probe().then((isWell) => {
          if (this.timer !== timer) return;
          if (isWell) this.reset();
          else this.probeLater();
          this.changed();
        });
      },
      backoffMs(this.setbacks++, PROBE_BACKOFF),
    );
    this.timer = timer;
  }
}
