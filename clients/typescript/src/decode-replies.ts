import { UsherError } from './errors.js';
import type { AllocationResponse__Output } from './generated/allocation/AllocationResponse.js';
import type { Int64Value__Output } from './generated/google/protobuf/Int64Value.js';
import type { Grant__Output } from './generated/usher/v1/Grant.js';
import type { ListServersResponse__Output } from './generated/usher/v1/ListServersResponse.js';
import type { Allocation, Grant, ServerPage } from './types.js';

const mapValues = <V, W>(record: Record<string, V>, convert: (value: V) => W): Record<string, W> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, convert(value)]));
const unwrap = (wrapped: Int64Value__Output | null): bigint => BigInt(wrapped?.value ?? 0);

/** JSON.stringify throws on a bigint. These come out as strings, as they do over REST. */
function toJSON(this: Record<string, unknown>) {
  return mapValues(this, (value) => (typeof value === 'bigint' ? String(value) : value));
}
const forJson = <T extends object>(status: T): T => Object.defineProperty(status, 'toJSON', { value: toJSON });

const decodeStatus = ({
  metadata,
  counters,
  lists,
}: Pick<AllocationResponse__Output, 'metadata' | 'counters' | 'lists'>) => ({
  metadata: metadata ?? { labels: {}, annotations: {} },
  counters: mapValues(counters, ({ count, capacity }) => forJson({ count: unwrap(count), capacity: unwrap(capacity) })),
  lists: mapValues(lists, ({ values, capacity }) => forJson({ values, capacity: unwrap(capacity) })),
});

export const decodeAllocation = (wire: AllocationResponse__Output): Allocation => ({ ...wire, ...decodeStatus(wire) });

export function decodeGrant({ allocation, ...facts }: Grant__Output): Grant {
  if (!allocation) throw new UsherError('INTERNAL', 'the reply names no server');
  return { allocation: decodeAllocation(allocation), ...facts };
}

export const decodeServerPage = ({ servers, nextPageToken }: ListServersResponse__Output): ServerPage => ({
  servers: servers.map((server) => ({ ...server, ...decodeStatus(server) })),
  nextPageToken,
});
