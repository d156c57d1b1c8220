import { compareText, NOTHING } from '../collections.js';
import { invalid, quote, type UsherError } from '../../protocol/errors.js';

/** Where a value came from: decoded protobuf, or canonical JSON whose unknown fields are refused or ignored. */
export type Dialect = 'protobuf' | 'json' | 'lenient-json';

const DECIMAL = /^(-?\d+)(?:\.(\d+))?(?:[eE]([-+]?\d{1,2}))?$/;
const LONE_SURROGATE = /\p{Surrogate}/u;

/** Exact, also for forms such as 1e18 and 5.0, which proto3 JSON allows. */
function parseInteger(text: string): bigint | undefined {
  const [, whole, fraction = '', exponent = '0'] = (text.length <= 64 && DECIMAL.exec(text)) || [];
  if (whole === undefined) return undefined;
  const digits = BigInt(whole + fraction);
  const shift = Number(exponent) - fraction.length;
  const scale = 10n ** BigInt(Math.abs(shift));
  return shift >= 0 ? digits * scale : digits % scale === 0n ? digits / scale : undefined;
}

function closest(name: string, known: readonly string[]): string | undefined {
  const plain = (text: string) => text.toLowerCase().replace(/[-_]|s$/g, '');
  return known.find((each) => plain(each) === plain(name));
}

/** An unchecked value and the path that led to it. Its readers throw errors that name that path. */
export class Field {
  constructor(
    readonly value: unknown,
    readonly dialect: Dialect,
    readonly path = '',
  ) {}

  get isAbsent(): boolean {
    return this.value === undefined || this.value === null;
  }

  /** Of a list or a map, without reading its members. */
  get size(): number {
    const { value } = this;
    return Array.isArray(value) ? value.length : typeof value === 'object' ? Object.keys(value ?? {}).length : 0;
  }

  invalid(problem: string): UsherError {
    return invalid(this.path || 'request', problem);
  }

  /** Refuses fields other than `known`, unless the dialect ignores them. */
  only(known: readonly string[]): this {
    if (this.dialect !== 'json') return this;
    const [name] = this.namesOtherThan(known);
    if (name !== undefined) throw this.unknown(name, known);
    return this;
  }

  namesOtherThan(known: readonly string[]): string[] {
    return Object.keys(this.object()).filter((name) => !known.includes(name));
  }

  unknown(name: string, known: readonly string[]): UsherError {
    const hint = closest(name, known);
    const help = hint ? `did you mean "${hint}"?` : `the fields are ${known.join(', ')}`;
    return this.invalid(`unknown field ${quote(name)}; ${help}`);
  }

  get(name: string): Field {
    const object = this.object();
    const value = Object.hasOwn(object, name) ? object[name] : undefined;
    return new Field(value, this.dialect, this.path ? `${this.path}.${name}` : name);
  }

  list(): Field[] {
    if (this.isAbsent) return [];
    if (!Array.isArray(this.value)) throw this.invalid('must be a list');
    return this.value.map((item: unknown, index) => new Field(item, this.dialect, `${this.path}[${index}]`));
  }

  /** Sorted by key. */
  map<V>(read: (value: Field, key: string) => V): ReadonlyMap<string, V> {
    const object = this.object();
    const keys = Object.keys(object);
    if (keys.length === 0) return NOTHING;
    const entry = (key: string) => new Field(object[key], this.dialect, `${this.path}[${quote(key)}]`);
    return new Map(keys.sort(compareText).map((key) => [key, read(entry(key), key)]));
  }

  string(): string {
    if (this.isAbsent) return '';
    if (typeof this.value !== 'string') throw this.invalid('must be a string (put it in quotes)');
    if (LONE_SURROGATE.test(this.value)) throw this.invalid('must be valid Unicode');
    return this.value;
  }

  strings(): string[] {
    return this.list().map((item) => {
      if (item.isAbsent) throw item.invalid('must be a string, not null');
      return item.string();
    });
  }

  boolean(): boolean {
    if (this.isAbsent) return false;
    if (typeof this.value !== 'boolean') throw this.invalid('must be true or false');
    return this.value;
  }

  int64(): bigint {
    if (this.isAbsent) return 0n;
    const { value } = this;
    // Decoded protobuf holds Long objects, which print their digits.
    const printable = ['string', 'number', 'bigint'].includes(typeof value) || this.dialect === 'protobuf';
    const integer = printable ? parseInteger(String(value)) : undefined;
    if (integer === undefined) throw this.invalid('must be a whole number');
    if (BigInt.asIntN(64, integer) !== integer) throw this.invalid('does not fit a 64-bit integer');
    return integer;
  }

  natural(): bigint {
    const integer = this.int64();
    if (integer < 0n) throw this.invalid(`must not be negative, but is ${integer}`);
    return integer;
  }

  /** The content of a google.protobuf wrapper such as Int64Value, or undefined if it is unset. */
  unwrap(): Field | undefined {
    if (this.isAbsent) return undefined;
    return this.dialect === 'protobuf' ? new Field(this.get('value').value, this.dialect, this.path) : this;
  }

  /** `names` are in the order of their numbers. */
  enum<const Name extends string>(names: readonly Name[]): Name {
    const value = this.value ?? 0;
    const name = typeof value === 'number' ? names[value] : names.find((each) => each === value);
    if (name !== undefined) return name;
    const given = typeof value === 'string' ? quote(value) : typeof value === 'number' ? value : `a ${typeof value}`;
    throw this.invalid(`must be ${names.join(' or ')}, not ${given}`);
  }

  private object(): Readonly<Record<string, unknown>> {
    if (this.isAbsent) return {};
    if (typeof this.value !== 'object' || Array.isArray(this.value)) throw this.invalid('must be an object');
    return this.value as Record<string, unknown>;
  }
}
