const RESERVE = 100;
const MOST_SAVED = 2000;

/** Lets retries be a share of calls, so that they cannot multiply the load on an allocator that is already failing. */
export class RetryBudget {
  private retries = RESERVE;

  constructor(private readonly ratio: number) {}

  earn(): void {
    this.retries = Math.min(MOST_SAVED, this.retries + this.ratio);
  }

  spend(): boolean {
    if (this.retries < 1) return false;
    this.retries--;
    return true;
  }
}
