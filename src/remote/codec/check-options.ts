import {
  checkPlacing,
  CLUSTER_NAME_HINT,
  DRY_RUN_RULES,
  isClusterName,
  OPTION_RULES,
  type OptionKind,
} from '../../protocol/call-options.js';
import { invalid } from '../../protocol/errors.js';
import { checkPings } from '../../protocol/pings.js';
import type { AllocateOptions, MatchOptions } from '../../protocol/types.js';

const TYPES: Record<OptionKind, string> = {
  key: 'string',
  duration: 'number',
  boolean: 'boolean',
  selector: 'string',
  moment: 'string',
  names: 'object',
  count: 'number',
  pings: 'object',
  ping: 'number',
};

export const COMMON_TYPES = { timeoutMs: 'number', signal: 'object', traceparent: 'string' };

const typesOf = (rules: typeof OPTION_RULES) => ({
  ...COMMON_TYPES,
  ...Object.fromEntries(rules.map(([name, { kind }]) => [name, TYPES[kind]])),
});
const DRY_RUN_TYPES = typesOf(DRY_RUN_RULES);
const ALLOCATE_TYPES = typesOf(OPTION_RULES);

/** For callers without types: a misspelt idempotencyKey would make their retries unsafe without a sign. */
export function checkOptions(options: object, types: Record<string, string>): void {
  for (const [name, value] of Object.entries(options)) {
    const type = Object.hasOwn(types, name) ? types[name] : undefined;
    if (!type) throw invalid(name, `is no option; the options are ${Object.keys(types).join(', ')}`);
    if (value !== undefined && typeof value !== type) throw invalid(name, `must be of type ${type}`);
  }
}

export function checkAllocateOptions(options: AllocateOptions): void {
  checkOptions(options, ALLOCATE_TYPES);
  const { waitMs = 0, confirmWithinMs, idempotencyKey } = options;
  if (!(waitMs >= 0 && Number.isFinite(waitMs))) throw invalid('waitMs', 'must be 0 or more');
  if (confirmWithinMs !== undefined && idempotencyKey === undefined) {
    throw invalid('confirmWithinMs', 'needs an idempotencyKey, which names the grant');
  }
  checkPlaceOptions(options);
}

export function checkDryRunOptions(options: MatchOptions): void {
  checkOptions(options, DRY_RUN_TYPES);
  checkPlaceOptions(options);
}

function checkPlaceOptions(options: MatchOptions): void {
  const { clusters, pings, maxPingMs = 0 } = options;
  checkPlacing(options, String);
  if (pings !== undefined) checkPings(pings);
  if (!(maxPingMs >= 0 && Number.isFinite(maxPingMs))) throw invalid('maxPingMs', 'must be 0 or more');
  if (clusters === undefined) return;
  // An empty order, as for players who reach no cluster, must not mean any cluster.
  if (!Array.isArray(clusters) || clusters.length === 0)
    throw invalid('clusters', 'must be an array of one or more names');
  if (!clusters.every(isClusterName)) throw invalid('clusters', `each name must have ${CLUSTER_NAME_HINT}`);
}
