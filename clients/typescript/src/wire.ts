import { fileURLToPath } from 'node:url';
import { status, type ServiceError } from '@grpc/grpc-js';
import {
  loadSync,
  type MessageTypeDefinition,
  type MethodDefinition,
  type ServiceDefinition,
} from '@grpc/proto-loader';
import { UsherError, type ErrorCode } from './errors.js';
import type { Allocation, Shortfall } from './types.js';

export const NO_CAPACITY = 'there is no available GameServer to allocate';
/** What Agones sends for an invalid request, although it is no gRPC code. */
const UNPROCESSABLE = 422;

const definitions = loadSync(['usher/v1/usher.proto', 'google/rpc/status.proto', 'grpc/health/v1/health.proto'], {
  includeDirs: [fileURLToPath(new URL('../proto', import.meta.url))],
  keepCase: true,
  longs: String,
  enums: String,
  defaults: true,
});

export type Method = MethodDefinition<object, object>;

function method(service: string, name: string): Method {
  const found = (definitions[service] as ServiceDefinition)[name];
  if (!found) throw new Error(`${service} has no method ${name}`);
  return found;
}

export const METHODS = {
  allocate: method('allocation.AllocationService', 'Allocate'),
  capacity: method('usher.v1.Usher', 'GetCapacity'),
  dryRun: method('usher.v1.Usher', 'DryRun'),
  findGrant: method('usher.v1.Usher', 'FindGrant'),
  giveBack: method('usher.v1.Usher', 'GiveBack'),
  checkHealth: method('grpc.health.v1.Health', 'Check'),
  watchHealth: method('grpc.health.v1.Health', 'Watch'),
};

type Wrapped = { value: string } | null;

export interface WireAllocation extends Omit<Allocation, 'metadata' | 'counters' | 'lists'> {
  metadata?: Allocation['metadata'] | null;
  counters: Record<string, { count: Wrapped; capacity: Wrapped }>;
  lists: Record<string, { values: string[]; capacity: Wrapped }>;
}

const mapValues = <V, W>(record: Record<string, V>, convert: (value: V) => W): Record<string, W> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, convert(value)]));
const unwrap = (wrapped: Wrapped): bigint => BigInt(wrapped?.value ?? 0);

export const decodeAllocation = (wire: WireAllocation): Allocation => ({
  ...wire,
  metadata: wire.metadata ?? { labels: {}, annotations: {} },
  counters: mapValues(wire.counters, ({ count, capacity }) => ({ count: unwrap(count), capacity: unwrap(capacity) })),
  lists: mapValues(wire.lists, ({ values, capacity }) => ({ values, capacity: unwrap(capacity) })),
});

function shortfallsOf({ metadata }: ServiceError): Shortfall[] {
  const decode = (type: string, bytes: Buffer): unknown =>
    (definitions[type] as MessageTypeDefinition<object, object>).deserialize(bytes);
  const [bytes] = metadata.get('grpc-status-details-bin');
  try {
    if (!Buffer.isBuffer(bytes)) return [];
    const { details } = decode('google.rpc.Status', bytes) as { details: { type_url: string; value: Buffer }[] };
    return details
      .filter(({ type_url }) => type_url.endsWith('/google.rpc.ErrorInfo'))
      .map(({ value }) => (decode('google.rpc.ErrorInfo', value) as { metadata: Record<string, string> }).metadata)
      .map(({ selector = '', matchedLabels, ruledOut = '{}' }) => ({
        selector,
        matchedLabels: Number(matchedLabels),
        ruledOut: JSON.parse(ruledOut) as Record<string, number>,
      }));
  } catch {
    // The details only explain; the message says the same.
    return [];
  }
}

export function decodeError(error: ServiceError): UsherError {
  const { details: message } = error;
  if (message.startsWith(NO_CAPACITY)) {
    return new UsherError('NO_CAPACITY', message, { shortfalls: shortfallsOf(error) });
  }
  const number: number = error.code;
  const name = number === UNPROCESSABLE ? 'INVALID_ARGUMENT' : (status[error.code] as ErrorCode | undefined);
  const code = name ?? 'UNKNOWN';
  const wasNeverSent = /^No connection established|Waiting for LB pick|REFUSED_STREAM|Stream refused/.test(message);
  const isAmbiguous = ['UNAVAILABLE', 'CANCELLED', 'DEADLINE_EXCEEDED', 'INTERNAL', 'UNKNOWN'].includes(code);
  return new UsherError(code, message, { outcomeUnknown: isAmbiguous && !wasNeverSent });
}
