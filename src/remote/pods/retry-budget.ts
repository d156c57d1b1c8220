/** Lets retries be a share of calls, so that they cannot multiply the load on an allocator that is already failing. */
export class RetryBudget {
  private retries: number;

  constructor(
    private readonly ratio: number,
    reserve: number,
    private readonly mostSaved: number,
  ) {
    this.retries = reserve;
  }

  earn(retries = this.ratio): void {
    this.retries = Math.min(this.mostSaved, this.retries + retries);
  }

  spend(): boolean {
    if (this.retries < 1) return false;
    this.retries--;
    return true;
  }
}
