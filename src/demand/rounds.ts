/** Bursts that are closer than this are one, and those further apart do not show in a rate. */
const APART_SECONDS = 60;
const REMEMBERED_SECONDS = 1200;
const BURSTS_THAT_MAKE_ROUNDS = 3;

/** Bursts that keep coming, as from a matchmaker that makes its matches every few minutes. */
export class Rounds {
  private bursts: { readonly at: number; servers: number }[] = [];

  add(now: number, servers: number): void {
    const last = this.bursts.at(-1);
    if (last && now - last.at < APART_SECONDS) last.servers += servers;
    else this.bursts = [...this.recent(now), { at: now, servers }];
  }

  /** As many as each of the last few bursts has needed. */
  serversForNext(now: number): number {
    const last = this.recent(now).slice(-BURSTS_THAT_MAKE_ROUNDS);
    return last.length < BURSTS_THAT_MAKE_ROUNDS ? 0 : Math.ceil(Math.min(...last.map(({ servers }) => servers)));
  }

  private recent(now: number) {
    return this.bursts.filter(({ at }) => now - at < REMEMBERED_SECONDS);
  }
}
