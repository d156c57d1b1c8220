// Callers without a certificate, while tokens are in use. Each call is judged by its headers, before its request is read.
import type { IncomingHttpHeaders } from 'node:http';
import { constants, type ServerHttp2Stream } from 'node:http2';
import { NOT_RUN_TRAILER } from '../../protocol/call-options.js';
import { UsherError } from '../../protocol/errors.js';
import { bearerOf, STRANGER, type KnownToken } from '../tls/tokens.js';
import type { Connection } from './connection.js';
import { Crowd } from './crowd.js';
import type { Caller, Exchange } from './exchange.js';
import { grpcStatus } from './grpc-exchange.js';
import type { HttpExchange } from './http-exchange.js';
import { codesFor } from './status.js';

/** A stranger is a connection that has yet to show a token. */
const MOST_STRANGERS = 1000;
const MOST_OPEN_CALLS = 16;
const MOST_OPEN_CALL_BYTES = 1024;
const { grpc: GRPC_CODE, http: HTTP_STATUS } = codesFor('UNAUTHENTICATED');

export interface BearerRules {
  /** Undefined while no token is asked for. */
  readonly tokens: () => readonly KnownToken[] | undefined;
  /** The gRPC calls that need no token. */
  readonly openPaths: readonly string[];
  readonly refused: (api: Exchange['api'], address: string, path: string, error: UsherError) => void;
}

export class Bearers {
  private readonly strangers = new Crowd<Connection>(MOST_STRANGERS);
  private readonly openCalls = new WeakMap<Connection, Set<ServerHttp2Stream>>();

  constructor(private readonly rules: BearerRules) {}

  get areAdmitted(): boolean {
    return this.rules.tokens() !== undefined;
  }

  arrived(connection: Connection, sentAway: () => void): void {
    this.strangers.add(connection, () => {
      sentAway();
      connection.destroy();
    });
  }

  left(connection: Connection): void {
    this.strangers.delete(connection);
  }

  /** Undefined if the call has been refused. */
  grpcCaller(connection: Connection, stream: ServerHttp2Stream, headers: IncomingHttpHeaders, replyHeaders: object) {
    const [path, caller] = [String(headers[':path']), this.callerOn(connection, headers)];
    if (!(caller instanceof UsherError)) return caller;
    if (this.rules.openPaths.includes(path)) return this.admitOpenCall(connection, stream);
    this.rules.refused('grpc', connection.caller.address, path, caller);
    const status = { ...grpcStatus(GRPC_CODE, caller.message), [NOT_RUN_TRAILER]: 'true' };
    stream.resume().respond({ ...replyHeaders, 'content-type': 'application/grpc', ...status }, { endStream: true });
    return undefined;
  }

  /** Undefined if the call has been refused. */
  restExchange(connection: Connection, headers: IncomingHttpHeaders, exchangeFor: (caller: Caller) => HttpExchange) {
    const caller = this.callerOn(connection, headers);
    if (!(caller instanceof UsherError)) return exchangeFor(caller);
    const exchange = exchangeFor(connection.caller);
    this.rules.refused('rest', connection.caller.address, exchange.path, caller);
    const body = { code: GRPC_CODE, message: caller.message, details: [] };
    exchange.sendJson(HTTP_STATUS, body, { 'www-authenticate': 'Bearer', [NOT_RUN_TRAILER]: 'true' });
    return undefined;
  }

  /** A certificate wins, since a gateway that has one may pass on a header that is meant for someone else. */
  private callerOn(connection: Connection, { authorization }: IncomingHttpHeaders): Caller | UsherError {
    if (connection.caller.identity !== STRANGER) return connection.caller;
    const identity = bearerOf(authorization, this.rules.tokens() ?? []);
    if (identity instanceof UsherError) return identity;
    this.strangers.delete(connection);
    return { address: connection.caller.address, identity };
  }

  private admitOpenCall(connection: Connection, stream: ServerHttp2Stream): Caller | undefined {
    const open = this.openCalls.get(connection) ?? new Set();
    if (open.size >= MOST_OPEN_CALLS) {
      stream.close(constants.NGHTTP2_REFUSED_STREAM);
      return undefined;
    }
    this.openCalls.set(connection, open.add(stream));
    let bytes = 0;
    stream.on('close', () => open.delete(stream));
    stream.on('data', ({ length }: Buffer) => {
      if ((bytes += length) > MOST_OPEN_CALL_BYTES) stream.destroy();
    });
    return connection.caller;
  }
}
