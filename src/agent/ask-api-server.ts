import { messageOf, unavailable } from '../allocation/errors.js';
import { parseExactJson } from '../input/exact-json.js';
import type { ApiClient } from '../kubernetes/api-client.js';
import { describeReply } from '../kubernetes/api-exchange.js';

export const REQUEST_TIMEOUT_MS = 5000;

/** Reads an object, or creates one from `body`. Undefined if there is none; rejects with UNAVAILABLE. */
export async function askApiServer(api: ApiClient, path: string, body?: object): Promise<unknown> {
  if (api.pauseMs() > 0) throw unavailable('the API server asked Usher to slow down');
  const request = body ? { method: 'POST', body: JSON.stringify(body) } : { method: 'GET' };
  const reply = await api.request({ ...request, path, timeoutMs: REQUEST_TIMEOUT_MS }).catch((error: unknown) => {
    throw unavailable(`cannot reach the API server: ${messageOf(error)}`);
  });
  if (reply.status === 404) return undefined;
  if (reply.status >= 300) throw unavailable(`the API server refuses Usher: ${describeReply(reply)}`);
  return parseExactJson(reply.text);
}
