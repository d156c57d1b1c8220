// What an operator's annotations say about when a server is empty, and when it ends. See docs/endings.md.
import { quote } from '../protocol/errors.js';
import { parseBoolean } from '../base/parsing/boolean.js';
import { DURATION_HINT, parseDuration } from '../base/parsing/duration.js';
import { CLOSED_ANNOTATION, type EndingAnnotations, type GameServer } from './game-server.js';

export const PLAYERS_ANNOTATION = 'usher.dev/players';
export const EMPTY_FOR_ANNOTATION = 'usher.dev/empty-for';

export interface AnnotationProblem {
  readonly annotation: typeof PLAYERS_ANNOTATION | typeof EMPTY_FOR_ANNOTATION;
  readonly cause: string;
}

export interface EndingRule {
  /** The counters and lists in which the game records who is there. */
  readonly players?: readonly string[];
  readonly emptyForMs?: number;
  /** The annotation that it names is left out above. */
  readonly problem?: AnnotationProblem;
}

const NO_RULE: EndingRule = {};

/** Undefined if there is neither. */
export function endingAnnotationsIn(all: Readonly<Record<string, string | undefined>>): EndingAnnotations | undefined {
  const [players, emptyFor] = [all[PLAYERS_ANNOTATION], all[EMPTY_FOR_ANNOTATION]];
  return (players ?? emptyFor) === undefined ? undefined : { players, emptyFor };
}

/** What a GameServer's annotations set. */
export const settingsIn = (
  all: Readonly<Record<string, string>>,
): Pick<GameServer, 'isClosed' | 'endingAnnotations'> => ({
  isClosed: all[CLOSED_ANNOTATION] !== undefined && parseBoolean(all[CLOSED_ANNOTATION].trim()) === true,
  endingAnnotations: endingAnnotationsIn(all),
});

function problemWithPlayers({ counters, lists }: GameServer, names: readonly string[]): string | undefined {
  if (names.length === 0) return 'must name the counters and lists that hold the players';
  const lacking = names.find((name) => !counters.has(name) && !lists.has(name));
  return lacking && `the server has no counter or list ${quote(lacking)}`;
}

/** Each of the server's own annotations wins over its Fleet's. */
export function endingRuleOf(server: GameServer, fleet: EndingAnnotations | undefined): EndingRule {
  const own = server.endingAnnotations;
  const [named, emptyFor] = [own?.players ?? fleet?.players, own?.emptyFor ?? fleet?.emptyFor];
  const badEmptyFor = (cause: string) => ({ annotation: EMPTY_FOR_ANNOTATION, cause }) as const;
  if (named === undefined)
    return emptyFor === undefined ? NO_RULE : { problem: badEmptyFor(`needs ${PLAYERS_ANNOTATION} beside it`) };

  const players = named.split(',').flatMap((name) => name.trim() || []);
  const cause = problemWithPlayers(server, players);
  if (cause) return { problem: { annotation: PLAYERS_ANNOTATION, cause } };
  if (emptyFor === undefined) return { players };
  // Someone who writes 0 may well mean "never".
  const emptyForMs = parseDuration(emptyFor.trim());
  if (emptyForMs) return { players, emptyForMs };
  return { players, problem: badEmptyFor(`must be ${DURATION_HINT}, above 0 and up to 596h, not ${quote(emptyFor)}`) };
}
