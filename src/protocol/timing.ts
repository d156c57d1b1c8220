export interface Backoff {
  readonly firstMs: number;
  readonly longestMs: number;
}

/** The pause after a setback that followed `earlier` others. Up to a quarter is taken off, so that retries spread out. */
export const backoffMs = (earlier: number, { firstMs, longestMs }: Backoff, random = Math.random()): number =>
  Math.min(longestMs, firstMs * 2 ** earlier) * (1 - random / 4);

/** Time and timers, for code that takes them from outside. */
export interface Clock {
  /** In milliseconds from any start. It never goes back. */
  now(): number;
  /** Runs `action` once, no sooner than `ms` from now. Returns the function that cancels it. */
  after(ms: number, action: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, action) {
    const timer = setTimeout(action, Math.max(0, Math.ceil(ms)));
    return () => {
      clearTimeout(timer);
    };
  },
};

/** Sleeps that can be cut short. */
export class Sleeper {
  private readonly sleeping = new Set<() => void>();

  constructor(private readonly clock = systemClock) {}

  /** Resolves on `wake`, after `ms`, or once `signal` is aborted. */
  sleep(ms?: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const end = () => {
        cancelTimer?.();
        signal?.removeEventListener('abort', end);
        this.sleeping.delete(end);
        resolve();
      };
      const cancelTimer = ms === undefined ? undefined : this.clock.after(ms, end);
      signal?.addEventListener('abort', end);
      this.sleeping.add(end);
      if (signal?.aborted) end();
    });
  }

  readonly wake = (): void => {
    for (const end of this.sleeping) end();
  };
}

/** Resolves when `work` does, or after `ms`. */
export function atMost(ms: number, work: Promise<unknown>): Promise<void> {
  const sleeper = new Sleeper();
  void work.then(sleeper.wake);
  return sleeper.sleep(ms);
}

/** A time on the clock of `performance.now()`, in milliseconds since the epoch. */
export const epochMsOf = (time: number): number => Date.now() + time - performance.now();
