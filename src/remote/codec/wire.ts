import { fileURLToPath } from 'node:url';
import { status, type ServiceError } from '@grpc/grpc-js';
import { loadSync, type MessageTypeDefinition, type MethodDefinition } from '@grpc/proto-loader';
import { NOT_RUN_TRAILER, PUSHBACK_TRAILER } from '../../protocol/call-options.js';
import { NO_CAPACITY_PREFIX, REASONS, UsherError, type ErrorCode, type Reason } from '../../protocol/errors.js';
import type { AllocationServiceDefinition } from '../../protocol/generated/allocation/AllocationService.js';
import type { ErrorInfo__Output } from '../../protocol/generated/google/rpc/ErrorInfo.js';
import type { Status__Output } from '../../protocol/generated/google/rpc/Status.js';
import type { HealthDefinition } from '../../protocol/generated/grpc/health/v1/Health.js';
import type { UsherDefinition } from '../../protocol/generated/usher/v1/Usher.js';
import type { Shortfall } from '../../protocol/types.js';

/** What Agones sends for an invalid request, although it is no gRPC code. */
const UNPROCESSABLE = 422;

export type Method<Request, Reply> = MethodDefinition<Request, never, unknown, Reply>;

interface Definitions extends Record<string, unknown> {
  readonly 'allocation.AllocationService': AllocationServiceDefinition;
  readonly 'usher.v1.Usher': UsherDefinition;
  readonly 'grpc.health.v1.Health': HealthDefinition;
}

let loaded: Definitions | undefined;

/** Loaded at the first call, which a server without other clusters never makes. */
const definitions = (): Definitions =>
  (loaded ??= loadSync(['usher/v1/usher.proto', 'google/rpc/status.proto', 'grpc/health/v1/health.proto'], {
    includeDirs: [fileURLToPath(new URL('../../../proto', import.meta.url))],
    keepCase: true,
    longs: String,
    enums: String,
    defaults: true,
  }) as unknown as Definitions);

export const allocationService = () => definitions()['allocation.AllocationService'];
export const usherService = () => definitions()['usher.v1.Usher'];
export const healthService = () => definitions()['grpc.health.v1.Health'];

function errorInfosOf({ metadata }: ServiceError): ErrorInfo__Output[] {
  const decode = (type: string, bytes: Buffer): unknown =>
    (definitions()[type] as MessageTypeDefinition<object, object>).deserialize(bytes);
  const [bytes] = metadata.get('grpc-status-details-bin');
  if (!Buffer.isBuffer(bytes)) return [];
  return (decode('google.rpc.Status', bytes) as Status__Output).details
    .filter(({ type_url }) => type_url.endsWith('/google.rpc.ErrorInfo'))
    .map(({ value }) => decode('google.rpc.ErrorInfo', value) as ErrorInfo__Output);
}

function detailsOf(error: ServiceError): { shortfalls: Shortfall[]; reason?: Reason | undefined } {
  try {
    const infos = errorInfosOf(error);
    const shortfalls = infos.flatMap(({ metadata: { selector, matchedLabels, ruledOut = '{}' } }) =>
      selector === undefined
        ? []
        : { selector, matchedLabels: Number(matchedLabels), ruledOut: JSON.parse(ruledOut) as Record<string, number> },
    );
    return { shortfalls, reason: REASONS.find((each) => infos.some(({ reason }) => reason === each)) };
  } catch {
    // The code still holds without them.
    return { shortfalls: [] };
  }
}

export function decodeError(error: ServiceError): UsherError {
  const { details: message } = error;
  const { shortfalls, reason } = detailsOf(error);
  // Its code is a setting, and Agones sends no details.
  if (message.startsWith(NO_CAPACITY_PREFIX)) return new UsherError('NO_CAPACITY', message, { shortfalls });
  const number: number = error.code;
  const name = number === UNPROCESSABLE ? 'INVALID_ARGUMENT' : (status[error.code] as ErrorCode | undefined);
  const code = name ?? 'UNKNOWN';
  // grpc-js says what became of a connection only in words.
  const wasCutOff = code === 'INTERNAL' && /RST_STREAM|Write error/.test(message);
  const wasNeverSent = /^No connection established|Waiting for LB pick|REFUSED_STREAM|Stream refused/.test(message);
  const wasNotRun = error.metadata.get(NOT_RUN_TRAILER).length > 0;
  const isAmbiguous = ['UNAVAILABLE', 'CANCELLED', 'DEADLINE_EXCEEDED', 'INTERNAL', 'UNKNOWN'].includes(code);
  const outcomeUnknown = isAmbiguous && !wasNeverSent && !wasNotRun;
  const pushbackMs = Number(error.metadata.get(PUSHBACK_TRAILER)[0]);
  const retryAfterMs = pushbackMs >= 0 ? pushbackMs : undefined;
  return new UsherError(wasCutOff ? 'UNAVAILABLE' : code, message, { outcomeUnknown, retryAfterMs, wasNotRun, reason });
}
