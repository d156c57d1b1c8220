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
  /** It may be sent, with any content, and is left out. */
  readonly readOnly?: boolean;
}

const isUnset = ({ isAbsent, value, size }: Field): boolean =>
  isAbsent || value === '' || (typeof value === 'object' && size === 0);

function readProperties(field: Field, properties: NonNullable<Schema['properties']>): object {
  field.only(Object.keys(properties));
  const read: Record<string, unknown> = {};
  for (const [name, schema] of Object.entries(properties)) {
    const property = field.get(name);
    if (!schema.readOnly && !isUnset(property)) read[name] = readBySchema(property, schema);
    else if (schema.default !== undefined) read[name] = schema.default;
  }
  return read;
}

/**
 * Checks a value's shape, fills in defaults, and leaves out the fields that Go's encoder writes for "unset". Every
 * value of the result has its schema's type, so a typed client can decode it.
 */
export function readBySchema(field: Field, schema: Schema): unknown {
  const { type, items, properties, additionalProperties } = schema;
  if (properties) return readProperties(field, properties);
  if (additionalProperties) return Object.fromEntries(field.map((each) => readBySchema(each, additionalProperties)));
  if (items) return items.type === 'string' ? field.strings() : field.list().map((each) => readBySchema(each, items));
  if (type === 'boolean') return field.boolean();
  if (type === 'integer') return Number.isSafeInteger(Number(field.int64())) ? Number(field.int64()) : field.int64();
  return schema.enum ? field.enum(schema.enum) : field.string();
}
