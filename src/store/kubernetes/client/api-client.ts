import type { EventEmitter } from 'node:events';
import type { TLSSocket } from 'node:tls';
import type { Dispatcher } from 'undici';
import { messageOf } from '../../../protocol/errors.js';
import { ApiClock } from './api-clock.js';
import {
  describeReply,
  exchange,
  missingRightIn,
  TransportError,
  type ApiReply,
  type ApiRequest,
  type Receiver,
  type Right,
} from './api-exchange.js';
import { ConnectionRaces } from './connection-races.js';
import { connectorFor, tlsOptionsOf, type TlsOptions } from './connector.js';
import { haveChanged, type Connection, type Credentials } from './credentials.js';
import { PING_EVERY_MS } from './watch-timing.js';
import { Client, Pool, type ClientOptions } from './undici.js';

/** Below the idle limits of cloud load balancers, which drop a connection without telling. */
const IDLE_SOCKET_MS = 55_000;
const CREDENTIALS_FRESH_MS = 10_000;
/** Connections tried in search of an API server that is in service. */
const MOST_CONNECTIONS_TRIED = 8;

interface Session {
  readonly credentials: Credentials;
  readonly headers: Credentials['headers'];
  readonly tls: TlsOptions;
  readonly tlsIdentity: string;
  expiresAt: number;
}

/** Asks again, on what is to be a new connection, while the API server that answers is out of service. */
async function inService(ask: () => Promise<ApiReply>): Promise<ApiReply> {
  for (let tries = 1; ; tries++) {
    const reply = await ask();
    if (!reply.isOutOfService || tries === MOST_CONNECTIONS_TRIED) return reply;
  }
}

/** The way to the API server: a pool of HTTP/1.1 connections for requests, and a connection of its own for each stream. */
export class ApiClient {
  /** When the API server last answered anything. */
  answeredAt = -Infinity;
  /** Told when anything finds that the store has gone back in time, since that holds for every resource. */
  readonly restoreListeners = new Set<() => void>();
  readonly clock = new ApiClock();
  /** Requests beyond this many wait for a connection. To be set before the first. */
  mostConnections: number | null = null;
  private readonly pausedUntil = new Map<string, number>();
  private readonly races = new ConnectionRaces();
  private readonly keptClients: Client[] = [];
  private session: Session | undefined;
  private refreshing: Promise<Session> | undefined;
  private pool: Pool | undefined;
  private speaksHttp2: boolean;
  private readonly origin: string;
  private readonly pathPrefix: string;

  constructor(
    readonly connection: Connection,
    private readonly userAgent: string,
    /** Told of every request that is refused for want of a right. */
    private readonly forbidden?: (right: Right, cause: string) => void,
  ) {
    this.origin = connection.server.origin;
    this.pathPrefix = connection.server.pathname.replace(/\/$/, '');
    this.speaksHttp2 = connection.server.protocol === 'https:';
  }

  /** Pings need HTTP/2. Over that, undici joins a header's values, which would make one group of several. */
  get canPing(): boolean {
    const values = Object.values(this.session?.headers ?? {});
    return this.speaksHttp2 && !values.some((value) => Array.isArray(value) && value.length > 1);
  }

  /** How much longer the API server has asked requests of this scope to wait. */
  pauseMs(scope = ''): number {
    const ms = (this.pausedUntil.get(scope) ?? 0) - performance.now();
    if (ms <= 0) this.pausedUntil.delete(scope);
    return Math.max(0, ms);
  }

  /** Rejects only with a TransportError. */
  async request(request: ApiRequest): Promise<ApiReply> {
    const { scope = '' } = request;
    const reply = await inService(() => this.requestSignedIn(request));
    if (reply.retryInMs > 0 && reply.retryInMs > this.pauseMs(scope)) {
      this.pausedUntil.set(scope, performance.now() + reply.retryInMs);
    }
    return reply;
  }

  /** Hands the body of a 200 to `receiver` as it arrives. Rejects with a TransportError, or what `receiver` throws. */
  stream(path: string, timeoutMs: number, signal: AbortSignal, receiver: Receiver): Promise<ApiReply> {
    return inService(async () => {
      const session = this.freshSession ?? (await this.refresh());
      const pinged = this.canPing ? receiver.pinged : undefined;
      const client = pinged ? this.pingingClient(session) : new Client(this.origin, this.optionsFor(session));
      const close = () => void client.destroy();
      signal.addEventListener('abort', close);
      if (signal.aborted) close();
      if (pinged) (client as EventEmitter).on('ping', pinged);
      let isWorthKeeping = false;
      try {
        const reply = await this.send(client, session, { method: 'GET', path, timeoutMs }, receiver);
        isWorthKeeping = reply.status === 200 && !signal.aborted && session.tls === this.session?.tls;
        return reply;
      } finally {
        signal.removeEventListener('abort', close);
        if (pinged && isWorthKeeping) this.keptClients.push(client.removeAllListeners('ping'));
        else close();
      }
    });
  }

