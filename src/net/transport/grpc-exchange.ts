import { constants, type IncomingHttpHeaders, type OutgoingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { unzipSync } from 'node:zlib';
import { MAX_REQUEST_BYTES } from '../../input/limits.js';
import { quote, UsherError } from '../../protocol/errors.js';
import type { ByteBudget, Caller, Exchange } from './exchange.js';
import { tooLarge } from './http-exchange.js';
import { onUnsentReply } from './unsent-reply.js';

/** Before each message: whether it is compressed, and its length. */
const PREFIX_BYTES = 5;
const COMPRESSIONS = ['gzip', 'deflate'];
const REPLY_HEADERS = { 'content-type': 'application/grpc+proto', 'grpc-accept-encoding': 'identity,deflate,gzip' };
const OK = { 'grpc-status': 0 };

export interface GrpcCall extends Pick<Exchange, 'caller' | 'replyHeaders' | 'transitMs'> {
  readonly headers: IncomingHttpHeaders;
  readonly stream: ServerHttp2Stream;
  readonly isEndless: boolean;
}

/** The trailers of a call that has failed. */
export const grpcStatus = (code: number, message: string): OutgoingHttpHeaders => ({
  'grpc-status': code,
  'grpc-message': encodeURI(Buffer.from(message).toString()),
});

/** A message as it is sent, uncompressed. */
export function framed(message: Uint8Array): Buffer {
  const frame = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
  frame.writeUInt32BE(message.length, frame.writeUInt8(0));
  frame.set(message, PREFIX_BYTES);
  return frame;
}

/** It blocks for a few milliseconds at most. In the thread pool, thousands of requests could grow side by side, uncounted. */
function decompressed(message: Buffer, encoding: string): Buffer {
  if (!COMPRESSIONS.includes(encoding))
    throw new UsherError('UNIMPLEMENTED', `grpc-encoding must be gzip or deflate, not ${quote(encoding)}`);
  try {
    return unzipSync(message, { maxOutputLength: MAX_REQUEST_BYTES });
  } catch (error) {
    if (error instanceof RangeError) throw tooLarge(MAX_REQUEST_BYTES);
    throw new UsherError('INVALID_ARGUMENT', `the request is not valid ${encoding}`, { field: 'request' });
  }
}

function sendOk(this: ServerHttp2Stream): void {
  this.sendTrailers(OK);
}

/** One gRPC call. grpc-js handles streams of messages. A single one needs none of its machinery, and is handled here. */
export class GrpcExchange implements Exchange {
  readonly api = 'grpc';
  readonly receivedAt = performance.now();
  readonly headers: IncomingHttpHeaders;
  readonly caller: Caller;
  readonly replyHeaders: Exchange['replyHeaders'];
  readonly transitMs: number | undefined;
  private readonly stream: ServerHttp2Stream;
  private readonly left = new AbortController();
  private bytes = 0;
  private decompressedBytes: number | undefined;
  /** Undefined if it is too large. */
  private request: Buffer | undefined;

  constructor(
    call: GrpcCall,
    private readonly budget: ByteBudget,
  ) {
    this.headers = call.headers;
    this.caller = call.caller;
    this.replyHeaders = call.replyHeaders;
    this.transitMs = call.transitMs;
    this.stream = call.stream.on('close', () => {
      budget.release(this.bytes);
      if (call.isEndless || !this.stream.headersSent) this.left.abort();
    });
  }

  get signal(): AbortSignal {
    return this.left.signal;
  }

  /** The request's message, if that takes no work and cannot fail. */
  get plainMessage(): Buffer | undefined {
    return this.request?.[0] === 0 ? this.wholeMessage : undefined;
  }

  requestBytes(): number {
    return this.decompressedBytes ?? this.bytes;
  }

  isOpen(): boolean {
    return !this.stream.closed && !this.stream.destroyed;
  }

  onUnsent(tell: () => void): void {
    onUnsentReply(this.stream, tell);
  }

  /** Counts bytes of the request against the budget. */
  hold(chunk: Buffer): void {
    this.bytes += chunk.length;
    // Clients read this code as UNAVAILABLE, and know that the call did not run.
    if (!this.budget.hold(chunk.length)) this.stream.close(constants.NGHTTP2_REFUSED_STREAM);
  }

  /** Calls back once the request has come whole, or has turned out too large. The rest is then read and dropped. */
  receive(received: () => void): void {
    let chunks: Buffer[] | undefined = [];
    const finish = () => {
      chunks = undefined;
      if (this.isOpen()) received();
    };
    this.stream.on('data', (chunk: Buffer) => {
      if (!chunks?.push(chunk)) return;
      this.hold(chunk);
      if (this.bytes > PREFIX_BYTES + MAX_REQUEST_BYTES) finish();
    });
    this.stream.on('end', () => {
      if (!chunks) return;
      this.request = Buffer.concat(chunks);
      finish();
    });
  }

  /** Throws an UsherError if the request is no single message. */
  message(): Buffer {
    if (!this.request) throw tooLarge(MAX_REQUEST_BYTES);
    const message = this.wholeMessage;
    if (!message) throw new UsherError('UNIMPLEMENTED', 'the call must have exactly one whole message');
    const encoding = this.headers['grpc-encoding']?.toString() ?? 'identity';
    if (this.request[0] === 0 || encoding === 'identity') return message;
    const full = decompressed(message, encoding);
    this.decompressedBytes = full.length;
    return full;
  }

  send(message: Uint8Array): void {
    if (!this.isOpen()) return;
    const { stream } = this;
    stream.on('wantTrailers', sendOk).respond(this.headersWith(undefined), { waitForTrailers: true });
    // A stream that has been ended no longer reports that it was aborted.
    stream.write(framed(message), () => stream.end());
  }

  fail(trailers: OutgoingHttpHeaders): void {
    if (this.isOpen()) this.stream.respond(this.headersWith(trailers), { endStream: true });
  }

  private get wholeMessage(): Buffer | undefined {
    const { request } = this;
    const isWhole =
      request && request.length >= PREFIX_BYTES && request.readUInt32BE(1) === request.length - PREFIX_BYTES;
    return isWhole ? request.subarray(PREFIX_BYTES) : undefined;
  }

  private headersWith(more: OutgoingHttpHeaders | undefined): OutgoingHttpHeaders {
    return Object.assign({}, REPLY_HEADERS, this.replyHeaders, more);
  }
}
