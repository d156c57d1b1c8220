import type { StringMap } from '../base/collections.js';
import { quote } from '../protocol/errors.js';
import type { Field } from '../base/parsing/field.js';
import { RESERVED_PREFIX } from '../model/game-server.js';
import {
  annotationBytes,
  annotationKeyProblem,
  isNamespace,
  keyProblem,
  MAX_ANNOTATION_BYTES,
  requirement,
  valueProblem,
  type Requirement,
} from '../model/labels.js';
import type {
  AllocationRequest,
  CounterAction,
  ListAction,
  Metadata,
  Priority,
  Range,
  Selector,
} from '../model/request.js';
import { checkCount, checkName, checkTermCount, MAX_PRIORITIES, MAX_SELECTORS } from './limits.js';

const REQUEST_FIELDS = [
  'namespace',
  'gameServerSelectors',
  'scheduling',
  'priorities',
  'metadata',
  'counters',
  'lists',
  'multiClusterSetting',
  'requiredGameServerSelector',
  'preferredGameServerSelectors',
  'metaPatch',
];
// "players" is the name that reserved field 3 once had; older clients still send it.
const SELECTOR_FIELDS = ['matchLabels', 'matchExpressions', 'gameServerState', 'counters', 'lists', 'players'];

function check(field: Field, problem: string | undefined): void {
  if (problem) throw field.invalid(problem);
}

export function readLabels(field: Field): StringMap {
  return field.map((value, key) => {
    check(value, keyProblem(key) ?? valueProblem(value.string()));
    return value.string();
  });
}

export function readNamespace(field: Field): string {
  const namespace = field.string();
  if (namespace === '') throw field.invalid('is required');
  if (!isNamespace(namespace)) throw field.invalid(`${quote(namespace)} is not a valid namespace name`);
  return namespace;
}

const readMatchLabels = (field: Field): Requirement[] =>
  Array.from(readLabels(field), ([key, value]) => requirement(key, 'In', [value]));

function readExpression(field: Field): Requirement {
  field.only(['key', 'operator', 'values']);
  const key = field.get('key');
  const values = field.get('values');
  const operator = field.get('operator').enum(['In', 'NotIn', 'Exists', 'DoesNotExist']);
  const problem = keyProblem(key.string());
  check(key, problem && `${quote(key.string())}: ${problem}`);
  const texts = values.strings();
  const takesValues = operator === 'In' || operator === 'NotIn';
  if (takesValues !== texts.length > 0) {
    throw values.invalid(`must ${takesValues ? 'not ' : ''}be empty when the operator is ${operator}`);
  }
  for (const value of values.list()) check(value, valueProblem(value.string()));
  return requirement(key.string(), operator, texts);
}

/** A map by the names of counters or lists. */
const readNamed = <V>(field: Field, read: (value: Field) => V): ReadonlyMap<string, V> =>
  field.map((value, name) => {
    checkName(value.path, name);
    return read(value);
  });

function readRange(field: Field, minName: string, maxName: string): Range {
  const min = field.get(minName).natural();
  const max = field.get(maxName).natural();
  if (max !== 0n && max < min) throw field.get(maxName).invalid(`${max} is below ${minName}, ${min}`);
  return { min, max: max === 0n ? undefined : max };
}

function termsAt(selector: Field, name: string): Field {
  const all = selector.get(name);
  checkTermCount(all.path, all.size);
  return all;
}

const readLabelTerms = (selector: Field): Requirement[] => [
  ...readMatchLabels(termsAt(selector, 'matchLabels')),
  ...termsAt(selector, 'matchExpressions').list().map(readExpression),
];

function readSelector(field: Field): Selector {
  field.only(SELECTOR_FIELDS);
  return {
    field: field.path,
    state: field.get('gameServerState').enum(['READY', 'ALLOCATED']) === 'READY' ? 'Ready' : 'Allocated',
    labels: readLabelTerms(field),
    counters: readNamed(termsAt(field, 'counters'), (bounds) => ({
      count: readRange(bounds.only(['minCount', 'maxCount', 'minAvailable', 'maxAvailable']), 'minCount', 'maxCount'),
      available: readRange(bounds, 'minAvailable', 'maxAvailable'),
    })),
    lists: readNamed(termsAt(field, 'lists'), (bounds) => ({
      contains:
        bounds.only(['containsValue', 'minAvailable', 'maxAvailable']).get('containsValue').string() || undefined,
      available: readRange(bounds, 'minAvailable', 'maxAvailable'),
    })),
  };
}

