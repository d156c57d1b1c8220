import type { IncomingMessage, ServerResponse } from 'node:http';
import { Http2ServerResponse, type Http2ServerRequest } from 'node:http2';
import { invalidBody } from '../../base/parsing/exact-json.js';
import { notRun, UsherError } from '../../protocol/errors.js';
import type { ByteBudget, Exchange, Caller } from './exchange.js';
import { onUnsentReply } from './unsent-reply.js';

export type HttpRequest = IncomingMessage | Http2ServerRequest;
export type HttpResponse = ServerResponse | Http2ServerResponse;

export const tooLarge = (limit: number): UsherError =>
  new UsherError('INVALID_ARGUMENT', `the request exceeds the limit of ${limit / 1024 / 1024} MiB`, {
    field: 'request',
  });

/** Some clients put a character set in that header, which does no harm. */
const COMPRESSION = /\b(?:gzip|deflate|br|zstd)\b/i;

/** One REST call, over HTTP/1.1 or HTTP/2. */
export class HttpExchange implements Exchange {
  readonly api = 'rest';
  readonly receivedAt = performance.now();
  readonly method: string;
  readonly path: string;
  readonly query: URLSearchParams;
  private readonly left = new AbortController();
  private bytes = 0;

  constructor(
    private readonly request: HttpRequest,
    readonly response: HttpResponse,
    readonly caller: Caller,
    readonly replyHeaders: Exchange['replyHeaders'],
  ) {
    const [path = '', ...query] = (request.url ?? '').split('?');
    this.method = request.method ?? '';
    this.path = path;
    this.query = new URLSearchParams(query.join('?'));
    response.once('close', () => {
      if (!response.writableEnded) this.left.abort();
    });
  }

  get headers(): Exchange['headers'] {
    return this.request.headers;
  }

  get signal(): AbortSignal {
    return this.left.signal;
  }

  requestBytes(): number {
    return this.bytes;
  }

  isOpen(): boolean {
    const { response } = this;
    if (response instanceof Http2ServerResponse) return !response.stream.closed && !response.stream.destroyed;
    return !response.destroyed && this.request.socket.writable;
  }

  /** Over HTTP/1.1, a reply goes to the operating system at once. */
  onUnsent(tell: () => void): void {
    if (this.response instanceof Http2ServerResponse) onUnsentReply(this.response.stream, tell);
  }

  /** After a refusal the rest is read and dropped, because a client that is cut off mid-send never sees the reply. */
  body(limit: number, budget: ByteBudget): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const compression = COMPRESSION.exec(this.headers['content-encoding']?.toString() ?? '')?.[0];
      let chunks: Buffer[] | undefined = compression ? undefined : [];
      if (compression) reject(invalidBody(`must not be compressed, but its content-encoding is ${compression}`));
      this.request.on('data', (chunk: Buffer) => {
        if (!chunks) return;
        this.bytes += chunk.length;
        const fits = budget.hold(chunk.length);
        chunks.push(chunk);
        if (fits && this.bytes <= limit) return;
        chunks = undefined;
        reject(fits ? tooLarge(limit) : notRun('overloaded: too many request bytes are waiting'));
      });
      this.request.on('end', () => {
        resolve(Buffer.concat(chunks ?? []));
      });
      this.request.on('error', () => undefined);
      this.response.once('close', () => {
        budget.release(this.bytes);
        chunks = undefined;
        reject(new UsherError('CANCELLED', 'the caller left before sending its whole request'));
      });
    });
  }

  sendJson(status: number, body: unknown, headers?: Record<string, string>): void {
    this.send(status, `${JSON.stringify(body)}\n`, headers);
  }

  send(status: number, text: string, headers?: Record<string, string>): void {
    if (!this.isOpen()) return;
    const response = this.response as ServerResponse;
    response.writeHead(status, {
      ...this.replyHeaders,
      'content-type': 'application/json',
      ...headers,
      'content-length': Buffer.byteLength(text),
    });
    // A stream that has been ended no longer reports that it was aborted.
    if (this.response instanceof Http2ServerResponse) response.write(text, () => response.end());
    else response.end(text);
  }
}
