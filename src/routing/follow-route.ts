import { OUT_OF_REACH_MS } from '../protocol/call-options.js';
import { mayBeHeld, Route, type AttemptTerms, type Setback, type Finding, type RoutePlan } from './route.js';

/** Longer than it takes to find that a cluster is out of reach, so that a slow one is not taken for that. */
export const SURVEY_MS = OUT_OF_REACH_MS + 500;
/** How long a cluster waits for its watch to show a key. */
const KEY_WAIT_MS = 2000;
/** With another cluster at hand, no attempt gets more. */
const LONGEST_SHARE_MS = 10_000;
/** A call that cannot go on stops waiting this long before its deadline, to say why. */
const LAST_WORD_MS = 30;

/** Times are on the clock of `performance.now()`. */
export interface SurveyTerms {
  readonly waits: boolean;
  readonly deadline: number;
}

export interface Visit extends AttemptTerms {
  readonly deadline: number;
  /** No other cluster in reach is left. */
  readonly isLast: boolean;
}

/** One call, and how it reaches clusters. Each question must be settled by its deadline. */
export interface Journey<Each, Granted, Why extends Setback> {
  readonly deadline: number;
  /** The time that an attempt may spend waiting for games to confirm. */
  readonly loadingMs: number;
  readonly longestShareMs?: number | undefined;
  isServing(cluster: Each): boolean;
  /** Whether a failure is no answer, from a cluster that may yet give one. */
  isBlip(cluster: Each, failure: Why, asked: { readonly at: number; readonly isAttempt: boolean }): boolean;
  survey(cluster: Each, terms: SurveyTerms): Promise<Finding>;
  /** An unknown outcome is settled there, or withdrawn from there later. */
  attempt(cluster: Each, visit: Visit): Promise<Granted>;
  /** What a question's rejection means. Throws if the call must end with it. */
  failureOf(thrown: unknown, cluster: Each): Why;
}

export type Arrival<Each, Granted, Why> =
  { readonly granted: Granted } | { readonly failures: ReadonlyMap<Each, Why>; readonly isHeld: boolean };

/** Errors about the call itself. A build that never loads must not use up three more servers in every cluster. */
export const endsEverywhere = (
  { code }: Setback,
  { replyWhen }: { readonly replyWhen?: string | undefined },
): boolean => code === 'INVALID_ARGUMENT' || (code === 'ABORTED' && replyWhen !== undefined);

/** Resolves to the answers so far as soon as one `isEnough`. */
function gather<Each, Answer>(
  clusters: readonly Each[],
  ask: (cluster: Each) => Promise<Answer>,
  isEnough: (answer: Answer) => boolean,
): Promise<Map<Each, Answer>> {
  const answers = new Map<Each, Answer>();
  return new Promise((resolve, reject) => {
    const asked = clusters.map(async (cluster) => {
      const answer = await ask(cluster);
      answers.set(cluster, answer);
      if (isEnough(answer)) resolve(new Map(answers));
    });
    Promise.all(asked).then(resolve.bind(null, answers), reject);
  });
}

/**
 * Takes a call once through the clusters. A step gets half of the time that is left, so that no silent cluster gets it
 * all, unless the call cannot do without that cluster's answer.
 */
export async function followRoute<Each, Granted, Why extends Setback>(
  plan: RoutePlan<Each>,
  journey: Journey<Each, Granted, Why>,
): Promise<Arrival<Each, Granted, Why>> {
  const { deadline, loadingMs } = journey;
  const longestShareMs = plan.isWaiting ? OUT_OF_REACH_MS : (journey.longestShareMs ?? LONGEST_SHARE_MS);
  const route = new Route<Each, Why>(plan);
  const survey = (clusters: readonly Each[], waits: boolean, ms: number) => {
    const terms = { waits, deadline: performance.now() + Math.min(ms, SURVEY_MS + (waits ? KEY_WAIT_MS : 0)) };
    return gather(
      clusters,
      (cluster) => journey.survey(cluster, terms).catch((thrown: unknown) => journey.failureOf(thrown, cluster)),
      (answer) => waits && 'holdsKey' in answer && answer.holdsKey,
    );
  };
  // Another copy of the call may be granted in a cluster that this one leaves.
  const leastShareMs = mayBeHeld(plan.key) && plan.ranks ? OUT_OF_REACH_MS : 0;
  for (;;) {
    const step = route.next();
    if (step.type === 'giveUp') return step;
    const at = performance.now();
    const leftMs = deadline - at;
    const isSurvey = step.type === 'survey';
    if (isSurvey && step.isNeeded && leftMs < 2 * LAST_WORD_MS) return route.giveUp();
    const answers = isSurvey
      ? survey(step.clusters, step.waits, step.isNeeded ? leftMs - LAST_WORD_MS : leftMs / 2)
      : survey(step.surveysToo ? step.rest : [], false, leftMs / 2);
    if (!isSurvey) {
      const { cluster, terms, rest } = step;
      const isLast = !plan.isWaiting && !rest.some((other) => journey.isServing(other));
      const shareMs = Math.max(leastShareMs, Math.min(longestShareMs, leftMs / 2)) + loadingMs;
      // Nobody reads them if the attempt ends the call.
      answers.catch(() => undefined);
      try {
        const visit = { ...terms, isLast, deadline: isLast ? deadline : Math.min(deadline, at + shareMs) };
        return { granted: await journey.attempt(cluster, visit) };
      } catch (thrown) {
        const failure = journey.failureOf(thrown, cluster);
        route.refused(cluster, terms, failure, journey.isBlip(cluster, failure, { at, isAttempt: true }));
      }
    }
    for (const [cluster, answer] of await answers)
      route.surveyed(cluster, answer, 'code' in answer && journey.isBlip(cluster, answer, { at, isAttempt: false }));
  }
}
