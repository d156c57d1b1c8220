import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { createSecureContext } from 'node:tls';
import { messageOf } from '../allocation/errors.js';
import type { Connection, Credentials } from './credentials.js';

const CONNECT_TIMEOUT_MS = 2000;
/** Below the idle limits of cloud load balancers, which drop a connection without telling. */
const IDLE_SOCKET_MS = 55_000;
const CREDENTIALS_FRESH_MS = 10_000;
const LONGEST_PAUSE_MS = 60_000;

export interface ApiRequest {
  readonly method: string;
  readonly path: string;
  readonly body?: string;
  readonly contentType?: string;
  /** For the whole exchange; on a stream, for the headers. */
  readonly timeoutMs: number;
  /** Asked once a connection is ready, just before sending. */
  readonly isWanted?: () => boolean;
  readonly signal?: AbortSignal;
}

export interface ApiReply {
  readonly status: number;
  readonly text: string;
}

export class TransportError extends Error {
  constructor(
    message: string,
    /** "unsent" and "withdrawn" promise that the API server never saw the request. */
    readonly fate: 'unsent' | 'withdrawn' | 'unknown',
  ) {
    super(message);
  }
}

/** The message of a Kubernetes Status, or as much of the reply as is useful. */
export function describeReply({ status, text }: ApiReply): string {
  try {
    const { message } = JSON.parse(text) as { message?: unknown };
    if (typeof message === 'string') return `${message.slice(0, 500)} (${status})`;
  } catch {
    // A proxy in between need not answer in JSON.
  }
  return `${text.trim().slice(0, 200)} (${status})`;
}

export function retryAfterMs({ statusCode, headers }: IncomingMessage): number {
  const header = headers['retry-after'];
  if (header === undefined) return statusCode === 429 ? 1000 : 0;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(ms) ? 1000 : Math.max(0, Math.min(ms, LONGEST_PAUSE_MS));
}

export const readText = (response: IncomingMessage): Promise<string> =>
  new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    response.on('data', (chunk: Buffer) => chunks.push(chunk));
    response.on('end', () => {
      resolve(Buffer.concat(chunks).toString());
    });
    response.on('error', reject);
  });

interface Session {
  readonly headers: Credentials['headers'];
  readonly tls: https.AgentOptions;
  readonly tlsIdentity: string;
  expiresAt: number;
}

/** HTTP/1.1 to the API server: a keep-alive pool for requests, and a connection of its own for each stream. */
export class ApiClient {
  /** When the API server last answered anything. */
  answeredAt = -Infinity;
  private pausedUntil = 0;
  private session: Session | undefined;
  private refreshing: Promise<Session> | undefined;
  private pool: http.Agent | undefined;
  private readonly transport: typeof http | typeof https;

  constructor(
    private readonly connection: Connection,
    private readonly userAgent: string,
  ) {
    this.transport = connection.server.protocol === 'http:' ? http : https;
  }

  /** How much longer the API server has asked to be left alone. */
  get pauseMs(): number {
    return Math.max(0, this.pausedUntil - performance.now());
  }

  /** Rejects only with a TransportError. */
  async request(request: ApiRequest): Promise<ApiReply> {
    const { response, stopTimer } = await this.send(request, true);
    const pauseMs = retryAfterMs(response);
    if (pauseMs > 0) this.pausedUntil = Math.max(this.pausedUntil, performance.now() + pauseMs);
    try {
      return { status: response.statusCode ?? 0, text: await readText(response) };
    } catch (error) {
      throw new TransportError(messageOf(error), 'unknown');
    } finally {
      stopTimer();
    }
  }

  async stream(path: string, timeoutMs: number, signal: AbortSignal): Promise<IncomingMessage> {
    const { response, stopTimer } = await this.send({ method: 'GET', path, timeoutMs, signal }, false);
    stopTimer();
    return response;
  }

  /** Later requests get new connections. Those under way are left to finish. */
  retirePool(): void {
    const { pool } = this;
    this.pool = undefined;
    if (!pool) return;
    pool.maxFreeSockets = 0;
    for (const sockets of Object.values(pool.freeSockets)) for (const socket of [...(sockets ?? [])]) socket.destroy();
  }

  close(): void {
    this.pool?.destroy();
  }

  private async refreshSession(): Promise<Session> {
    try {
      const { headers, tls } = await this.connection.credentials();
      const tlsIdentity = JSON.stringify(tls);
      const { ca, cert, key, ...rest } = tls;
      const unchanged = tlsIdentity === this.session?.tlsIdentity ? this.session.tls : undefined;
      if (!unchanged) this.retirePool();
      const options = unchanged ?? { ...rest, secureContext: createSecureContext({ ca, cert, key }) };
      return (this.session = {
        headers,
        tls: options,
        tlsIdentity,
        expiresAt: performance.now() + CREDENTIALS_FRESH_MS,
      });
    } catch (error) {
      throw new TransportError(`cannot load the credentials: ${messageOf(error)}`, 'unsent');
    }
  }

  private async send(
    request: ApiRequest,
    pooled: boolean,
  ): Promise<{ response: IncomingMessage; stopTimer: () => void }> {
    const session =
      this.session && performance.now() < this.session.expiresAt
        ? this.session
        : await (this.refreshing ??= this.refreshSession().finally(() => (this.refreshing = undefined)));
    const { hostname, port, pathname } = this.connection.server;
    const agent = pooled
      ? (this.pool ??= new this.transport.Agent({ ...session.tls, keepAlive: true, timeout: IDLE_SOCKET_MS }))
      : new this.transport.Agent(session.tls);

    return new Promise((resolve, reject) => {
      let fate: TransportError['fate'] = 'unsent';
      const outgoing: ClientRequest = this.transport.request({
        host: hostname.replace(/^\[|\]$/g, ''),
        port,
        method: request.method,
        path: pathname.replace(/\/$/, '') + request.path,
        headers: {
          ...session.headers,
          accept: 'application/json',
          'user-agent': this.userAgent,
          ...(request.body !== undefined && { 'content-type': request.contentType ?? 'application/json' }),
        },
        agent,
        signal: request.signal,
      });
      const giveUp = (what: string, ms: number) =>
        setTimeout(() => {
          // Its neighbours in the pool have probably gone silent too.
          if (agent === this.pool && fate === 'unknown') this.retirePool();
          outgoing.destroy(new Error(`no ${what} within ${ms / 1000} s`));
        }, ms);
      let timer: NodeJS.Timeout | undefined;
      const stopTimer = () => {
        clearTimeout(timer);
      };
      const transmit = () => {
        stopTimer();
        if (request.isWanted?.() === false) {
          fate = 'withdrawn';
          outgoing.destroy(new Error('withdrawn'));
          return;
        }
        fate = 'unknown';
        timer = giveUp('answer', request.timeoutMs);
        outgoing.end(request.body);
      };

      outgoing.once('socket', (socket: Socket) => {
        if (outgoing.reusedSocket) transmit();
        else {
          timer = giveUp('connection', CONNECT_TIMEOUT_MS);
          socket.setNoDelay().once(this.transport === https ? 'secureConnect' : 'connect', transmit);
        }
      });
      outgoing.once('response', (response) => {
        this.answeredAt = performance.now();
        if (response.statusCode === 401) session.expiresAt = 0;
        resolve({ response, stopTimer });
      });
      outgoing.on('error', (error) => {
        stopTimer();
        reject(new TransportError(messageOf(error), fate));
      });
    });
  }
}
