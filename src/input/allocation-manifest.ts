// A GameServerAllocation object, as the allocator's request. The client checks the result's shape, and the server its meaning.
import { Field } from '../base/parsing/field.js';

const KIND = 'GameServerAllocation';
const SAME_FIELDS = ['scheduling', 'priorities', 'metadata', 'counters', 'lists', 'multiClusterSetting'];
const SELECTOR_FIELDS = ['matchLabels', 'matchExpressions', 'gameServerState', 'counters', 'lists', 'players'];

/** In an object that Kubernetes has printed, an empty text stands for a field that is not set. */
const withoutBlanks = (field: Field): Record<string, unknown> =>
  Object.fromEntries([...field.map(({ value }) => value)].filter(([, value]) => value !== ''));

function selectorFrom(field: Field): object {
  const state = field.only(SELECTOR_FIELDS).get('gameServerState');
  // Agones has retired player tracking, and ignores it too.
  const { players, ...rest } = withoutBlanks(field);
  return {
    ...rest,
    gameServerState:
      state.isAbsent || state.value === '' ? undefined : state.enum(['Ready', 'Allocated']).toUpperCase(),
    lists: Object.fromEntries(field.get('lists').map(withoutBlanks)),
  };
}

function requestFrom(object: Field): object {
  const spec = object.get('spec').only(['selectors', 'required', 'preferred', ...SAME_FIELDS]);
  const { selectors, required, preferred, ...same } = withoutBlanks(spec);
  return {
    ...same,
    namespace: object.get('metadata').get('namespace').string() || undefined,
    priorities: spec.get('priorities').list().map(withoutBlanks),
    gameServerSelectors: spec.get('selectors').list().map(selectorFrom),
    preferredGameServerSelectors: spec.get('preferred').list().map(selectorFrom),
    requiredGameServerSelector: spec.get('required').isAbsent ? undefined : selectorFrom(spec.get('required')),
  };
}

/** The one request among a file's documents: a bare one, or a GameServerAllocation, which may stand among other objects. */
export function requestIn(documents: readonly unknown[]): object {
  if (documents.some((document) => typeof document !== 'object' || Array.isArray(document))) {
    throw new Error('expected a request: an object with fields');
  }
  const kindOf = (object: Field) => object.get('kind').string();
  const objects = documents
    .map((document) => new Field(document, 'json'))
    .flatMap((each) => (kindOf(each).endsWith('List') ? each.get('items').list() : [each]));
  const [request, ...others] = objects.filter((each) => ['', KIND].includes(kindOf(each)));
  if (!request)
    throw new Error(`expected a request or a ${KIND}, but found ${objects.map(kindOf).join(', ') || 'nothing'}`);
  if (others.length > 0) throw new Error(`expected one request, but found ${others.length + 1}`);
  return kindOf(request) === KIND ? requestFrom(request) : (request.value as object);
}
