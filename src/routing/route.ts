// The way of one Allocate call through several clusters, with no clock and no I/O. followRoute runs its steps, for the
// cluster set, for allocation policies and for the client. See docs/clusters.md.
//
//   survey: who holds the key, and which selector can each match?
//     |-> a cluster holds the key: fetch that grant, and never take a second one
//     |-> a cluster whose answer matters is silent: ask it again
//     '-> attempt the best match, by step, then rank, then selector -> granted
//            '-> refused: on to the next, until each has failed or is sold out
//
// A call whose key no cluster can hold yet starts with an attempt, and needs the survey only if that fails.
import type { Reason } from '../protocol/errors.js';
import { leadingAmong, type HeldGrant } from './leading-grant.js';
import { compareInTurn } from './rank.js';

/** In one cluster, without an answer. */
const MOST_LOST_ATTEMPTS = 2;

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

/** Any cluster may hold the key, so the call needs the word of each. */
export const mayBeHeld = (key: KeyUse): boolean => key === 'unmarked' || key === 'retry';

export interface RoutePlan<Each> {
  /** Where a server may be taken, in the order of preference. */
  readonly order: readonly Each[];
  /** Where the key's grant may be besides. */
  readonly others: readonly Each[];
  readonly key: KeyUse;
  /** The step of each selector. */
  readonly steps: readonly number[];
  /** Set for a pool. Otherwise each cluster is tried with all the selectors. */
  readonly ranks?: ReadonlyMap<Each, number> | undefined;
  /** A running match here takes the call at once. Only opening a server must follow the order, so that friends meet. */
  readonly near?: Each | undefined;
  /** Those that come last, whatever they have. */
  readonly isLast?: (cluster: Each) => boolean;
  /** Another round will follow, in which any of the clusters may have a server. So the call must not be held in one. */
  readonly isWaiting?: boolean;
  /** The call only fetches its key's grant. */
  readonly isKeyOnly?: boolean;
  /** Some cluster must refuse the call itself, and not just a survey, or none would count it. */
  readonly needsRefusal?: boolean;
}

/** A cluster's answer to a survey. One with neither the key nor a match answers NO_CAPACITY. */
export interface Finding {
  readonly holdsKey: boolean;
  readonly grant?: HeldGrant | null | undefined;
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
  /** It opens no server, so any Pod of the cluster will do. */
  readonly isNear?: boolean;
}

export type RouteStep<Each, Why> =
  /** `waits`: for a grant that the cluster's watch has yet to show. `isNeeded`: the call cannot go on without their answers. */
  | { readonly type: 'survey'; readonly clusters: readonly Each[]; readonly waits: boolean; readonly isNeeded?: true }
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
  readonly position: number;
  /** It has no match for the selectors before this one. */
  from: number;
  /** `from` is what it said, and not only what is left after a refusal. */
  isSurveyed: boolean;
  holdsKey: boolean;
  grant: HeldGrant | null;
  /** The key's grant is asked for only once in each cluster. */
  wasAskedForKey: boolean;
  /** Its writes hang, or it is out of reach. */
  isLast: boolean;
  failure: Why | undefined;
  /** That failure is a blip, and no answer. */
  isSilent: boolean;
  lostAttempts: number;
}

const isSoldOut = ({ code }: Setback) => code === 'NO_CAPACITY';

const clustersOf = <Each>(standings: readonly Standing<Each, unknown>[]) => standings.map(({ cluster }) => cluster);

export class Route<Each, Why extends Setback> {
  private readonly standings = new Map<Each, Standing<Each, Why>>();
  private readonly holderFailures = new Map<Each, Why>();
  /** The surveys for the key that are still to come, by whether each waits. */
  private readonly keySurveys: boolean[];
  private attempts = 0;
  /** No attempt so far can have been granted. */
  private isClean = true;

  constructor(private readonly plan: RoutePlan<Each>) {
    const { order, others, key, isKeyOnly, isLast } = plan;
    for (const [position, cluster] of [...order, ...others].entries()) {
      this.standings.set(cluster, {
        cluster,
        position,
        from: 0,
        isSurveyed: false,
        holdsKey: false,
        grant: null,
        wasAskedForKey: false,
        isLast: isLast?.(cluster) === true,
        failure: undefined,
        isSilent: false,
        lostAttempts: 0,
      });
    }
    const isAlone = order.length === 1 && others.length === 0 && !isKeyOnly;
    this.keySurveys = isAlone || !mayBeHeld(key) ? [] : key === 'retry' ? [false, true] : [false];
  }

