export interface Backoff {
  readonly firstMs: number;
  readonly longestMs: number;
}

/** The pause after a setback that followed `earlier` others. Up to a quarter is taken off, so that retries spread out. */
export const backoffMs = (earlier: number, { firstMs, longestMs }: Backoff, random = Math.random()): number =>
  Math.min(longestMs, firstMs * 2 ** earlier) * (1 - random / 4);

/** Sleeps that can be cut short. */
export class Sleeper {
  private readonly sleeping = new Set<() => void>();

  /** Resolves on `wake`, after `ms`, or once `signal` is aborted. */
  sleep(ms?: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const end = () => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', end);
        this.sleeping.delete(end);
        resolve();
      };
      const timer = ms === undefined ? undefined : setTimeout(end, Math.max(0, Math.ceil(ms)));
      signal?.addEventListener('abort', end);
      this.sleeping.add(end);
      if (signal?.aborted) end();
    });
  }

  readonly wake = (): void => {
    for (const end of this.sleeping) end();
  };
}
