import { NOTHING, type StringMap } from '../../base/collections.js';

/** Go writes null for an empty map or slice, so every optional part may also be null. */
export type Maybe<T> = T | null | undefined;

export interface ObjectMeta {
  readonly name: string;
  readonly namespace?: string;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly generation?: number;
  readonly creationTimestamp?: Maybe<string>;
  readonly deletionTimestamp?: Maybe<string>;
  readonly labels?: Maybe<Record<string, string>>;
  readonly annotations?: Maybe<Record<string, string>>;
  readonly ownerReferences?: Maybe<readonly { kind: string; apiVersion: string; name: string; uid: string }[]>;
  readonly managedFields?: Maybe<readonly { operation?: string }[]>;
}

export interface KubernetesObject {
  readonly metadata: ObjectMeta;
}

export function mapOf<V, W>(record: Maybe<Record<string, V>>, convert: (value: V) => W): ReadonlyMap<string, W> {
  const entries = Object.entries(record ?? {});
  return entries.length === 0 ? NOTHING : new Map(entries.map(([key, value]) => [key, convert(value)]));
}

export const recordOf = <V, W>(map: ReadonlyMap<string, V>, convert: (value: V) => W): Record<string, W> =>
  Object.fromEntries(Array.from(map, ([key, value]) => [key, convert(value)]));

export const stringMapOf = (record: Maybe<Record<string, string>>): StringMap => mapOf(record, String);

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** For a request that is not about any object. */
export const UNUSED_NAME = 'usher-asks-for-no-object';

/** The path of a collection, or of one object in it. An empty namespace means all. */
export const pathOf = (prefix: string, resource: string, namespace: string, name?: string): string =>
  [prefix, ...(namespace ? ['namespaces', encodeURIComponent(namespace)] : []), resource]
    .concat(name === undefined ? [] : encodeURIComponent(name))
    .join('/');

/** A 404 for a whole collection means that its CRD is absent, which the API server's own words do not say. */
export function describeMissing(path: string, cause: string): string {
  const [, group, resource] = /^\/apis\/([^/]+)\/.*\/([^/]+)$/.exec(path) ?? [];
  if (!group || !resource) return cause;
  return `the CRD ${resource}.${group} is not installed; install Agones, or set crds.install=true in Usher's chart: ${cause}`;
}
