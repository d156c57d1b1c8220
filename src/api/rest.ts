import { asUsherError, quote } from '../protocol/errors.js';
import { parseJsonBody } from '../base/parsing/exact-json.js';
import { Field, type Dialect } from '../base/parsing/field.js';
import { MAX_REQUEST_BYTES } from '../input/limits.js';
import { parseQuery } from '../input/query.js';
import type { ByteBudget } from '../net/transport/exchange.js';
import type { HttpExchange } from '../net/transport/http-exchange.js';
import { codesFor } from '../net/transport/status.js';
import { NAMED_CALLS, ROUTES } from '../protocol/calls.js';
import type { Calls, Handler } from './handlers.js';
import { ERROR_INFO_TYPE, errorInfos, refusalHeaders } from './replies.js';

export interface RestSetup {
  readonly dialect: Dialect;
  readonly unallocatedStatus: number;
  readonly budget: ByteBudget;
}

export function restApi(
  api: Calls,
  { dialect, unallocatedStatus, budget }: RestSetup,
): (exchange: HttpExchange) => void {
  const routes = new Map<string, { method: string; handler: Handler }>(
    NAMED_CALLS.map((name) => [ROUTES[name][1], { method: ROUTES[name][0], handler: api[name] }]),
  );

  return (exchange) => {
    const route = routes.get(exchange.path);
    if (!route) {
      const message = `there is nothing at ${quote(exchange.path)}; allocate with POST /gameserverallocation`;
      exchange.sendJson(404, { code: codesFor('NOT_FOUND').grpc, message, details: [] });
      return;
    }
    if (route.method !== exchange.method) {
      const message = `${exchange.path} takes ${route.method}`;
      exchange.sendJson(405, { code: codesFor('UNIMPLEMENTED').grpc, message, details: [] }, { allow: route.method });
      return;
    }
    const input = async () => {
      if (route.method === 'GET') return new Field(parseQuery(exchange.query), dialect);
      return new Field(parseJsonBody(await exchange.body(MAX_REQUEST_BYTES, budget)), dialect);
    };
    route.handler(input, exchange).then(
      (response) => {
        exchange.sendJson(200, response);
      },
      (thrown: unknown) => {
        const error = asUsherError(thrown);
        const { grpc, http } = codesFor(error.code, unallocatedStatus);
        const details = errorInfos(error).map((info) => ({ '@type': ERROR_INFO_TYPE, ...info }));
        exchange.sendJson(http, { code: grpc, message: error.message, details }, refusalHeaders(error));
      },
    );
  };
}
