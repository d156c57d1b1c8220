import type { OutgoingHttpHeaders } from 'node:http2';
import { HealthImplementation } from 'grpc-health-check';
import { NO_TIME_TO_WRITE } from '../allocator/call-state.js';
import type { LocalAllocator } from '../allocator/local-allocator.js';
import { asUsherError, type UsherError } from '../protocol/errors.js';
import { grpcStatus, type GrpcExchange } from '../net/transport/grpc-exchange.js';
import type { GrpcRouter } from '../net/transport/grpc-router.js';
import { Protos } from '../net/transport/protos.js';
import { isReflection } from '../net/transport/reflection.js';
import { codesFor } from '../net/transport/status.js';
import { CALL_OPTIONS, NOT_RUN_TRAILER, PUSHBACK_TRAILER } from '../protocol/call-options.js';
import { clientOf } from './access.js';
import type { CallRecords } from './call-records.js';
import { allowedMs } from './deadline.js';
import type { Calls, Handler } from './handlers.js';
import { ERROR_INFO_TYPE, errorInfos } from './replies.js';

const ALLOCATION = 'allocation.AllocationService';
const USHER = 'usher.v1.Usher';
const HEALTH = 'grpc.health.v1.Health';
// Many clients refuse trailers above 8 KiB, and then report neither code nor message.
const MAX_MESSAGE_BYTES = 3000;
const MAX_DETAILS_BYTES = 3000;

const protos = new Protos(['usher/v1/usher.proto', 'google/rpc/status.proto']);

export const ALLOCATE_PATH = `/${ALLOCATION}/Allocate`;
export const HEALTH_PATHS = [`/${HEALTH}/Check`, `/${HEALTH}/Watch`];

export const isEndlessRpc = (path: string): boolean => path === `/${HEALTH}/Watch` || isReflection(path);

function shortened(message: string): string {
  const wellFormed = (text: string) => Buffer.from(text).toString();
  let kept = wellFormed(message.slice(0, MAX_MESSAGE_BYTES));
  while (encodeURI(kept).length > MAX_MESSAGE_BYTES) kept = wellFormed(kept.slice(0, kept.length * 0.9));
  return kept.length < message.length ? `${kept}...` : kept;
}

const refusalTrailers = ({ wasNotRun, retryAfterMs }: UsherError): Record<string, string> => ({
  ...(wasNotRun && { [NOT_RUN_TRAILER]: 'true' }),
  ...(retryAfterMs !== undefined && { [PUSHBACK_TRAILER]: String(retryAfterMs) }),
});

function statusOf(error: UsherError, code: number): OutgoingHttpHeaders {
  const message = shortened(error.message);
  let bytes = 0;
  const details = errorInfos(error)
    .map((info) => ({ type_url: ERROR_INFO_TYPE, value: protos.encode('google.rpc.ErrorInfo', info) }))
    .filter(({ type_url, value }) => (bytes += type_url.length + value.length) + message.length <= MAX_DETAILS_BYTES);
  const status = details.length > 0 && protos.encode('google.rpc.Status', { code, message, details });
  return {
    ...grpcStatus(code, message),
    ...refusalTrailers(error),
    ...(status && { 'grpc-status-details-bin': status.toString('base64') }),
  };
}

const readDestination = protos.requestReader(ALLOCATION, 'Allocate', ['namespace', 'multiClusterSetting']);
const TURNED_AWAY = statusOf(NO_TIME_TO_WRITE, codesFor(NO_TIME_TO_WRITE.code).grpc);

/** Whether an Allocate call is refused from its bytes alone, which spares it the way through its handler. */
export type Door = (exchange: GrpcExchange) => boolean;

/** In a flood, it turns away the calls for this cluster alone that its queue has no time for. */
export function doorFor(local: Pick<LocalAllocator, 'flood' | 'turnsAway'>, record: CallRecords): Door {
  const namespaceOf = (message: Buffer) => {
    try {
      const request = readDestination(message);
      return request.get('multiClusterSetting').get('enabled').boolean()
        ? undefined
        : request.get('namespace').string();
    } catch {
      // The handler says what is wrong with it.
      return undefined;
    }
  };
  return (exchange) => {
    const { headers, caller, transitMs } = exchange;
    // By the end of a wait, the queue may be another.
    const message = local.flood.isOn && !headers[CALL_OPTIONS.waitMs.header] && exchange.plainMessage;
    if (!message) return false;
    const [namespace, ms] = [namespaceOf(message), allowedMs(headers)];
    if (!namespace || !(ms > 0) || !local.turnsAway(namespace, ms, transitMs)) return false;
    record.turnedAway(clientOf(caller), namespace, NO_TIME_TO_WRITE);
    return true;
  };
}

/** Serves the API, health and reflection. Returns a function that sets the health status. */
export function serveGrpc(
  router: GrpcRouter,
  api: Calls,
  { unallocatedStatus, door }: { readonly unallocatedStatus: number; readonly door: Door | undefined },
): (isServing: boolean) => void {
  for (const service of [ALLOCATION, USHER]) {
    for (const [name, { path, responseSerialize }] of Object.entries(protos.service(service))) {
      const read = protos.requestReader(service, name);
      const handler: Handler = api[name as keyof Calls];
      router.unaryHandlers.set(path, (exchange) => {
        if (name === 'Allocate' && door?.(exchange)) {
          exchange.fail(TURNED_AWAY);
          return;
        }
        handler(() => read(exchange.message()), exchange)
          .then((reply) => {
            exchange.send(responseSerialize(reply));
          })
          .catch((thrown: unknown) => {
            const error = asUsherError(thrown);
            const { grpc } = codesFor(error.code, unallocatedStatus);
            // With "no capacity" set to 200, Agones clients expect an empty response.
            if (grpc === 0) exchange.send(responseSerialize({}));
            else exchange.fail(statusOf(error, grpc));
          });
      });
    }
  }
  router.reflect([ALLOCATION, USHER, HEALTH]);

  const services = ['', ALLOCATION, USHER];
  const health = new HealthImplementation(Object.fromEntries(services.map((name) => [name, 'NOT_SERVING'])));
  health.addToServer(router.server);
  return (isServing) => {
    for (const name of services) health.setStatus(name, isServing ? 'SERVING' : 'NOT_SERVING');
  };
}
