// The way of one Allocate call through several clusters, with no clock and no I/O. followRoute runs its steps, for the
// cluster set, for allocation policies and for the client. See docs/cluster-set.md.
//
//   survey: who holds the key, and which selector can each match?
//     |-> a cluster holds the key: fetch that grant, and never take a second one
//     '-> attempt the earliest selector, in the first cluster that can match it -> granted
//            '-> refused: on to the next, until each has failed or is sold out
//
// A call whose key no cluster can hold yet starts with an attempt, and needs the survey only if that fails.
import type { Reason } from '../protocol/errors.js';

export interface Setback {
  readonly code: string;
  readonly reason?: Reason | undefined;
}

/** "none": no other copy of the call is under way. "first", "retry": the caller's marks. */
export type KeyUse = 'none' | 'first' | 'unmarked' | 'retry';

type KeyOptions = { readonly [Name in 'isFirst' | 'isRetry' | 'prefersNear']?: boolean | undefined } & {
  readonly idempotencyKey?: string | undefined;
};

export function keyUseOf({ idempotencyKey, isFirst, isRetry, prefersNear }: KeyOptions): KeyUse {
  if (idempotencyKey === undefined) return 'none';
  return isRetry ? 'retry' : !isFirst ? 'unmarked' : prefersNear ? 'none' : 'first';
}

export interface RoutePlan<Each> {
  /** Where a server may be taken, in the order of preference. */
  readonly order: readonly Each[];
  /** Where the key's grant may be besides. */
  readonly others: readonly Each[];
  readonly key: KeyUse;
  readonly selectors: number;
  /** The order of selectors holds over all clusters. Otherwise each is tried with all of them. */
  readonly isPool: boolean;
  /** The call only fetches its key's grant. */
  readonly isKeyOnly?: boolean;
  /** Some cluster must refuse the call itself, and not just a survey, or none would count it. */
  readonly needsRefusal?: boolean;
}

/** A cluster's answer to a survey. One with neither the key nor a match answers NO_CAPACITY. */
export interface Finding {
  readonly holdsKey: boolean;
  /** The position of the first selector that it can match. Undefined if it cannot tell. */
  readonly firstMatch?: number | undefined;
}

export interface AttemptTerms {
  /** It may use only the first so many selectors. With 0 it only fetches the key's grant. Undefined for all. */
  readonly maxSelectors: number | undefined;
  readonly isFirst: boolean;
  readonly isRetry: boolean;
  /** Another cluster can take the call, so one whose writes hang should refuse it. */
  readonly hasFallback: boolean;
}

export type RouteStep<Each, Why> =
  /** `waits`: for a grant that the cluster's watch has yet to show. */
  | { readonly type: 'survey'; readonly clusters: readonly Each[]; readonly waits: boolean }
  /** `rest`: the other clusters that are left. With `surveysToo`, they are surveyed meanwhile. */
  | {
      readonly type: 'attempt';
      readonly cluster: Each;
      readonly terms: AttemptTerms;
      readonly rest: readonly Each[];
      readonly surveysToo?: boolean;
    }
  /** `isHeld`: these clusters have the key's grant, and it cannot be fetched. */
  | { readonly type: 'giveUp'; readonly failures: ReadonlyMap<Each, Why>; readonly isHeld: boolean };

interface Standing<Each, Why> {
  readonly cluster: Each;
  /** In the order. */
  readonly rank: number;
  /** It has no match for the selectors before this one. */
  from: number;
  /** `from` is what it said, and not only what is left after a refusal. */
  isSurveyed: boolean;
  holdsKey: boolean;
  /** The key's grant is asked for only once in each cluster. */
  wasAskedForKey: boolean;
  /** Its writes hang, so it comes last. */
  isStalled: boolean;
  failure: Why | undefined;
}

const isSoldOut = ({ code }: Setback) => code === 'NO_CAPACITY';

export class Route<Each, Why extends Setback> {
  private readonly standings = new Map<Each, Standing<Each, Why>>();
  private readonly holderFailures = new Map<Each, Why>();
  /** The surveys for the key that are still to come, by whether each waits. */
  private readonly keySurveys: boolean[];
  private attempts = 0;
  /** No attempt so far can have been granted. */
  private isClean = true;

  constructor(private readonly plan: RoutePlan<Each>) {
    const { order, others, key, isKeyOnly } = plan;
    for (const [rank, cluster] of [...order, ...others].entries()) {
      const unknown = {
        from: 0,
        isSurveyed: false,
        holdsKey: false,
        wasAskedForKey: false,
        isStalled: false,
        failure: undefined,
      };
      this.standings.set(cluster, { cluster, rank, ...unknown });
    }
    const isAlone = order.length === 1 && others.length === 0 && !isKeyOnly;
    this.keySurveys = isAlone || key === 'none' || key === 'first' ? [] : key === 'retry' ? [false, true] : [false];
  }

