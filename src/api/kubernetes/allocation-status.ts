import type { ErrorCode } from '../../protocol/errors.js';
import type { AllocationResponse } from '../../protocol/generated/allocation/AllocationResponse.js';
import type { Int64Value } from '../../protocol/generated/google/protobuf/Int64Value.js';

/** The errors that are results in this API. */
export const STATES: Partial<Record<ErrorCode, string>> = { NO_CAPACITY: 'UnAllocated', ABORTED: 'Contention' };

export interface AllocationStatus {
  readonly state: string;
  readonly gameServerName: string;
  readonly [field: string]: unknown;
}

const numberIn = (wrapper: Int64Value | null | undefined): bigint => BigInt(String(wrapper?.value ?? 0));

/** Go's encoder leaves out what is empty. */
const unlessEmpty = <T extends object | string>(value: T | undefined): T | undefined =>
  value && Object.keys(value).length > 0 ? value : undefined;

const converted = <V>(record: Record<string, V> = {}, convert: (value: V) => object) =>
  unlessEmpty(Object.fromEntries(Object.entries(record).map(([name, value]) => [name, convert(value)])));

export const allocatedStatus = (reply: AllocationResponse): AllocationStatus => ({
  state: 'Allocated',
  gameServerName: reply.gameServerName ?? '',
  ports: unlessEmpty(reply.ports),
  address: reply.address,
  addresses: unlessEmpty(reply.addresses),
  nodeName: unlessEmpty(reply.nodeName),
  source: reply.source,
  metadata: { labels: unlessEmpty(reply.metadata?.labels), annotations: unlessEmpty(reply.metadata?.annotations) },
  counters: converted(reply.counters, (each) => ({ count: numberIn(each.count), capacity: numberIn(each.capacity) })),
  lists: converted(reply.lists, (each) => ({ capacity: numberIn(each.capacity), values: each.values })),
});

export const unallocatedStatus = (state: string): AllocationStatus => ({ state, gameServerName: '', source: '' });