  noteRestore(): void {
    for (const listener of this.restoreListeners) listener();
  }

  /** Later requests get new connections. Those under way are left to finish. */
  retirePool(): void {
    this.pool?.close().catch(() => undefined);
    this.pool = undefined;
    this.dropKeptClients();
  }

  close(): void {
    void this.pool?.destroy();
    this.dropKeptClients();
  }

  private pingingClient(session: Session): Client {
    const options = { ...this.optionsFor(session, true), pingInterval: PING_EVERY_MS };
    return this.keptClients.pop() ?? new Client(this.origin, options);
  }

  private dropKeptClients(): void {
    for (const client of this.keptClients.splice(0)) void client.destroy();
  }

  /** A 401 means that nothing was done, so the request is repeated if there are other credentials by then. */
  private async requestSignedIn(request: ApiRequest): Promise<ApiReply> {
    const session = this.freshSession ?? (await this.refresh());
    const reply = await this.requestOnce(session, request);
    if (reply.status !== 401) return reply;
    const next = this.freshSession ?? (await this.refresh());
    return haveChanged(session.credentials, next.credentials) ? this.requestOnce(next, request) : reply;
  }

  private async requestOnce(session: Session, request: ApiRequest): Promise<ApiReply> {
    const pool = (this.pool ??= new Pool(this.origin, {
      ...this.optionsFor(session),
      connections: this.mostConnections,
    }));
    // The connection's neighbours in the pool probably lead to the same API server.
    const leavePool = () => {
      if (pool === this.pool) this.retirePool();
    };
    try {
      const reply = await this.send(pool, session, request);
      if (reply.isOutOfService) leavePool();
      return reply;
    } catch (error) {
      if (error instanceof TransportError && error.isTimeout && !request.isBestEffort) leavePool();
      throw error;
    }
  }

  private optionsFor({ tls }: Session, allowH2 = false): ClientOptions {
    const connect = this.races.around(connectorFor(tls, this.connection.proxy, allowH2));
    return {
      connect: (options, callback) => {
        connect(options, (...result) => {
          if (allowH2 && result[1]) this.speaksHttp2 = (result[1] as TLSSocket).alpnProtocol === 'h2';
          callback(...result);
        });
      },
      keepAliveTimeout: IDLE_SOCKET_MS,
      // Each exchange keeps its own time, more exactly.
      headersTimeout: 0,
      bodyTimeout: 0,
    };
  }

  private get freshSession(): Session | undefined {
    return this.session && performance.now() < this.session.expiresAt ? this.session : undefined;
  }

  private refresh(): Promise<Session> {
    return (this.refreshing ??= this.loadSession().finally(() => (this.refreshing = undefined)));
  }

  private async loadSession(): Promise<Session> {
    try {
      const credentials = await this.connection.credentials();
      const { headers, tls, expiresAt = Infinity } = credentials;
      const tlsIdentity = JSON.stringify(tls);
      const unchanged = tlsIdentity === this.session?.tlsIdentity ? this.session.tls : undefined;
      if (!unchanged) this.retirePool();
      return (this.session = {
        credentials,
        headers: { ...headers, accept: 'application/json', 'user-agent': this.userAgent },
        tls: unchanged ?? tlsOptionsOf(tls),
        tlsIdentity,
        expiresAt: performance.now() + Math.min(CREDENTIALS_FRESH_MS, expiresAt - Date.now()),
      });
    } catch (error) {
      throw new TransportError(`cannot load the credentials: ${messageOf(error)}`, 'unsent');
    }
  }

  private async send(
    dispatcher: Dispatcher,
    session: Session,
    request: ApiRequest,
    receiver?: Receiver,
  ): Promise<ApiReply> {
    const { method, path, body = null, contentType = 'application/json' } = request;
    const headers = body === null ? session.headers : { ...session.headers, 'content-type': contentType };
    const sentAt = performance.now();
    const reply = await exchange(
      dispatcher,
      { method, path: this.pathPrefix + path, headers, body },
      request,
      (status, date) => {
        this.answeredAt = performance.now();
        this.clock.noteReply(date, sentAt);
        if (status === 401) {
          session.credentials.refused?.();
          session.expiresAt = 0;
          // A later session may hold the same credentials.
          if (this.session && !haveChanged(session.credentials, this.session.credentials)) this.session.expiresAt = 0;
        }
        return status === 200 ? receiver : undefined;
      },
    );
    const right = missingRightIn(reply);
    if (right) this.forbidden?.(right, describeReply(reply));
    return reply;
  }
}
