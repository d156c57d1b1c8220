import { Metadata, type handleUnaryCall } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import { NO_TIME_TO_WRITE } from '../allocator/call-state.js';
import type { LocalAllocator } from '../allocator/local-allocator.js';
import { asUsherError, type UsherError } from '../protocol/errors.js';
import { MAX_REQUEST_BYTES } from '../input/limits.js';
import type { Door, GrpcRouter } from '../net/transport/grpc-router.js';
import { tooLarge } from '../net/transport/http-exchange.js';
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

function statusOf(error: UsherError, code: number): object {
  const message = shortened(error.message);
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(refusalTrailers(error))) metadata.set(name, value);
  let bytes = 0;
  const details = errorInfos(error)
    .map((info) => ({ type_url: ERROR_INFO_TYPE, value: protos.encode('google.rpc.ErrorInfo', info) }))
    .filter(({ type_url, value }) => (bytes += type_url.length + value.length) + message.length <= MAX_DETAILS_BYTES);
  if (details.length > 0) {
    metadata.set('grpc-status-details-bin', protos.encode('google.rpc.Status', { code, message, details }));
  }
  return { code, details: message, metadata };
}

const readDestination = protos.requestReader(ALLOCATION, 'Allocate', ['namespace', 'multiClusterSetting']);
const TURNED_AWAY = {
  'grpc-status': codesFor(NO_TIME_TO_WRITE.code).grpc,
  'grpc-message': encodeURI(NO_TIME_TO_WRITE.message),
  ...refusalTrailers(NO_TIME_TO_WRITE),
};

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
  return {
    // By the end of a wait, the queue may be another.
    isGuarding: (headers) =>
      local.flood.isOn && headers[':path'] === `/${ALLOCATION}/Allocate` && !headers[CALL_OPTIONS.waitMs.header],
    refusalOf(message, { headers, caller, transitMs }) {
      const [namespace, ms] = [namespaceOf(message), allowedMs(headers)];
      if (!namespace || !(ms > 0) || !local.turnsAway(namespace, ms, transitMs)) return undefined;
      record.turnedAway(clientOf(caller), namespace, NO_TIME_TO_WRITE);
      return TURNED_AWAY;
    },
  };
}

/** Serves the API, health and reflection. Returns a function that sets the health status. */
export function serveGrpc(router: GrpcRouter, api: Calls, unallocatedStatus: number): (isServing: boolean) => void {
  const unary = (service: string, method: string, handler: Handler): handleUnaryCall<Buffer, object> => {
    const read = protos.requestReader(service, method);
    return (call, reply) => {
      const exchange = router.exchangeOf(call);
      if (!exchange) return;
      const input = () => {
        if (call.request.length > MAX_REQUEST_BYTES) throw tooLarge(MAX_REQUEST_BYTES);
        return read(call.request);
      };
      handler(input, exchange).then(
        (response) => {
          reply(null, response);
        },
        (thrown: unknown) => {
          const error = asUsherError(thrown);
          const { grpc } = codesFor(error.code, unallocatedStatus);
          // With "no capacity" set to 200, Agones clients expect an empty response.
          if (grpc === 0) reply(null, {});
          else reply(statusOf(error, grpc));
        },
      );
    };
  };
  for (const service of [ALLOCATION, USHER]) {
    const methods = protos.service(service);
    const handlers = Object.keys(methods).map(
      (name) => [name, unary(service, name, api[name as keyof Calls])] as const,
    );
    router.server.addService(methods, Object.fromEntries(handlers));
  }
  router.reflect([ALLOCATION, USHER, HEALTH]);

  const services = ['', ALLOCATION, USHER];
  const health = new HealthImplementation(Object.fromEntries(services.map((name) => [name, 'NOT_SERVING'])));
  health.addToServer(router.server);
  return (isServing) => {
    for (const name of services) health.setStatus(name, isServing ? 'SERVING' : 'NOT_SERVING');
  };
}
