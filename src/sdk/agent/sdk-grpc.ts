import type { handleClientStreamingCall, handleServerStreamingCall } from '@grpc/grpc-js';
import { asUsherError } from '../../protocol/errors.js';
import { grpcStatus, type GrpcExchange } from '../../net/transport/grpc-exchange.js';
import type { GrpcRouter } from '../../net/transport/grpc-router.js';
import { Protos } from '../../net/transport/protos.js';
import { addReflection } from '../../net/transport/reflection.js';
import { codesFor } from '../../net/transport/status.js';
import { LIFECYCLE_METHODS, TALLY_METHODS, type Method } from './methods.js';
import type { Sdk } from './sdk.js';

const SDK = 'agones.dev.sdk.SDK';
const BETA = 'agones.dev.sdk.beta.SDK';

/** A game keeps its connection for as long as it lives. */
export const SDK_LIMITS = { requestTimeoutMs: 10_000, idleTimeoutMs: Infinity, maxAgeMs: Infinity, graceMs: 10_000 };

export const isEndlessSdkPath = (path: string): boolean =>
  [`/${SDK}/Health`, `/${SDK}/WatchGameServer`, '/watch/gameserver'].includes(path);

function statusOf(thrown: unknown) {
  const { code, message } = asUsherError(thrown);
  return { code: codesFor(code).grpc, details: Buffer.from(message).toString() };
}

export function serveSdkGrpc(router: GrpcRouter, sdk: Sdk): void {
  const protos = new Protos(['agones/dev/sdk/sdk.proto', 'agones/dev/sdk/beta/beta.proto']);

  function serveUnary(service: string, methods: Record<string, Method>): void {
    for (const [name, { path, responseSerialize }] of Object.entries(protos.service(service))) {
      const [method, read] = [methods[name], protos.requestReader(service, name)];
      if (!method) continue;
      const answer = async (exchange: GrpcExchange) => {
        const message = exchange.message();
        exchange.send(responseSerialize(await sdk.call(name, exchange, (game) => method(game, read(message)))));
      };
      router.unaryHandlers.set(path, (exchange) => {
        answer(exchange).catch((thrown: unknown) => {
          const { code, details } = statusOf(thrown);
          exchange.fail(grpcStatus(code, details));
        });
      });
    }
  }

  const Health: handleClientStreamingCall<Buffer, object> = (call, reply) => {
    const exchange = router.exchangeOf(call);
    if (!exchange) return;
    const cut = (error: unknown) => {
      reply(statusOf(error));
    };
    sdk.health(exchange, { signal: exchange.signal, cut }).then((ping) => {
      call.on('data', ping).on('end', reply.bind(null, null, {}));
    }, cut);
  };

  const WatchGameServer: handleServerStreamingCall<Buffer, object> = (call) => {
    const exchange = router.exchangeOf(call);
    if (!exchange) return;
    const cut = (error: unknown) => call.emit('error', statusOf(error));
    const send = (message: object) =>
      new Promise<void>((resolve) => {
        if (!call.writableEnded) call.write(message, resolve);
      });
    sdk.watch(exchange, { signal: exchange.signal, cut }, () => send).catch(cut);
  };

  serveUnary(SDK, LIFECYCLE_METHODS);
  serveUnary(BETA, TALLY_METHODS);
  router.server.addService(protos.service(SDK), { Health, WatchGameServer });
  addReflection(router.server, [SDK, BETA]);
}
