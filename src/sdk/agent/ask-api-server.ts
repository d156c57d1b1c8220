import { messageOf, unavailable } from '../../protocol/errors.js';
import { parseExactJson } from '../../base/parsing/exact-json.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { describeReply, TransportError } from '../../store/kubernetes/client/api-exchange.js';

export const REQUEST_TIMEOUT_MS = 5000;

/** Reads an object, or creates one from `body`. Undefined if there is none; rejects with UNAVAILABLE. */
export async function askApiServer(api: ApiClient, path: string, body?: object): Promise<unknown> {
  if (api.pauseMs() > 0) throw unavailable('the API server asked Usher to slow down');
  const request = body ? { method: 'POST', body: JSON.stringify(body) } : { method: 'GET' };
  const ask = () => api.request({ ...request, path, timeoutMs: REQUEST_TIMEOUT_MS });
  // A kept connection can die in silence, and the next is a new one. Nothing asked here is stored, so it is safe to repeat.
  const askAgain = (error: unknown) => {
    if (error instanceof TransportError && error.isTimeout) return ask();
    throw error;
  };
  const reply = await ask()
    .catch(askAgain)
    .catch((error: unknown) => {
      throw unavailable(`cannot reach the API server: ${messageOf(error)}`);
    });
  if (reply.status === 404) return undefined;
  if (reply.status >= 300) throw unavailable(`the API server refuses Usher: ${describeReply(reply)}`);
  return parseExactJson(reply.text);
}
