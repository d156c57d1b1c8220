import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { Server, type Metadata } from '@grpc/grpc-js';
import type { ByteBudget, Caller, Exchange } from './exchange.js';
import { GrpcExchange, type GrpcCall } from './grpc-exchange.js';
import { addReflection, isReflection } from './reflection.js';

const EXCHANGE_ID = 'usher-exchange';

interface StreamHandling {
  _streamHandler(interceptors: never[], stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void;
}

/**
 * Hands each call to its unary handler, or else to grpc-js. Its public API takes only whole connections, which would shut
 * out REST on a connection that a proxy shares between both. This is the one use of a private method, and why its version is pinned.
 */
export class GrpcRouter {
  readonly server = new Server({ 'grpc.enable_channelz': 0 });
  /** By path. Each is called once the request has come. */
  readonly unaryHandlers = new Map<string, (exchange: GrpcExchange) => void>();
  private readonly exchanges = new Map<string, Exchange>();
  private lastId = 0;
  /** The services that reflection will list, once it is first asked. */
  private toReflect: string[] | undefined;

  constructor(private readonly budgetOf: (caller: Caller, headers: IncomingHttpHeaders) => ByteBudget) {}

  reflect(services: string[]): void {
    this.toReflect = services;
  }

  /** For a handler on `server`. Undefined if the stream has closed. */
  exchangeOf(call: { readonly metadata: Metadata }): Exchange | undefined {
    return this.exchanges.get(String(call.metadata.get(EXCHANGE_ID)[0]));
  }

  route(call: GrpcCall): void {
    const exchange = new GrpcExchange(call, this.budgetOf(call.caller, call.headers));
    const handler = this.unaryHandlers.get(call.headers[':path'] ?? '');
    if (handler) exchange.receive(handler.bind(null, exchange));
    else this.passOn(call, exchange);
  }

  private passOn({ stream, headers, isEndless, replyHeaders }: GrpcCall, exchange: GrpcExchange): void {
    if (isEndless && this.toReflect && isReflection(headers[':path'] ?? '')) {
      addReflection(this.server, this.toReflect);
      this.toReflect = undefined;
    }
    const id = String(++this.lastId);
    this.exchanges.set(id, exchange);
    stream.on('close', () => this.exchanges.delete(id));
    // The bytes of an endless stream are not held, so they are not counted.
    if (!isEndless) stream.on('data', exchange.hold.bind(exchange));

    const respond = stream.respond.bind(stream);
    stream.respond = (own, options) => {
      respond({ ...own, ...replyHeaders }, options);
    };
    // Only what grpc-js needs: it would print any header that it dislikes, and run a second deadline timer.
    const encoding = headers['grpc-encoding'];
    const needed = {
      ':path': headers[':path'],
      'content-type': headers['content-type'],
      [EXCHANGE_ID]: id,
      ...(encoding && { 'grpc-encoding': String(encoding).replace(/[^\w-]/g, '') }),
    };
    (this.server as unknown as StreamHandling)._streamHandler([], stream, needed);
  }
}
