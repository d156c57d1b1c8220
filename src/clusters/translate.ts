import { formatRequirements, type Requirement } from '../model/labels.js';
import {
  forwardedOptionsIn,
  type AllocationRequest,
  type CallOptions,
  type CounterAction,
  type Selector,
} from '../model/request.js';
import { CALL_OPTIONS } from '../protocol/call-options.js';
import type * as Client from '../protocol/types.js';
import { recordOf } from '../store/kubernetes/objects.js';

/** Older Agones versions ignore matchExpressions, so what came as matchLabels must leave as matchLabels. */
function labelsFor(requirements: readonly Requirement[]): Client.Selector {
  const fitsMatchLabels = ({ key, operator, values }: Requirement, index: number) =>
    operator === 'In' && values.size === 1 && key > (requirements[index - 1]?.key ?? '');
  const end = requirements.findIndex((each, index) => !fitsMatchLabels(each, index));
  const split = end < 0 ? requirements.length : end;
  return {
    matchLabels: Object.fromEntries(requirements.slice(0, split).map(({ key, values: [value = ''] }) => [key, value])),
    matchExpressions: requirements.slice(split).map(({ key, operator, values }) => ({
      key,
      operator: operator as Exclude<typeof operator, 'Gt' | 'Lt'>,
      values: [...values],
    })),
  };
}

const selectorFor = ({ state, labels, counters, lists }: Selector): Client.Selector => ({
  ...labelsFor(labels),
  gameServerState: state === 'Ready' ? 'READY' : 'ALLOCATED',
  counters: recordOf(counters, ({ count, available }) => ({
    minCount: count.min,
    maxCount: count.max ?? 0,
    minAvailable: available.min,
    maxAvailable: available.max ?? 0,
  })),
  lists: recordOf(lists, ({ contains, available }) => ({
    ...(contains !== undefined && { containsValue: contains }),
    minAvailable: available.min,
    maxAvailable: available.max ?? 0,
  })),
});

const counterActionFor = ({ capacity, change }: CounterAction) => ({
  ...(capacity !== undefined && { capacity }),
  ...(change !== undefined &&
    (change < 0n
      ? { action: 'Decrement' as const, amount: -change }
      : { action: 'Increment' as const, amount: change })),
});

/** The request as another cluster gets it. Multi-cluster is off, so it goes no further. */
export function forwardedRequest(request: AllocationRequest, namespace: string): Client.AllocationRequest {
  const { selectors, scheduling, priorities, metadata, actions } = request;
  return {
    namespace,
    gameServerSelectors: selectors.map(selectorFor),
    scheduling,
    priorities: [...priorities],
    metadata: { labels: Object.fromEntries(metadata.labels), annotations: Object.fromEntries(metadata.annotations) },
    counters: recordOf(actions.counters, counterActionFor),
    lists: recordOf(actions.lists, ({ capacity, add, remove }) => ({
      addValues: [...add],
      deleteValues: [...remove],
      ...(capacity !== undefined && { capacity }),
    })),
  };
}

export const forwardedOptions = (options: CallOptions): Client.AllocateOptions =>
  Object.fromEntries(
    forwardedOptionsIn(options).map(([name, value]) => [
      name,
      CALL_OPTIONS[name].kind === 'selector' ? formatRequirements(value as readonly Requirement[]) : value,
    ]),
  );
