// What the readers of manifests share.
import { Field } from '../../base/parsing/field.js';

/** What runs beside the manifests, which decides what some fields can do. */
export interface Games {
  readonly isRun?: boolean;
  readonly isAttached?: boolean;
  /** A Webhook policy may be Usher's own, and then sizes its Fleet by demand. */
  readonly hasUshersWebhook?: boolean;
}

export interface Reading extends Games {
  /** Lists a field as having no effect, unless it is absent or empty. */
  readonly unused: (field: Field, why: string) => void;
}

/** In these, an entry without a value looks as if it declared something. */
const MAPS = ['counters', 'lists', 'labels', 'annotations', 'nodeSelector'];

export const isEmpty = (field: Field): boolean =>
  field.isAbsent || field.value === '' || (typeof field.value === 'object' && field.size === 0);

/** The first name is the default. In an object that Kubernetes has printed, an empty text stands for it too. */
export const choice = <const Name extends string>(field: Field, names: readonly Name[]): Name =>
  (field.value === '' ? new Field(undefined, field.dialect) : field).enum(names);

/** The API server drops each field that is null. `onDrop` gets the path of those that somebody may miss. */
export function withoutNulls(object: Field, onDrop: (path: string) => void): Field {
  const prune = (value: unknown, path: string, name: string): unknown => {
    if (Array.isArray(value)) return value.map((item, index) => prune(item, `${path}[${index}]`, ''));
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(
      Object.entries(value).flatMap(([key, each]) => {
        if (each !== null) return [[key, prune(each, `${path}.${key}`, key)]];
        if (MAPS.includes(name)) onDrop(`${path}.${key}`);
        return [];
      }),
    );
  };
  return new Field(prune(object.value, object.path, ''), object.dialect, object.path);
}
