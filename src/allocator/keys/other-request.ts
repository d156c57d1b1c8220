// Tells a caller how its request differs from the one that its key was first used for. Only a hash of that is stored.
import { hashRequest } from '../../ledger/hash.js';
import type { KeyedGrant } from '../../model/ledger-types.js';
import type { AllocationRequest } from '../../model/request.js';
import { UsherError } from '../../protocol/errors.js';
import type { Call } from '../allocator.js';

type Asked = Pick<Call, 'request' | 'options'>;

const COMPARED =
  'A key compares the selectors, scheduling, priorities, metadata, counter and list actions, usher-strict, ' +
  'usher-node-selector and usher-prefer-newest. The order of selectors, priorities and list values counts';
const NONE = new Map<never, never>();

/** Likely first requests, each with how it differs from this one. */
function guessesAt({ request, options }: Asked, { effects }: KeyedGrant): [difference: string, first: Asked][] {
  const changed = (part: Partial<AllocationRequest>) => ({ request: { ...request, ...part }, options });
  const { actions, metadata, selectors, scheduling } = request;
  const withValues = (valuesOf: (list: string, add: readonly string[]) => readonly string[]) => {
    const lists = Array.from(
      actions.lists,
      ([list, each]) => [list, { ...each, add: valuesOf(list, each.add) }] as const,
    );
    return changed({ actions: { ...actions, lists: new Map(lists) } });
  };
  const stored = (list: string) => effects?.lists.find(([name]) => name === list)?.[1] ?? [];
  const inStoredOrder = (list: string, add: readonly string[]) =>
    add.toSorted((a, b) => stored(list).indexOf(a) - stored(list).indexOf(b));
  return [
    ['the order of its list values', withValues(inStoredOrder)],
    ['the order of its list values', withValues((_list, add) => add.toSorted())],
    ['the list values that it adds', withValues(stored)],
    ['the order of its selectors', changed({ selectors: selectors.toReversed() })],
    ['its scheduling', changed({ scheduling: scheduling === 'Packed' ? 'Distributed' : 'Packed' })],
    ['its labels', changed({ metadata: { ...metadata, labels: NONE } })],
    ['its annotations', changed({ metadata: { ...metadata, annotations: NONE } })],
    ['usher-strict', { request, options: { ...options, strict: !options.strict } }],
    ['usher-prefer-newest', { request, options: { ...options, prefersNewest: !options.prefersNewest } }],
  ];
}

export function otherRequest(asked: Asked, first: KeyedGrant): UsherError {
  const isFirst = ({ request, options }: Asked) => hashRequest(request, options) === first.requestHash;
  const [difference] = guessesAt(asked, first).find(([, guess]) => isFirst(guess)) ?? [];
  const how = difference ? `This one differs in ${difference}` : COMPARED;
  const message = `idempotency-key: was already used for a different request. ${how}`;
  return new UsherError('INVALID_ARGUMENT', message, { isFixedText: true });
}