  next(): RouteStep<Each, Why> {
    const { key, selectors, isPool, isKeyOnly, needsRefusal } = this.plan;
    const holder = this.holder();
    if (holder) {
      const terms = { maxSelectors: 0, isFirst: false, isRetry: true, hasFallback: false };
      return { type: 'attempt', cluster: holder.cluster, terms, rest: [] };
    }
    if (this.holderFailures.size > 0) return { type: 'giveUp', failures: this.holderFailures, isHeld: true };

    const waits = this.keySurveys.shift();
    if (waits !== undefined) {
      const answering = this.all.filter(({ failure }) => !failure || isSoldOut(failure));
      return { type: 'survey', clusters: answering.map(({ cluster }) => cluster), waits };
    }

    const open = isKeyOnly ? [] : this.open();
    const [best, ...rest] = open;
    const isBlind = this.attempts === 0 && (key === 'none' || key === 'first');
    const unsurveyed = open.filter(({ isSurveyed }) => !isSurveyed).map(({ cluster }) => cluster);
    if (isPool && !isBlind && rest.length > 0 && unsurveyed.length > 0) {
      return { type: 'survey', clusters: unsurveyed, waits: false };
    }
    // The key's first cluster is a round trip away, and often lacks a match for the first of several selectors.
    const surveysToo = isPool && isBlind && key === 'first' && selectors > 1;
    if (best) return this.attemptIn(best, rest, surveysToo);
    const soldOut = this.ordered.find(({ failure }) => failure && isSoldOut(failure));
    if (soldOut && needsRefusal && !isKeyOnly && this.attempts === 0) return this.attemptIn(soldOut, []);
    const failures = this.ordered.flatMap(({ cluster, failure }) => (failure ? [[cluster, failure] as const] : []));
    return { type: 'giveUp', failures: new Map(failures), isHeld: false };
  }

  surveyed(cluster: Each, answer: Finding | Why): void {
    const standing = this.standingOf(cluster);
    standing.isSurveyed = true;
    standing.failure = 'code' in answer ? answer : undefined;
    if ('code' in answer) return;
    standing.holdsKey = answer.holdsKey && !standing.wasAskedForKey;
    // One that cannot tell is left until the last selector, since it may be an allocator that tries them all.
    if (standing.holdsKey) standing.isSurveyed = false;
    else standing.from = Math.max(standing.from, answer.firstMatch ?? this.plan.selectors - 1);
  }

  refused(cluster: Each, { maxSelectors, hasFallback }: AttemptTerms, failure: Why): void {
    const standing = this.standingOf(cluster);
    const hangs = hasFallback && failure.reason === 'WRITES_HANG';
    this.isClean &&= isSoldOut(failure) || hangs;
    if (maxSelectors === 0) {
      // "No capacity" says that the grant has ended meanwhile.
      Object.assign(standing, { holdsKey: false, wasAskedForKey: true });
      if (!isSoldOut(failure)) this.holderFailures.set(cluster, failure);
      return;
    }
    this.attempts++;
    if (hangs) standing.isStalled = true;
    else if (!isSoldOut(failure) || maxSelectors === undefined) standing.failure = failure;
    else Object.assign(standing, { from: maxSelectors, isSurveyed: maxSelectors === this.plan.selectors - 1 });
  }

  private get all(): Standing<Each, Why>[] {
    return [...this.standings.values()];
  }

  private get ordered(): Standing<Each, Why>[] {
    return this.all.slice(0, this.plan.order.length);
  }

  private standingOf(cluster: Each): Standing<Each, Why> {
    const standing = this.standings.get(cluster);
    if (!standing) throw new Error('that cluster is not on the route');
    return standing;
  }

  /** Of several, the later ones are where a call moved on to, and the earlier ones are being withdrawn from. */
  private holder(): Standing<Each, Why> | undefined {
    return this.all.findLast(({ holdsKey }) => holdsKey);
  }

  /** The best first. */
  private open(): Standing<Each, Why>[] {
    const { isPool } = this.plan;
    return this.ordered
      .filter(({ failure }) => !failure)
      .sort((a, b) => Number(a.isStalled) - Number(b.isStalled) || (isPool ? a.from - b.from : 0));
  }

  private attemptIn(
    best: Standing<Each, Why>,
    rest: readonly Standing<Each, Why>[],
    surveysToo = false,
  ): RouteStep<Each, Why> {
    const { key, selectors, isPool } = this.plan;
    const rivals = rest.filter(({ isStalled }) => !isStalled);
    // It may go on to a later selector only as far as it would still be the best choice.
    const most = Math.min(...rivals.map(({ from, rank }) => (rank < best.rank ? from : from + 1)));
    const terms = {
      maxSelectors: isPool && most < selectors ? most : undefined,
      isFirst: (key === 'none' || key === 'first') && this.isClean,
      // After a survey that waited, no cluster needs to wait for the key again.
      isRetry: key === 'retry' && this.standings.size === 1,
      hasFallback: rivals.length > 0,
    };
    return { type: 'attempt', cluster: best.cluster, terms, rest: rest.map(({ cluster }) => cluster), surveysToo };
  }
}
