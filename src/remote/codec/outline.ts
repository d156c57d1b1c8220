import type { AllocationRequest } from '../../protocol/generated/allocation/AllocationRequest.js';
import { worstPings } from '../../protocol/pings.js';
import type { MatchOptions } from '../../protocol/types.js';
import type { Placing } from '../../routing/rank.js';
import type { SelectorOutline } from '../../routing/steps.js';
import { OPERATORS } from './encode-request.js';

/** Its number on the wire. */
const ALLOCATED = 1;

/** The encoded request's selectors, as a replica will read them. */
export function outlinesOf(request: AllocationRequest): SelectorOutline[] {
  const { gameServerSelectors = [], preferredGameServerSelectors = [], requiredGameServerSelector } = request;
  const selectors =
    gameServerSelectors.length > 0
      ? gameServerSelectors
      : [...preferredGameServerSelectors, requiredGameServerSelector ?? {}];
  return selectors.map(({ gameServerState, matchLabels = {}, matchExpressions = [], lists = {} }) => ({
    state: gameServerState === ALLOCATED ? 'Allocated' : 'Ready',
    labels: [
      ...Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] })),
      ...matchExpressions.map(({ key = '', operator = 0, values = [] }) => ({
        key,
        operator: OPERATORS[Number(operator)] ?? '',
        values,
      })),
    ],
    lists: Object.entries(lists).map(([list, { containsValue = '' }]) => [
      list,
      { contains: containsValue || undefined },
    ]),
  }));
}

export const placingOf = ({ pings, maxPingMs }: MatchOptions): Placing => ({
  pings: pings && worstPings(pings),
  maxPingMs,
});
