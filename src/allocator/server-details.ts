// What an operator asks about one server.
import { emptinessOf, type Emptiness } from '../ledger/emptiness.js';
import { standingGrants } from '../ledger/match.js';
import { KEEP_REASONS } from '../ledger/shutdown-guard.js';
import { EMPTY_FOR_ANNOTATION, endingRuleOf, PLAYERS_ANNOTATION, type EndingRule } from '../model/ending-rule.js';
import type { GrantFacts } from './allocator.js';
import type { EndingFacts, Endings } from './endings/endings.js';
import { factsOf } from './grants/grant-calls.js';
import type { Entry } from './inventory/listing.js';

export interface ServerDetails {
  /** Who took it from Ready through Usher, and when. */
  readonly opener: { readonly client: string; readonly at: number } | undefined;
  /** With and without keys. Undefined unless Usher took it from Ready. */
  readonly standingGrants: number | undefined;
  readonly keyedGrants: readonly (GrantFacts & { readonly keyHash: string })[];
  /** These two are empty unless it is Allocated. */
  readonly emptiness: Emptiness['answer'] | '';
  readonly whyKept: string;
  readonly isOldBuild: boolean;
}

const NO_RULE = `nothing has released it, and without ${PLAYERS_ANNOTATION} and ${EMPTY_FOR_ANNOTATION} only its game ends it`;

function whyKept({ endsAt, keptBecause }: EndingFacts, emptiness: Emptiness, rule: EndingRule): string {
  if (endsAt !== undefined) return '';
  if (rule.problem) return `its annotation ${rule.problem.annotation} is wrong: ${rule.problem.cause}`;
  if (keptBecause) return KEEP_REASONS[keptBecause];
  if (!rule.players) return NO_RULE;
  if (emptiness.answer === 'empty') return 'this replica has yet to watch it for the quiet time';
  return KEEP_REASONS[emptiness.answer === 'occupied' ? 'in_use' : emptiness.doubt];
}

export function detailsOf(entry: Entry, endings: Endings): ServerDetails {
  const server = entry.observed;
  const { fleet } = endings.circumstancesOf(entry);
  const rule = endingRuleOf(server, fleet === 'unknown' ? undefined : fleet);
  const emptiness = server.state === 'Allocated' ? emptinessOf(server, rule) : undefined;
  const ledger = emptiness && server.ledger;
  return {
    opener: ledger?.match?.opener,
    standingGrants: ledger && standingGrants(ledger),
    keyedGrants: ledger?.keyed.map((record) => ({ ...factsOf(server, record), keyHash: record.keyHash })) ?? [],
    emptiness: emptiness?.answer ?? '',
    whyKept: emptiness ? whyKept(endings.factsOf(entry), emptiness, rule) : '',
    isOldBuild: entry.listing.isOldBuild,
  };
}
