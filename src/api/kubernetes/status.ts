// Errors, as the Status objects that Kubernetes clients expect.
import { SHUTTING_DOWN } from '../../allocator/local-allocator.js';
import { quote, type UsherError } from '../../protocol/errors.js';
import { GROUP, KIND } from '../../input/manifest/allocation-schema.js';
import type { HttpExchange } from '../../net/transport/http-exchange.js';
import { codesFor } from '../../net/transport/status.js';
import { refusalHeaders } from '../replies.js';

const REASONS: Readonly<Record<number, string>> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  409: 'Conflict',
  413: 'RequestEntityTooLarge',
  415: 'UnsupportedMediaType',
  422: 'Invalid',
  429: 'TooManyRequests',
  500: 'InternalError',
  503: 'ServiceUnavailable',
  504: 'Timeout',
};
const RETRY_AFTER_SECONDS = 1;
const LONGEST_WARNING = 1000;
const LONGEST_NAME = 253;

/** Adds a Warning header, which kubectl prints. The text may hold the caller's, and a header holds only ASCII. */
export function addWarning(headers: Record<string, string>, text: string): void {
  const ascii = text.slice(0, LONGEST_WARNING).replace(/[^ -~]/g, '?');
  headers.warning = [headers.warning, `299 - ${JSON.stringify(ascii)}`].filter(Boolean).join(', ');
}

export function sendStatus(
  exchange: HttpExchange,
  code: number,
  message: string,
  details?: object,
  headers?: Record<string, string>,
): void {
  const status = { status: 'Failure', message, reason: REASONS[code], details, code };
  exchange.sendJson(code, { kind: 'Status', apiVersion: 'v1', metadata: {}, ...status }, headers);
}

/** kubectl prints the cause, and most libraries the message. */
export function sendInvalid(exchange: HttpExchange, field: string, problem: string, name = ''): void {
  const causes = [{ reason: 'FieldValueInvalid', message: problem, field }];
  const message = `${KIND}.${GROUP} ${quote(name, LONGEST_NAME)} is invalid: ${field}: ${problem}`;
  sendStatus(exchange, 422, message, { group: GROUP, kind: KIND, causes });
}

export function sendError(exchange: HttpExchange, error: UsherError): void {
  const { http } = codesFor(error.code);
  // client-go repeats a call by itself after Retry-After. Without a key, that is safe only if the call took nothing.
  const hasOnlyWaited = error === SHUTTING_DOWN;
  if (error.wasNotRun || hasOnlyWaited) {
    const headers = { 'retry-after': String(RETRY_AFTER_SECONDS), ...refusalHeaders(error) };
    sendStatus(exchange, http, error.message, { retryAfterSeconds: Number(headers['retry-after']) }, headers);
  } else sendStatus(exchange, http, error.message);
}