function readList<T>(field: Field, what: string, limit: number, read: (item: Field) => T): T[] {
  checkCount(field.path, field.size, what, limit);
  return field.list().map(read);
}

const readSelectorList = (field: Field): Selector[] => readList(field, 'selectors', MAX_SELECTORS, readSelector);

function readSelectors(request: Field): Selector[] {
  const selectors = readSelectorList(request.get('gameServerSelectors'));
  const preferred = readSelectorList(request.get('preferredGameServerSelectors'));
  const required = request.get('requiredGameServerSelector');
  if (selectors.length > 0 && required.isAbsent) return selectors;
  const last = required.isAbsent ? { ...readSelector(required), field: 'any Ready server' } : readSelector(required);
  return selectors.length > 0 ? selectors : [...preferred, last];
}

function readMetadata(field: Field): Metadata {
  field.only(['labels', 'annotations']);
  const labels = readLabels(field.get('labels'));
  const annotations = field.get('annotations').map((value, key) => {
    check(value, annotationKeyProblem(key));
    return value.string();
  });
  for (const [kind, map] of Object.entries({ labels, annotations })) {
    for (const key of map.keys()) {
      if (key.toLowerCase().startsWith(RESERVED_PREFIX)) {
        throw field.get(kind).invalid(`${quote(key)}: keys under ${RESERVED_PREFIX} are reserved`);
      }
    }
  }
  if (annotationBytes(annotations) > MAX_ANNOTATION_BYTES) {
    throw field.get('annotations').invalid('exceed the limit of 256 KiB');
  }
  return { labels, annotations };
}

function readPriority(field: Field): Priority {
  field.only(['type', 'key', 'order']);
  const key = field.get('key').string();
  if (key === '') throw field.get('key').invalid('is required');
  checkName(field.path, key);
  return {
    type: field.get('type').enum(['Counter', 'List']),
    key,
    order: field.get('order').enum(['Ascending', 'Descending']),
  };
}

function readCounterAction(field: Field): CounterAction {
  field.only(['action', 'amount', 'capacity']);
  const capacity = field.get('capacity').unwrap()?.natural();
  const action = field.get('action').unwrap()?.string();
  const amount = field.get('amount').unwrap()?.natural();
  if (action === undefined) {
    if (amount !== undefined) throw field.get('action').invalid('is required with amount: Increment or Decrement');
    return { capacity, change: undefined };
  }
  if (action !== 'Increment' && action !== 'Decrement') {
    throw field.get('action').invalid(`must be Increment or Decrement, not ${quote(action)}`);
  }
  if (amount === undefined) throw field.get('amount').invalid('is required with action');
  return { capacity, change: action === 'Increment' ? amount : -amount };
}

function readListAction(field: Field): ListAction {
  field.only(['addValues', 'deleteValues', 'capacity']);
  return {
    capacity: field.get('capacity').unwrap()?.natural(),
    add: field.get('addValues').strings(),
    remove: field.get('deleteValues').strings(),
  };
}

export function readPolicySelector(field: Field): Requirement[] | undefined {
  if (field.isAbsent) return undefined;
  const selector = field.only(['enabled', 'policySelector']).get('policySelector');
  const requirements = readLabelTerms(selector.only(['matchLabels', 'matchExpressions']));
  return field.get('enabled').boolean() ? requirements : undefined;
}

/** Checks an allocation.AllocationRequest and converts it to the domain's form. */
export function readRequest(request: Field): AllocationRequest {
  request.only(REQUEST_FIELDS);
  const metadata = request.get('metadata').isAbsent ? request.get('metaPatch') : request.get('metadata');
  return {
    namespace: readNamespace(request.get('namespace')),
    selectors: readSelectors(request),
    scheduling: request.get('scheduling').enum(['Packed', 'Distributed']),
    priorities: readList(request.get('priorities'), 'priorities', MAX_PRIORITIES, readPriority),
    metadata: readMetadata(metadata),
    metadataField: metadata.path,
    actions: {
      counters: readNamed(request.get('counters'), readCounterAction),
      lists: readNamed(request.get('lists'), readListAction),
    },
    policySelector: readPolicySelector(request.get('multiClusterSetting')),
  };
}
