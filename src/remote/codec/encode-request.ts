import type { RequestOf } from '../../protocol/calls.js';
import { invalid } from '../../protocol/errors.js';
import type { AllocationRequest } from '../../protocol/generated/allocation/AllocationRequest.js';

// Protobuf encoding turns a bad integer or a misspelt enum into 0, and drops a misspelt field. So check first.
type Encoder = (value: unknown, path: string) => unknown;

const isAbsent = (value: unknown): value is null | undefined => value === undefined || value === null;

function entriesOf(value: unknown, path: string): [string, unknown][] {
  if (typeof value !== 'object' || value === null || Symbol.iterator in value) {
    throw invalid(path || 'request', 'must be a plain object');
  }
  return Object.entries(value);
}

const string: Encoder = (value, path) => {
  if (isAbsent(value)) throw invalid(path, `must be a string, not ${String(value)}`);
  if (typeof value !== 'string') throw invalid(path, 'must be a string (put it in quotes)');
  if (/\p{Surrogate}/u.test(value)) throw invalid(path, 'must be valid Unicode');
  return value;
};

/** On the wire, an empty value asks for nothing. A player id that went missing would then match anyone's server. */
const soughtValue: Encoder = (value, path) => {
  if (isAbsent(value) || value === '')
    throw invalid(path, 'must not be undefined or empty; to match any server, leave it out');
  return string(value, path);
};

const time: Encoder = (value, path) => {
  if (!(value instanceof Date)) return string(value, path);
  if (Number.isNaN(value.getTime())) throw invalid(path, 'must be a valid Date');
  return value.toISOString();
};

const pageSize: Encoder = (value, path) => Math.min(Math.max(Number(int64(value, path)), -1), 2 ** 31 - 1);

const boolean: Encoder = (value, path) => {
  if (typeof value !== 'boolean') throw invalid(path, 'must be true or false');
  return value;
};

const int64: Encoder = (value, path) => {
  const isExact = typeof value === 'bigint' || typeof value === 'string' || Number.isSafeInteger(value);
  const digits = isExact ? String(value) : '';
  if (!/^-?\d+$/.test(digits) || BigInt.asIntN(64, BigInt(digits)) !== BigInt(digits)) {
    throw invalid(path, 'must be a whole number that fits 64 bits; above 2^53, a bigint or a string');
  }
  return digits;
};

export const OPERATORS = ['In', 'NotIn', 'Exists', 'DoesNotExist'];

const oneOf =
  (...names: string[]): Encoder =>
  (value, path) => {
    const number = typeof value === 'number' ? value : names.indexOf(value as string);
    if (names[number] === undefined) throw invalid(path, `must be ${names.join(' or ')}, not ${String(value)}`);
    return number;
  };

const wrapped =
  (inner: Encoder): Encoder =>
  (value, path) => ({ value: inner(value, path) });

const listOf =
  (item: Encoder): Encoder =>
  (value, path) => {
    if (!Array.isArray(value)) throw invalid(path, 'must be a list');
    return Array.from(value, (each, index) => item(each, `${path}[${index}]`));
  };

const mapOf =
  (item: Encoder): Encoder =>
  (value, path) =>
    Object.fromEntries(
      entriesOf(value, path).map(([key, each]) => [key, item(each, `${path}[${JSON.stringify(key)}]`)]),
    );

const message =
  (fields: Record<string, Encoder>): Encoder =>
  (value, path) => {
    if (value === undefined && path) throw invalid(path, 'must not be undefined');
    const encoded: Record<string, unknown> = {};
    for (const [name, each] of entriesOf(value ?? {}, path)) {
      const encoder = Object.hasOwn(fields, name) ? fields[name] : undefined;
      if (!encoder) {
        throw invalid(
          path || 'request',
          `unknown field ${JSON.stringify(name)}; the fields are ${Object.keys(fields).join(', ')}`,
        );
      }
      if (!isAbsent(each) || encoder === soughtValue) encoded[name] = encoder(each, path ? `${path}.${name}` : name);
    }
    return encoded;
  };

const metadata = message({ labels: mapOf(string), annotations: mapOf(string) });

const selector = message({
  matchLabels: mapOf(string),
  matchExpressions: listOf(message({ key: string, operator: oneOf(...OPERATORS), values: listOf(string) })),
  gameServerState: oneOf('READY', 'ALLOCATED'),
  counters: mapOf(message({ minCount: int64, maxCount: int64, minAvailable: int64, maxAvailable: int64 })),
  lists: mapOf(message({ containsValue: soughtValue, minAvailable: int64, maxAvailable: int64 })),
});

const multiClusterSetting = message({ enabled: boolean, policySelector: message({ matchLabels: mapOf(string) }) });

const request = message({
  namespace: string,
  gameServerSelectors: listOf(selector),
  scheduling: oneOf('Packed', 'Distributed'),
  priorities: listOf(message({ type: oneOf('Counter', 'List'), key: string, order: oneOf('Ascending', 'Descending') })),
  metadata,
  counters: mapOf(message({ action: wrapped(string), amount: wrapped(int64), capacity: wrapped(int64) })),
  lists: mapOf(message({ addValues: listOf(string), deleteValues: listOf(string), capacity: wrapped(int64) })),
  multiClusterSetting,
  requiredGameServerSelector: selector,
  preferredGameServerSelectors: listOf(selector),
  metaPatch: metadata,
});

/** An AllocationRequest in the form that proto-loader serialises. */
export const encodeRequest = (value: unknown): AllocationRequest => request(value, '') as AllocationRequest;

const GRANT_FIELDS = { namespace: string, idempotencyKey: string, gameServerName: string, multiClusterSetting };
const REQUESTS = {
  GetGrant: message({ ...GRANT_FIELDS, peek: boolean }),
  Confirm: message(GRANT_FIELDS),
  Release: message({ ...GRANT_FIELDS, keepServer: boolean }),
  GiveBack: message({ ...GRANT_FIELDS, callId: string }),
  FindGrant: message({ ...GRANT_FIELDS, waits: boolean }),
  Close: message({ namespace: string, gameServerName: string, nodeName: string, undo: boolean }),
  GetCapacity: message({ namespace: string }),
  ListServers: message({
    namespace: string,
    gameServerName: string,
    nodeName: string,
    labelSelector: string,
    state: string,
    list: soughtValue,
    containsValue: soughtValue,
    allocatedBefore: time,
    pageSize,
    pageToken: string,
  }),
};

export const encodeQuestion = <Name extends keyof typeof REQUESTS>(name: Name, value: unknown) =>
  REQUESTS[name](value, '') as RequestOf<Name>;
