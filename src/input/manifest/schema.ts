import type { Field } from '../../base/parsing/field.js';

/** The part of OpenAPI's schemas that describes a Kubernetes object. */
export interface Schema {
  readonly type: 'object' | 'array' | 'string' | 'integer' | 'boolean';
  readonly description?: string;
  readonly format?: string;
  readonly enum?: readonly string[];
  readonly default?: string;
  readonly items?: Schema;
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly additionalProperties?: Schema;
  readonly required?: readonly string[];
  /** It may be sent, with any content, and is left out. */
  readonly readOnly?: boolean;
}

/** Told of each field that the schema lacks. It may throw. */
export type OnUnknown = (parent: Field, name: string, known: readonly string[]) => void;

export const isUnset = ({ isAbsent, value, size }: Field): boolean =>
  isAbsent || value === '' || (typeof value === 'object' && size === 0);

function readProperties(field: Field, { properties = {}, required }: Schema, onUnknown: OnUnknown): object {
  const known = Object.keys(properties);
  for (const name of field.namesOtherThan(known)) onUnknown(field, name, known);
  const read: Record<string, unknown> = {};
  for (const [name, schema] of Object.entries(properties)) {
    const property = field.get(name);
    if (!schema.readOnly && !isUnset(property)) read[name] = readBySchema(property, schema, onUnknown);
    else if (required?.includes(name)) throw property.invalid(`is required: ${schema.enum?.join(' or ') ?? ''}`);
    else if (schema.default !== undefined) read[name] = schema.default;
  }
  return read;
}

/**
 * Checks a value's shape, fills in defaults, and leaves out the fields that Go's encoder writes for "unset". Every
 * value of the result has its schema's type, so a typed client can decode it.
 */
export function readBySchema(field: Field, schema: Schema, onUnknown: OnUnknown): unknown {
  const { type, items, properties, additionalProperties } = schema;
  const readAs = (inner: Schema) => (each: Field) => readBySchema(each, inner, onUnknown);
  if (properties) return readProperties(field, schema, onUnknown);
  if (additionalProperties) return Object.fromEntries(field.map(readAs(additionalProperties)));
  if (items) return items.type === 'string' ? field.strings() : field.list().map(readAs(items));
  if (type === 'boolean') return field.boolean();
  if (type === 'integer') return Number.isSafeInteger(Number(field.int64())) ? Number(field.int64()) : field.int64();
  // Only protobuf numbers its enums.
  const text = field.string();
  return schema.enum ? field.enum(schema.enum) : text;
}
