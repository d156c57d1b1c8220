import { NO_CAPACITY_PREFIX, quote, UsherError } from '../../protocol/errors.js';
import type { Shortfall } from '../../protocol/types.js';
import { FLEET_LABEL, idOf } from '../../model/game-server.js';
import { formatRequirements, matchesLabels } from '../../model/labels.js';
import { counterFits, listFits } from '../../model/matching.js';
import type { Catalog } from './catalog.js';
import type { Check } from './criteria.js';
import { isUsable, Tier, tierOf } from './listing.js';
import type { Query } from './query.js';
import { addTo, type Condition } from './tally.js';

/** Keeps the answer within what gRPC clients accept in trailers. */
export const SELECTORS_EXPLAINED = 8;
const CHECKS_NAMED = 4;
const SERVERS_ITEMISED = 256;

const CONDITIONS: Record<Exclude<Condition, 'fine'>, string> = {
  deleting: 'being deleted',
  closed: 'closed',
  unreachable: 'without an address or ports',
  outdated: 'being changed by another writer',
  nodeNotReady: 'on a Node that is not Ready',
};

/** What a query asks beyond labels and state. */
function furtherChecks({ selector, criteria }: Query): Omit<Check, 'terms'>[] {
  const checks: Omit<Check, 'terms'>[] = [...criteria.checks];
  for (const [key, bounds] of selector.counters) {
    checks.push({
      name: `counter ${quote(key, 32)}`,
      passes: ({ server }) => counterFits(server.counters.get(key), bounds),
    });
  }
  for (const [key, bounds] of selector.lists) {
    checks.push({ name: `list ${quote(key, 32)}`, passes: ({ server }) => listFits(server.lists.get(key), bounds) });
  }
  return checks;
}

/** Says why a query has no match. Its cost does not grow with the fleet. */
export function explain(catalog: Catalog | undefined, query: Query, maxTier: number, isDraining: boolean): Shortfall {
  const { field, labels, state: wanted } = query.selector;
  const ruledOut = new Map<string, number>();
  let matchedLabels = 0;
  let eligible = 0;
  for (const [state, conditions] of catalog?.tally(query).byState ?? []) {
    for (const [condition, count] of conditions) {
      matchedLabels += count;
      if (state !== wanted && condition !== 'deleting') addTo(ruledOut, state || 'without a state', count);
      else if (isDraining) addTo(ruledOut, 'in a cluster that is draining', count);
      else if (condition === 'fine' || (condition === 'nodeNotReady' && maxTier === Tier.notReady)) eligible += count;
      else addTo(ruledOut, CONDITIONS[condition], count);
    }
  }

  const checks = eligible > 0 ? furtherChecks(query) : [];
  const mayDiffer = checks.length > 1 || checks[0]?.lacks !== undefined;
  const few = mayDiffer && checks.length <= CHECKS_NAMED && catalog?.candidates(query, SERVERS_ITEMISED);
  if (few) {
    for (const listing of few) {
      const { server } = listing;
      if (server.state !== wanted || !isUsable(listing) || tierOf(listing) > maxTier) continue;
      const failed = matchesLabels(labels, server.labels) && checks.find(({ passes }) => !passes(listing));
      if (!failed) continue;
      const lacked = failed.lacks?.(listing);
      addTo(ruledOut, `failing ${failed.name}${lacked ? ` for want of a ${lacked}` : ''}`, 1);
    }
  } else if (checks.length > 0) {
    const names = checks.slice(0, CHECKS_NAMED).map(({ name }) => name);
    if (checks.length > CHECKS_NAMED) names.push('another bound');
    addTo(ruledOut, `failing ${names.join(' or ')}`, eligible);
  }
  return { selector: field, matchedLabels, ruledOut: Object.fromEntries(ruledOut) };
}

/** The Fleet that these labels name, if they ask for nothing else. */
function onlyFleetIn([first, ...others]: Query['selector']['labels']): string | undefined {
  const isFleet = others.length === 0 && first?.key === FLEET_LABEL && first.operator === 'In';
  return isFleet && first.values.size === 1 ? [...first.values][0] : undefined;
}

function describe(
  { selector, matchedLabels, ruledOut }: Shortfall,
  query: Query | undefined,
  namespace: string,
  fleetIds: ReadonlySet<string>,
): string {
  const fleet = onlyFleetIn(query?.selector.labels ?? []);
  if (matchedLabels === 0 && fleet && fleetIds.has(idOf({ namespace, name: fleet })))
    return `${selector}: the Fleet ${quote(fleet)} exists, but has no servers now`;
  const labels = formatRequirements(query?.selector.labels ?? []);
  if (matchedLabels === 0) {
    return labels
      ? `${selector}: no server in namespace "${namespace}" has the labels ${quote(labels, 120)}`
      : `${selector}: namespace "${namespace}" has no GameServers`;
  }
  return describeMatches(selector, matchedLabels, ruledOut);
}

export function describeMatches(selector: string, matched: number, ruledOut: Shortfall['ruledOut']): string {
  const causes = Object.entries(ruledOut)
    .map(([cause, count]) => `${count} ${cause}`)
    .join(', ');
  return `${selector}: ${matched} matched the labels${causes && ` (${causes})`}`;
}

export function noCapacity(
  namespace: string,
  queries: readonly Query[],
  shortfalls: readonly Shortfall[],
  fleetIds: ReadonlySet<string>,
): UsherError {
  const parts = shortfalls.map((shortfall, index) => describe(shortfall, queries[index], namespace, fleetIds));
  if (queries.length > parts.length) parts.push(`and ${queries.length - parts.length} more selectors`);
  return new UsherError('NO_CAPACITY', `${NO_CAPACITY_PREFIX}: ${parts.join('; ')}`, { shortfalls });
}
