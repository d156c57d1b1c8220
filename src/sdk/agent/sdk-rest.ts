import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { asUsherError, invalid, quote, UsherError } from '../../protocol/errors.js';
import { parseJsonBody } from '../../base/parsing/exact-json.js';
import { Field } from '../../base/parsing/field.js';
import { MAX_REQUEST_BYTES } from '../../input/limits.js';
import type { ByteBudget, Caller } from '../../net/transport/exchange.js';
import type { HttpExchange } from '../../net/transport/http-exchange.js';
import { codesFor } from '../../net/transport/status.js';
import { acceptWebSocket, isWatchPath, refuseUpgrade } from '../../net/transport/watch-socket.js';
import { LIFECYCLE_METHODS, TALLY_METHODS } from './methods.js';
import type { Sdk } from './sdk.js';

const METHODS = { ...LIFECYCLE_METHODS, ...TALLY_METHODS };

/** Builds the gRPC request from the body, the name in the path, and the query. */
type Binder = (body: object, name: string, query: URLSearchParams) => object;

const named: Binder = (body, name) => ({ ...body, name });

const listUpdate: Binder = (body, name, query) => {
  const mask = query.get('updateMask') ?? query.get('update_mask');
  const paths = mask?.split(',') ?? Object.keys(body).filter((key) => key === 'capacity' || key === 'values');
  return { list: { ...body, name }, update_mask: { paths } };
};

const ROUTES: readonly (readonly [route: RegExp, method: keyof typeof METHODS, bind?: Binder])[] = [
  [/^POST \/ready$/, 'Ready'],
  [/^POST \/allocate$/, 'Allocate'],
  [/^POST \/reserve$/, 'Reserve'],
  [/^POST \/shutdown$/, 'Shutdown'],
  [/^GET \/gameserver$/, 'GetGameServer'],
  [/^PUT \/metadata\/label$/, 'SetLabel'],
  [/^PUT \/metadata\/annotation$/, 'SetAnnotation'],
  [/^GET \/v1beta1\/counters\/([^/]+)$/, 'GetCounter'],
  [
    /^PATCH \/v1beta1\/counters\/([^/]+)$/,
    'UpdateCounter',
    (body, name) => ({ counterUpdateRequest: { ...body, name } }),
  ],
  [/^GET \/v1beta1\/lists\/([^/]+)$/, 'GetList'],
  [/^PATCH \/v1beta1\/lists\/([^/]+)$/, 'UpdateList', listUpdate],
  [/^POST \/v1beta1\/lists\/([^/]+):addValue$/, 'AddListValue'],
  [/^POST \/v1beta1\/lists\/([^/]+):removeValue$/, 'RemoveListValue'],
];

function decodeName(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalid('name', `${quote(text)} is not valid in a URL`);
  }
}

function refusalOf(thrown: unknown) {
  const { code, message } = asUsherError(thrown);
  const { grpc, http } = codesFor(code);
  return [http, { code: grpc, message, details: [] }] as const;
}

const watchLine = (result: object): string => JSON.stringify({ result });

/** The SDK over REST and WebSocket. */
export class SdkRest {
  constructor(
    private readonly sdk: Sdk,
    private readonly budgetOf: (caller: Caller, headers: IncomingHttpHeaders) => ByteBudget,
  ) {}

  readonly serve = (exchange: HttpExchange): void => {
    this.answer(exchange).catch((error: unknown) => {
      exchange.sendJson(...refusalOf(error));
    });
  };

  readonly upgrade = (request: IncomingMessage, socket: Socket, head: Buffer, caller: Caller): void => {
    const refuse = (error: unknown) => {
      const [status, body] = refusalOf(error);
      refuseUpgrade(socket, status, JSON.stringify(body));
    };
    if (!isWatchPath(request.url)) {
      refuse(new UsherError('NOT_FOUND', 'only /watch/gameserver can be upgraded'));
      return;
    }
    const closed = new AbortController();
    socket.once('close', closed.abort.bind(closed));
    const open = async () => {
      const send = await acceptWebSocket(request, socket, head);
      if (!send) throw new UsherError('CANCELLED', 'the WebSocket handshake was not completed');
      return (message: object) => send(watchLine(message));
    };
    const outlet = { signal: closed.signal, cut: () => socket.destroy() };
    this.sdk.watch({ caller, headers: request.headers }, outlet, open).catch(refuse);
  };

  private async answer(exchange: HttpExchange): Promise<void> {
    const { sdk } = this;
    const route = `${exchange.method} ${exchange.path}`;
    if (route === 'GET /watch/gameserver') return this.watch(exchange);
    if (route === 'GET /gshealthz') {
      const healthy = await sdk.isHealthy(exchange);
      exchange.sendJson(healthy ? 200 : 500, { healthy });
    } else if (route === 'POST /health') {
      (await sdk.health(exchange))();
      exchange.sendJson(200, {});
    } else
      exchange.sendJson(200, await (route === 'GET /node' ? sdk.node(exchange) : this.callMethod(route, exchange)));
  }

  private async callMethod(route: string, exchange: HttpExchange): Promise<object> {
    const [pattern, method, bind = named] = ROUTES.find(([each]) => each.test(route)) ?? [];
    if (!pattern || !method) throw new UsherError('NOT_FOUND', `the SDK has no route ${quote(route)}`);
    const bytes = await exchange.body(MAX_REQUEST_BYTES, this.budgetOf(exchange.caller, exchange.headers));
    return this.sdk.call(method, exchange, (game) => {
      const body = parseJsonBody(bytes) ?? {};
      if (typeof body !== 'object' || Array.isArray(body)) throw invalid('body', 'must be an object');
      const request = bind(body, decodeName(pattern.exec(route)?.[1] ?? ''), exchange.query);
      return METHODS[method](game, new Field(request, 'lenient-json'));
    });
  }

  private watch(exchange: HttpExchange): Promise<void> {
    const response = exchange.response as ServerResponse;
    const closed = new AbortController();
    response.once('close', closed.abort.bind(closed));
    const cut = (reason: UsherError) => {
      if (response.headersSent) response.end();
      else exchange.sendJson(...refusalOf(reason));
    };
    return this.sdk.watch(exchange, { signal: closed.signal, cut }, () => {
      if (!response.headersSent) response.writeHead(200, { 'content-type': 'application/json' });
      return (message) =>
        new Promise((resolve) => {
          if (!response.writableEnded)
            response.write(`${watchLine(message)}\n`, () => {
              resolve();
            });
        });
    });
  }
}
