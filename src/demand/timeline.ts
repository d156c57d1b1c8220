/** Longer than the longest start-up time and sync. */
const KEPT_SECONDS = 1000;

/** Amounts by the second in which they came. */
export class Timeline {
  private seconds: { readonly at: number; amount: number }[] = [];

  add(now: number, amount: number): void {
    const last = this.seconds.at(-1);
    if (last?.at === Math.floor(now)) last.amount += amount;
    else this.seconds.push({ at: Math.floor(now), amount });
    if (now - (this.seconds[0]?.at ?? now) > 1.5 * KEPT_SECONDS)
      this.seconds = this.seconds.filter(({ at }) => now - at <= KEPT_SECONDS);
  }

  since(time: number): number {
    const first = this.seconds.findLastIndex(({ at }) => at < time) + 1;
    return this.seconds.slice(first).reduce((sum, { amount }) => sum + amount, 0);
  }
}
