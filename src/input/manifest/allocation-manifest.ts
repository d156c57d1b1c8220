// A GameServerAllocation object, as the allocator's request. This checks its shape, and `readRequest` its meaning.
import { Field } from '../../base/parsing/field.js';
import { ALLOCATION_SCHEMA, KIND } from './allocation-schema.js';
import { checkHasNoOption, optionsIn } from './option-annotations.js';
import { isUnset, readBySchema, type OnUnknown } from './schema.js';

export interface ObjectSelector {
  readonly gameServerState: string;
  readonly counters?: Readonly<Record<string, object>>;
  readonly lists?: Readonly<Record<string, object>>;
}

type Metadata = Partial<Record<'labels' | 'annotations', Readonly<Record<string, string>>>>;

/** What `readBySchema` leaves of an object, as far as it is used by name. */
export interface AllocationObject {
  readonly metadata?: Metadata & { readonly namespace?: string };
  readonly spec?: {
    readonly metadata?: Metadata;
    readonly multiClusterSetting?: { readonly enabled?: boolean };
    readonly selectors?: readonly ObjectSelector[];
    readonly preferred?: readonly ObjectSelector[];
    readonly required?: ObjectSelector;
  };
}

export interface Manifest {
  /** An allocation.AllocationRequest. */
  readonly request: object;
  /** The options in its annotations, by the names of their headers. */
  readonly headers: Readonly<Record<string, string>>;
}

const selectorFrom = (selector: ObjectSelector): object => ({
  ...selector,
  gameServerState: selector.gameServerState.toUpperCase(),
});

/** Whether leaving out this unknown field could give the wrong server, or lose a change. */
export const isMeantForSpec = (parent: Field, name: string): boolean =>
  /^spec\b/.test(parent.path) && !isUnset(parent.get(name));

const refuse: OnUnknown = (parent, name, known) => {
  throw parent.unknown(name, known);
};

export function readManifest(field: Field, onUnknown = refuse): Manifest & { readonly object: AllocationObject } {
  const object = readBySchema(field, ALLOCATION_SCHEMA, onUnknown) as AllocationObject;
  const { selectors, preferred, required, ...same } = object.spec ?? {};
  checkHasNoOption('metadata.labels', object.metadata?.labels);
  checkHasNoOption('spec.metadata.annotations', same.metadata?.annotations);
  const request = {
    ...same,
    namespace: object.metadata?.namespace,
    gameServerSelectors: selectors?.map(selectorFrom),
    preferredGameServerSelectors: preferred?.map(selectorFrom),
    requiredGameServerSelector: required && selectorFrom(required),
  };
  return { object, request, headers: optionsIn(object.metadata?.annotations ?? {}) };
}

const SELECTOR_FIELDS: Readonly<Record<string, string>> = {
  gameServerSelectors: 'spec.selectors',
  preferredGameServerSelectors: 'spec.preferred',
  requiredGameServerSelector: 'spec.required',
};
const SELECTOR_FIELD = new RegExp(`\\b(?:${Object.keys(SELECTOR_FIELDS).join('|')})\\b(?=[[:.]|$)`, 'g');
const SAME_FIELD = /^(?=(?:scheduling|priorities|metadata|counters|lists|multiClusterSetting)\b)/;

/** Names the selectors in a message about the request as the object does. */
export const withObjectSelectors = (text: string): string =>
  text.replace(SELECTOR_FIELD, (name) => SELECTOR_FIELDS[name] ?? name);

/** Where a field of the request is in the object. */
export const objectFieldFor = (field: string): string =>
  field === 'namespace' ? 'metadata.namespace' : withObjectSelectors(field.replace(SAME_FIELD, 'spec.'));

/** The one request among a file's documents: a bare one, or a GameServerAllocation, which may stand among other objects. */
export function requestIn(documents: readonly unknown[]): Manifest {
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
  return kindOf(request) === KIND ? readManifest(request) : { request: request.value as object, headers: {} };
}
