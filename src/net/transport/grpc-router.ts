import { constants, type IncomingHttpHeaders, type OutgoingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { Server, status, type Metadata } from '@grpc/grpc-js';
import { MAX_REQUEST_BYTES } from '../../input/limits.js';
import type { ByteBudget, Exchange, Caller } from './exchange.js';
import { tooLarge } from './http-exchange.js';
import { addReflection, isReflection } from './reflection.js';
import { onUnsentReply } from './unsent-reply.js';

const EXCHANGE_ID = 'usher-exchange';
const OVERSIZE = {
  'grpc-status': status.INVALID_ARGUMENT,
  'grpc-message': encodeURI(tooLarge(MAX_REQUEST_BYTES).message),
};

/** Refuses some calls from their bytes alone, which spares them the way through grpc-js and their handler. */
export interface Door {
  isGuarding(headers: IncomingHttpHeaders): boolean;
  /** The trailers to end the call with, if so. */
  refusalOf(message: Buffer, call: GrpcCall): OutgoingHttpHeaders | undefined;
}

const FRAME_HEADER_BYTES = 5;
const isOneMessage = (chunk: Buffer) =>
  chunk.length >= FRAME_HEADER_BYTES && chunk[0] === 0 && chunk.readUInt32BE(1) === chunk.length - FRAME_HEADER_BYTES;

export interface GrpcCall extends Pick<Exchange, 'caller' | 'replyHeaders' | 'transitMs'> {
  readonly headers: IncomingHttpHeaders;
  readonly stream: ServerHttp2Stream;
  readonly isEndless: boolean;
}

interface StreamHandling {
  _streamHandler(interceptors: never[], stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void;
}

function amendReply(stream: ServerHttp2Stream, replyHeaders: Exchange['replyHeaders']): void {
  const respond = stream.respond.bind(stream);
  stream.respond = (headers = {}, options) => {
    // grpc-js cuts off a huge message, compressed or not, with the code that callers read as "no capacity".
    const isOversize =
      headers['grpc-status'] === status.RESOURCE_EXHAUSTED &&
      /^Received%20message/.test(String(headers['grpc-message']));
    respond({ ...headers, ...replyHeaders, ...(isOversize && OVERSIZE) }, options);
  };
}

/**
 * Hands single HTTP/2 streams to grpc-js. Its public API takes only whole connections, which would shut out REST on a
 * connection that a proxy shares between both. This is the one use of a private method, and why its version is pinned.
 */
export class GrpcRouter {
  readonly server = new Server({ 'grpc.enable_channelz': 0 });
  door: Door | undefined;
  private readonly exchanges = new Map<string, Exchange>();
  private lastId = 0;
  /** The services that reflection will list, once it is first asked. */
  private toReflect: string[] | undefined;

  constructor(private readonly budgetOf: (caller: Caller, headers: IncomingHttpHeaders) => ByteBudget) {}

  reflect(services: string[]): void {
    this.toReflect = services;
  }

  /** Undefined if the stream has closed. */
  exchangeOf(call: { readonly metadata: Metadata }): Exchange | undefined {
    return this.exchanges.get(String(call.metadata.get(EXCHANGE_ID)[0]));
  }

  route(call: GrpcCall): void {
    const { stream, headers, replyHeaders } = call;
    const { door } = this;
    const receivedAt = performance.now();
    if (!door?.isGuarding(headers)) {
      this.serve(call, receivedAt);
      return;
    }
    stream.once('readable', () => {
      const chunk = stream.read() as Buffer | null;
      if (stream.closed || stream.destroyed) return;
      const refusal = chunk && isOneMessage(chunk) && door.refusalOf(chunk.subarray(FRAME_HEADER_BYTES), call);
      if (refusal) {
        stream
          .resume()
          .respond({ ...replyHeaders, 'content-type': 'application/grpc', ...refusal }, { endStream: true });
        return;
      }
      if (chunk) stream.unshift(chunk);
      this.serve(call, receivedAt);
    });
  }

  /** The bytes of an endless stream are not held, so they are not counted. */
  private serve({ stream, headers, caller, isEndless, replyHeaders, transitMs }: GrpcCall, receivedAt: number): void {
    if (isEndless && this.toReflect && isReflection(headers[':path'] ?? '')) {
      addReflection(this.server, this.toReflect);
      this.toReflect = undefined;
    }
    const id = String(++this.lastId);
    const left = new AbortController();
    const isOpen = () => !stream.closed && !stream.destroyed;
    let bytes = 0;
    this.exchanges.set(id, {
      api: 'grpc',
      headers,
      replyHeaders,
      caller,
      receivedAt,
      transitMs,
      signal: left.signal,
      requestBytes: () => bytes,
      isOpen,
      onUnsent: onUnsentReply.bind(null, stream),
    });

    const budget = this.budgetOf(caller, headers);
    if (!isEndless) {
      stream.on('data', (chunk: Buffer) => {
        bytes += chunk.length;
        // Clients read this code as UNAVAILABLE, and know that the call did not run.
        if (!budget.hold(chunk.length)) stream.close(constants.NGHTTP2_REFUSED_STREAM);
      });
    }
    stream.on('close', () => {
      this.exchanges.delete(id);
      budget.release(bytes);
      if (isEndless || !stream.headersSent) left.abort();
    });

    amendReply(stream, replyHeaders);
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
