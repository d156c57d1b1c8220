import fc from 'fast-check';
import { expect } from 'vitest';

fc.configureGlobal({ seed: Number(process.env.SEED ?? 1), numRuns: 300 });

/** Checks a seeded property: arbitraries first, then the function that asserts on their values. */
export const holds = (...parts) =>
  fc.assert(fc.property(...parts.slice(0, -1), (...values) => void parts.at(-1)(...values)));

/** Whatever the input, `read` either returns or throws INVALID_ARGUMENT. It never crashes. */
export function readsOrRefuses(arbitrary, read) {
  holds(arbitrary, (input) => {
    try {
      read(input);
    } catch (error) {
      expect(error.code, error.stack).toBe('INVALID_ARGUMENT');
    }
  });
}

const some = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const partial = (fields) => fc.record(fields, { requiredKeys: [] });
const keyed = (keys, value) => fc.dictionary(fc.constantFrom(...keys), value, { maxKeys: 2 });
const small = fc.nat(4);
const labels = keyed(['mode', 'map'], fc.constantFrom('a', 'b', ''));
const values = fc.uniqueArray(fc.constantFrom('x', 'y', 'z'));
const range = (min, max) =>
  fc.tuple(fc.nat(2), some(small)).map(([low, span]) => ({ [min]: low, [max]: span ? low + span : 0 }));
const joined = (...parts) => fc.tuple(...parts).map((all) => Object.assign({}, ...all));
const expression = fc.oneof(
  fc.record({
    key: fc.constantFrom('mode', 'map'),
    operator: fc.constantFrom('In', 'NotIn'),
    values: fc.subarray(['a', 'b', ''], { minLength: 1 }),
  }),
  fc.record({ key: fc.constantFrom('mode', 'map'), operator: fc.constantFrom('Exists', 'DoesNotExist') }),
);

/** Over a small vocabulary, so that requests and servers often match. */
export const anyRequest = partial({
  gameServerSelectors: fc.array(
    partial({
      gameServerState: fc.constantFrom('READY', 'ALLOCATED'),
      matchLabels: labels,
      matchExpressions: fc.array(expression, { maxLength: 1 }),
      counters: keyed(['p', 'q'], joined(range('minCount', 'maxCount'), range('minAvailable', 'maxAvailable'))),
      lists: keyed(
        ['l'],
        joined(range('minAvailable', 'maxAvailable'), partial({ containsValue: fc.constantFrom('x', 'y') })),
      ),
    }),
    { maxLength: 3 },
  ),
  scheduling: fc.constantFrom('Packed', 'Distributed'),
  priorities: fc.array(
    fc.record({
      type: fc.constantFrom('Counter', 'List'),
      key: fc.constantFrom('p', 'l'),
      order: fc.constantFrom('Ascending', 'Descending'),
    }),
    { maxLength: 2 },
  ),
  metadata: partial({ labels, annotations: keyed(['note'], fc.string({ unit: 'grapheme' })) }),
  counters: keyed(
    ['p', '__proto__'],
    joined(
      partial({ capacity: small }),
      fc.record({ action: fc.constantFrom('Increment', 'Decrement'), amount: small }),
    ),
  ),
  lists: keyed(['l'], partial({ addValues: values, deleteValues: values, capacity: small })),
  multiClusterSetting: partial({ enabled: fc.boolean(), policySelector: fc.record({ matchLabels: labels }) }),
});

export const anyServer = fc.record({
  name: fc.nat(40).map((number) => `gs-${number}`),
  namespace: fc.constantFrom('default', 'default', 'default', 'other'),
  node: fc.constantFrom('n0', 'n1', 'n2', 'n3'),
  state: fc.constantFrom('Ready', 'Ready', 'Allocated', 'Allocated', 'Reserved'),
  address: fc.constantFrom('203.0.113.7', '203.0.113.7', '203.0.113.7', '203.0.113.7', ''),
  labels,
  counters: keyed(
    ['p', 'q'],
    fc.tuple(small, small).map(([count, room]) => ({ count, capacity: count + room })),
  ),
  lists: keyed(
    ['l'],
    fc.tuple(values, small).map(([all, room]) => ({ values: all, capacity: all.length + room })),
  ),
});
