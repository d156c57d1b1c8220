// The callers who have no server yet, for as long as they keep asking.
import type { Count } from './counts.js';

/** After the last word of a caller, unless it has come back after longer. */
const KEPT_SECONDS = 8;
const LONGEST_KEPT_SECONDS = 120;
/** A caller that comes back within this is no new one. */
const KNOWN_SECONDS = 300;
const MOST_KNOWN = 50_000;
/** Long enough for one burst to be heard from every replica. */
const TOGETHER_SECONDS = 2;

interface Want {
  count: Count;
  readonly since: number;
  /** It has waited, or asked again. Otherwise it may be a repeat with a new key, or with none. */
  isSure: boolean;
  askedAt: number;
  keptSeconds: number;
  isNew: boolean;
  servedAt: number;
}

/** Whole servers, by Fleet. */
export function serversFor(counts: Iterable<Count>): Map<string, number> {
  const shares = new Map<string, Map<number, number>>();
  for (const { fleet, group = 0, share } of counts) {
    const groups = shares.get(fleet) ?? new Map<number, number>();
    shares.set(fleet, groups.set(group, (groups.get(group) ?? 0) + share));
  }
  // Three thirds must not come to more than one.
  const whole = (sum: number, share: number) => sum + Math.ceil(share - 1e-9);
  return new Map(Array.from(shares, ([fleet, groups]) => [fleet, [...groups.values()].reduce(whole, 0)]));
}

export class Wants {
  /** The one that asked longest ago comes first. */
  private readonly known = new Map<number, Want>();
  private readonly unserved = new Set<Want>();

  get sure(): Count[] {
    return [...this.unserved].flatMap(({ isSure, count }) => (isSure ? count : []));
  }

  get unsure(): Count[] {
    return [...this.unserved].flatMap(({ isSure, count }) => (isSure ? [] : count));
  }

  /** By Fleet, the servers for the most unsure ones that came together. */
  get largestBursts(): Map<string, number> {
    const unsure = [...this.unserved].filter(({ isSure }) => !isSure);
    const largest = new Map<string, number>();
    for (const from of new Set(unsure.map(({ since }) => Math.floor(since * 2) / 2))) {
      const burst = unsure.flatMap(({ since, count }) =>
        since >= from && since < from + TOGETHER_SECONDS ? count : [],
      );
      for (const [fleet, servers] of serversFor(burst)) largest.set(fleet, Math.max(servers, largest.get(fleet) ?? 0));
    }
    return largest;
  }

  asked(count: Count, now: number): void {
    const fresh = {
      count,
      since: now,
      askedAt: now,
      keptSeconds: KEPT_SECONDS,
      isSure: false,
      isNew: true,
      servedAt: -Infinity,
    };
    const want = this.known.get(count.id) ?? fresh;
    // Reports of its earlier calls are still coming in.
    if (now - want.servedAt < KEPT_SECONDS) return;
    const keptSeconds = Math.min(Math.max(want.keptSeconds, 2 * (now - want.askedAt)), LONGEST_KEPT_SECONDS);
    const isSure = want.isSure || (Boolean(count.key) && (!count.refusal || count.refusal !== want.count.refusal));
    Object.assign(want, { count, askedAt: now, keptSeconds, isSure });
    this.known.delete(count.id);
    this.known.set(count.id, want);
    this.unserved.add(want);
    if (this.known.size > 1.1 * MOST_KNOWN) this.forget(now);
  }

  /** Lets go of those that have a server, or have given up. Returns by Fleet the servers of new sure ones, less those of the served. */
  settle(now: number, isServed: (count: Count) => boolean): Map<string, number> {
    const before = serversFor([...this.unserved].flatMap(({ isNew, count }) => (isNew ? [] : count)));
    for (const want of this.unserved) {
      want.isNew = !want.isSure;
      if (isServed(want.count) && this.unserved.delete(want)) want.servedAt = now;
    }
    const change = serversFor(this.sure);
    for (const [fleet, servers] of before) change.set(fleet, (change.get(fleet) ?? 0) - servers);
    for (const want of this.unserved) if (now - want.askedAt > want.keptSeconds) this.unserved.delete(want);
    this.forget(now);
    return change;
  }

  private forget(now: number): void {
    for (const [id, want] of this.known) {
      if (this.known.size <= MOST_KNOWN && now - want.askedAt <= KNOWN_SECONDS) return;
      this.known.delete(id);
      this.unserved.delete(want);
    }
  }
}
