// The spec of a reply, with the fields that Agones always sends. Hand-written models may need each of them.
import type { AllocationObject, ObjectSelector } from '../../input/manifest/allocation-manifest.js';

const ANY_READY: ObjectSelector = { gameServerState: 'Ready' };
const NO_COUNTER_BOUNDS = { minCount: 0, maxCount: 0, minAvailable: 0, maxAvailable: 0 };
const NO_LIST_BOUNDS = { containsValue: '', minAvailable: 0, maxAvailable: 0 };

const filledIn = (bounds: ObjectSelector['counters'], unset: object) =>
  bounds && Object.fromEntries(Object.entries(bounds).map(([name, given]) => [name, { ...unset, ...given }]));

const whole = (selector: ObjectSelector) => ({
  ...selector,
  counters: filledIn(selector.counters, NO_COUNTER_BOUNDS),
  lists: filledIn(selector.lists, NO_LIST_BOUNDS),
});

export function replySpec(spec: AllocationObject['spec'] = {}): object {
  const { selectors, preferred, required = selectors ? undefined : ANY_READY } = spec;
  return {
    scheduling: 'Packed',
    metadata: {},
    ...spec,
    multiClusterSetting: { policySelector: {}, ...spec.multiClusterSetting },
    required: required ? whole(required) : {},
    preferred: preferred?.map(whole),
    selectors: (selectors ?? [...(preferred ?? []), required ?? ANY_READY]).map(whole),
  };
}