  next(): RouteStep<Each, Why> {
    const { key, steps, ranks, isKeyOnly, needsRefusal } = this.plan;
    const holder = leadingAmong(this.all.filter(({ holdsKey }) => holdsKey));
    const silent = this.all.filter(({ isSilent }) => isSilent);
    // The key may have a second grant, which leads.
    if (holder && mayBeHeld(key) && silent.length > 0)
      return { type: 'survey', clusters: clustersOf(silent), waits: false, isNeeded: true };
    if (holder) {
      const terms = { maxSelectors: 0, isFirst: false, isRetry: true, hasFallback: false };
      return { type: 'attempt', cluster: holder.cluster, terms, rest: [] };
    }
    if (this.holderFailures.size > 0) return { type: 'giveUp', failures: this.holderFailures, isHeld: true };

    const waits = this.keySurveys.shift();
    if (waits !== undefined) {
      const answering = this.all.filter(({ failure, isSilent }) => !failure || isSilent || isSoldOut(failure));
      return { type: 'survey', clusters: clustersOf(answering), waits };
    }

    const open = isKeyOnly ? [] : this.open();
    const [best, ...rest] = open;
    const isBlind = this.attempts === 0 && !mayBeHeld(key);
    if (ranks && !isBlind && best?.isSurveyed === false && rest.length + silent.length > 0) {
      return { type: 'survey', clusters: clustersOf(open.filter(({ isSurveyed }) => !isSurveyed)), waits: false };
    }
    const needed = silent.filter(
      (each) => mayBeHeld(key) || !best || compareInTurn(this.costOf(each), this.costOf(best)) < 0,
    );
    if (needed.length > 0)
      return { type: 'survey', clusters: clustersOf(needed), waits: key === 'retry', isNeeded: true };

    const near = isBlind && open.find(({ cluster }) => cluster === this.plan.near);
    if (near && best && compareInTurn(this.costOf(near), this.costOf(best)) === 0) {
      const step = this.attemptIn(
        near,
        open.filter((each) => each !== near),
      );
      return { ...step, terms: { ...step.terms, maxSelectors: steps.length > 1 ? 1 : undefined, isNear: true } };
    }
    // The key's first cluster is a round trip away, and often lacks a match for the first of several selectors.
    const surveysToo = ranks && isBlind && key === 'first' && steps.length > 1;
    if (best) return this.attemptIn(best, rest, surveysToo);
    const soldOut = this.ordered.find(({ failure }) => failure && isSoldOut(failure));
    if (soldOut && needsRefusal && !isKeyOnly && this.attempts === 0) return this.attemptIn(soldOut, []);
    return this.giveUp();
  }

  giveUp(): RouteStep<Each, Why> & { readonly type: 'giveUp' } {
    const failures = this.all.flatMap(({ cluster, position, failure, isSilent }) =>
      failure && (isSilent || position < this.plan.order.length) ? [[cluster, failure] as const] : [],
    );
    return { type: 'giveUp', failures: new Map(failures), isHeld: false };
  }

  surveyed(cluster: Each, answer: Finding | Why, isSilent = false): void {
    const standing = this.standingOf(cluster);
    Object.assign(standing, { isSurveyed: true, isSilent, failure: 'code' in answer ? answer : undefined });
    if ('code' in answer) return;
    standing.holdsKey = answer.holdsKey && !standing.wasAskedForKey;
    standing.grant = answer.grant ?? null;
    // One that cannot tell is left until the last selector, since it may be an allocator that tries them all.
    if (standing.holdsKey) standing.isSurveyed = false;
    else standing.from = Math.max(standing.from, answer.firstMatch ?? this.plan.steps.length - 1);
  }

  refused(cluster: Each, { maxSelectors, hasFallback }: AttemptTerms, failure: Why, isSilent = false): void {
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
    const { isWaiting } = this.plan;
    standing.isSilent =
      isSilent && !isWaiting && this.standings.size > 1 && ++standing.lostAttempts < MOST_LOST_ATTEMPTS;
    if (hangs && !isWaiting) standing.isLast = true;
    else if (!isSoldOut(failure) || maxSelectors === undefined) standing.failure = failure;
    else Object.assign(standing, { from: maxSelectors, isSurveyed: maxSelectors === this.plan.steps.length - 1 });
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

  /** How good a match for the selector there would be. The least is the best. */
  private costOf({ cluster, position, isLast, from }: Standing<Each, Why>, selector = from): number[] {
    const { ranks, steps } = this.plan;
    return [Number(isLast), ...(ranks ? [steps[selector] ?? 0, ranks.get(cluster) ?? 0, selector] : [position])];
  }

  private compare(a: Standing<Each, Why>, b: Standing<Each, Why>, selectorOfA = a.from): number {
    return compareInTurn(this.costOf(a, selectorOfA), this.costOf(b)) || a.position - b.position;
  }

  /** The best first. */
  private open(): Standing<Each, Why>[] {
    return this.ordered.filter(({ failure }) => !failure).sort((a, b) => this.compare(a, b));
  }

  private attemptIn(
    best: Standing<Each, Why>,
    rest: readonly Standing<Each, Why>[],
    surveysToo = false,
  ): RouteStep<Each, Why> & { readonly type: 'attempt' } {
    const { key, steps } = this.plan;
    const rivals = rest.filter(({ isLast }) => !isLast);
    const silent = this.ordered.filter(({ isSilent }) => isSilent);
    // It may go on to a later selector only as far as it would still be the best choice.
    const most = steps.findIndex(
      (_step, at) =>
        rivals.some((rival) => this.compare(best, rival, at) > 0) ||
        silent.some((each) => compareInTurn(this.costOf(best, at), this.costOf(each)) > 0),
    );
    const terms = {
      maxSelectors: most < 0 ? undefined : most,
      isFirst: !mayBeHeld(key) && this.isClean,
      // After a survey that waited, no cluster needs to wait for the key again.
      isRetry: key === 'retry' && this.standings.size === 1,
      hasFallback: rivals.length > 0 || this.plan.isWaiting === true,
    };
    return {
      type: 'attempt',
      cluster: best.cluster,
      terms,
      rest: clustersOf(rest),
      surveysToo: surveysToo && most >= 0,
    };
  }
}
