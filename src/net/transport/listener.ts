import http, { type IncomingMessage } from 'node:http';
import http2, { type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import net, { type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import tls, { TLSSocket } from 'node:tls';
import type { Gate } from '../tls/gate.js';
import { chainOf, identityOf } from '../tls/identity.js';
import { STRANGER } from '../tls/tokens.js';
import { Bearers, type BearerRules } from './bearers.js';
import { bind, type Binding } from './bind.js';
import { Connection, type ConnectionLimits } from './connection.js';
import { Crowd } from './crowd.js';
import type { Caller } from './exchange.js';
import type { GrpcRouter } from './grpc-router.js';
import { HttpExchange, type HttpRequest, type HttpResponse } from './http-exchange.js';
import { SESSION_OPTIONS } from './session-options.js';
import { Transit } from './transit.js';
import { WebSocketOnlyRequest } from './watch-socket.js';

const SWEEP_MS = 250;
const MOST_HANDSHAKES = 4096;
const HTTP2_PREFACE = 'PRI * HTTP/2';
/** A peer that has vanished is found out by this, since a quiet connection is kept for long. */
const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 };

const NO_GRPC_HERE = {
  'content-type': 'application/grpc',
  'grpc-status': 12,
  'grpc-message': 'this port serves only REST',
};

/** "certificate": a client showed one, and it was refused. Scanners of the internet cause the others. */
export const REFUSAL_REASONS = ['certificate', 'other'] as const;
export type RefusalReason = (typeof REFUSAL_REASONS)[number];

export interface ListenerSetup {
  readonly limits: ConnectionLimits;
  /** Absent for plaintext. */
  readonly gate?: Gate | undefined;
  readonly bearers?: BearerRules;
  readonly isHttp1Only?: boolean;
  /** For HTTP/1.1, if it is not Node's 16 KiB. */
  readonly maxHeaderBytes?: number;
  /** If it is not `limits.requestTimeoutMs`. */
  readonly handshakeTimeoutMs?: number;
  readonly grpc?: GrpcRouter | undefined;
  readonly rest?: ((exchange: HttpExchange) => void) | undefined;
  readonly upgrade?: (request: IncomingMessage, socket: Socket, head: Buffer, caller: Caller) => void;
  /** Sent with every reply. */
  readonly replyHeaders?: (caller: Caller) => Record<string, string>;
  /** Whether this caller's connections are kept, whatever their age. */
  readonly isAgeless?: (caller: Caller) => boolean;
  /** Whether calls to this path are streams that last as long as the caller likes. */
  readonly isEndless: (path: string) => boolean;
  /** How long a call with these headers may take. Its connection is not closed for its age before then. */
  readonly timeoutOf?: (headers: IncomingHttpHeaders) => number;
  /** Told of each connection before its first call. Returning false refuses it. */
  readonly admit?: (caller: Caller, socket: Socket) => boolean;
  /** Told why TLS refused a connection. */
  readonly refused?: (address: string, cause: string, reason?: RefusalReason) => void;
}

const addressOf = (socket: Socket): string => (socket.remoteAddress ?? '').replace(/^::ffff:(?=\d+\.)/, '');

/** Calls back with whether the first bytes begin HTTP/2, and leaves them to be read again. */
function sniff(socket: Socket, decided: (isHttp2: boolean) => void, seen = Buffer.alloc(0)): void {
  socket.once('data', (chunk: Buffer) => {
    const bytes = Buffer.concat([seen, chunk]);
    const start = bytes.toString('latin1', 0, HTTP2_PREFACE.length);
    if (start !== HTTP2_PREFACE && HTTP2_PREFACE.startsWith(start)) sniff(socket, decided, bytes);
    else {
      socket.pause().unshift(bytes);
      decided(start === HTTP2_PREFACE);
    }
  });
}

/** One port, with or without TLS, that serves gRPC, REST or both. HTTP/2 is routed stream by stream. */
export class Listener {
  private readonly server: net.Server;
  private readonly http1: http.Server;
  private readonly connections = new Map<Socket, Connection>();
  private readonly sweeper: NodeJS.Timeout;
  private readonly bearers: Bearers | undefined;

  constructor(private readonly setup: ListenerSetup) {
    const { gate, limits, bearers } = setup;
    this.bearers = bearers && new Bearers(bearers);
    this.server = gate ? this.secureServer(gate) : net.createServer(SOCKET_OPTIONS, this.accept);
    this.http1 = this.http1Server(limits);
    this.sweeper = setInterval(() => {
      const now = performance.now();
      for (const connection of this.connections.values()) connection.sweep(now);
    }, SWEEP_MS).unref();
  }

  get connectionCount(): number {
    return this.connections.size;
  }

  listen(binding: Binding): Promise<number> {
    return bind(this.server, binding);
  }

  /** Stops accepting, and resolves once every call under way has been answered or has used up its grace. */
  async drain(): Promise<void> {
    this.server.close();
    for (const connection of this.connections.values()) connection.retire();
    while (this.connections.size > 0) await sleep(20);
  }

  close(): void {
    clearInterval(this.sweeper);
    this.server.close();
    this.http1.close();
    for (const connection of this.connections.values()) connection.destroy();
  }

  private secureServer(gate: Gate): tls.Server {
    const { limits, refused, isHttp1Only, handshakeTimeoutMs = limits.requestTimeoutMs } = this.setup;
    const server = tls.createServer({
      ...gate.context,
      requestCert: gate.wantsClientCertificate,
      // The gate verifies instead, before a single byte of a request is read.
      rejectUnauthorized: false,
      ALPNProtocols: isHttp1Only ? ['http/1.1'] : ['h2', 'http/1.1'],
      handshakeTimeout: handshakeTimeoutMs,
      ...SOCKET_OPTIONS,
    });
    // Node does not say which TCP socket a TLS one came from, but the two have the same ends.
    const endsOf = ({ remoteAddress, remotePort, localAddress }: Socket) =>
      `${remoteAddress} ${remotePort} ${localAddress}`;
    const handshakes = new Crowd<string>(MOST_HANDSHAKES);
    server.on('connection', (socket: Socket) => {
      const ends = endsOf(socket);
      socket.once('close', handshakes.delete.bind(handshakes, ends));
      handshakes.add(ends, () => {
        refused?.(addressOf(socket), `over ${MOST_HANDSHAKES} handshakes are unfinished`);
        socket.destroy();
      });
    });
    server.on('secureConnection', (socket) => {
      handshakes.delete(endsOf(socket));
      this.accept(socket);
    });
    server.on('tlsClientError', (error: Error & { code?: string; reason?: string }, socket) => {
      // A bare connect and close is a load balancer's health check.
      if (error.code !== 'ECONNRESET') refused?.(addressOf(socket), error.reason ?? error.message);
      socket.destroy();
    });
    gate.listeners.add(() => {
      server.setSecureContext(gate.context);
      for (const connection of this.connections.values()) {
        const refusal = connection.caller.identity !== STRANGER && gate.refusalOf(connection.chain);
        if (!refusal) continue;
        refused?.(connection.caller.address, `an open connection was ended, because now ${refusal}`, 'certificate');
        connection.destroy();
      }
    });
    return server;
  }

  private http1Server({ requestTimeoutMs }: ConnectionLimits): http.Server {
    const timeouts = { headersTimeout: requestTimeoutMs, requestTimeout: requestTimeoutMs, keepAliveTimeout: 0 };
    const { maxHeaderBytes: maxHeaderSize } = this.setup;
    const server = http.createServer(
      { ...timeouts, maxHeaderSize, connectionsCheckingInterval: 4 * SWEEP_MS, IncomingMessage: WebSocketOnlyRequest },
      (request, response) => {
        const connection = this.connections.get(request.socket);
        connection?.trackResponse(response);
        connection?.allowCall(this.setup.timeoutOf?.(request.headers));
        if (connection) this.serveRest(connection, request, response);
      },
    );
    // Node would drop the headers past its count without a word. Their size bounds them.
    server.maxHeadersCount = 0;
    const { upgrade } = this.setup;
    if (upgrade) {
      server.on('upgrade', (request: IncomingMessage, _socket, head: Buffer) => {
        const connection = this.connections.get(request.socket);
        connection?.upgrade();
        if (connection) upgrade(request, request.socket, head, connection.caller);
      });
    }
    // It never listens itself, and enforces its timeouts only after this event.
    server.emit('listening');
    return server;
  }

  private readonly accept = (socket: Socket): void => {
    const { gate, limits, admit, refused } = this.setup;
    socket.on('error', () => undefined);
    const chain = socket instanceof TLSSocket && gate?.wantsClientCertificate ? chainOf(socket) : [];
    const isStranger = chain.length === 0 && this.bearers?.areAdmitted === true;
    const [address, refusal] = [addressOf(socket), isStranger ? undefined : gate?.refusalOf(chain)];
    if (refusal) refused?.(address, refusal, chain.length > 0 ? 'certificate' : 'other');
    const caller = refusal
      ? undefined
      : { address, identity: isStranger ? STRANGER : chain[0] && identityOf(chain[0]), chain };
    if (!caller || !this.server.listening || admit?.(caller, socket) === false) {
      socket.destroy();
      return;
    }
    // Renegotiation could swap the certificate that was just checked.
    if (socket instanceof TLSSocket) socket.disableRenegotiation();

    const maxAgeMs = this.setup.isAgeless?.(caller) ? Infinity : limits.maxAgeMs;
    const connection = new Connection(socket, caller, chain, { ...limits, maxAgeMs });
    this.connections.set(socket, connection);
    if (isStranger)
      this.bearers.arrived(connection, () => refused?.(address, 'too many connections have shown no token'));
    socket.once('close', () => {
      this.connections.delete(socket);
      this.bearers?.left(connection);
    });
    const serve = (isHttp2: boolean) => {
      if (isHttp2) this.serveHttp2(socket, connection);
      else {
        this.http1.emit('connection', socket);
        socket.resume();
      }
    };
    if (socket instanceof TLSSocket && socket.alpnProtocol) serve(socket.alpnProtocol === 'h2');
    else sniff(socket, serve);
  };

  private serveHttp2(socket: Socket, connection: Connection): void {
    const session = http2.performServerHandshake(socket, SESSION_OPTIONS);
    const transit = new Transit(session);
    connection.useSession(session);
    session.on('error', () => undefined);
    session.on('stream', (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
      const { grpc, isEndless } = this.setup;
      const endless = isEndless(headers[':path'] ?? '');
      stream.on('error', () => undefined);
      connection.trackStream(stream, endless);
      if (!endless) connection.allowCall(this.setup.timeoutOf?.(headers));
      if (!headers['content-type']?.startsWith('application/grpc')) {
        const request = new http2.Http2ServerRequest(stream, headers, {}, []);
        this.serveRest(connection, request, new http2.Http2ServerResponse(stream));
        return;
      }
      const replyHeaders = this.setup.replyHeaders?.(connection.caller) ?? {};
      const caller = this.bearers
        ? this.bearers.grpcCaller(connection, stream, headers, replyHeaders)
        : connection.caller;
      if (!caller) return;
      if (grpc)
        grpc.route({ stream, headers, caller, isEndless: endless, replyHeaders, transitMs: transit.msForCall() });
      else stream.resume().respond({ ...replyHeaders, ...NO_GRPC_HERE }, { endStream: true });
    });
  }

  private serveRest(connection: Connection, request: HttpRequest, response: HttpResponse): void {
    const { rest, replyHeaders } = this.setup;
    const exchangeFor = (caller: Caller) => new HttpExchange(request, response, caller, replyHeaders?.(caller) ?? {});
    const exchange = this.bearers
      ? this.bearers.restExchange(connection, request.headers, exchangeFor)
      : exchangeFor(connection.caller);
    if (exchange && rest) rest(exchange);
    else exchange?.sendJson(404, { code: 12, message: 'this port serves only gRPC', details: [] });
  }
}
