import { messageOf, unavailable, UsherError } from '../../protocol/errors.js';
import { parseExactJson, type Parse } from '../../base/parsing/exact-json.js';
import type { GameServer } from '../../model/game-server.js';
import type { WriteOptions, WriteOutcome } from '../store.js';
import type { ApiClient } from './client/api-client.js';
import { describeReply, TransportError, type ApiReply } from './client/api-exchange.js';
import { serversPath, type GameServerJson } from './game-server-json.js';

/** A 404 can also come from a missing CRD or a proxy, and then says nothing about the server. */
export const isGone = ({ status, text }: ApiReply, name: string): boolean =>
  status === 404 && text.includes(`"name":${JSON.stringify(name)}`);

/** A webhook or a quota can throttle one namespace, and then the others need not wait. */
export const scopeOf = (namespace: string): string => `gameservers in ${namespace}`;

function outcomeOf(reply: ApiReply, name: string, pauseMs: number, parse: Parse): WriteOutcome<GameServerJson> {
  const { status, text } = reply;
  if (status === 200) return { kind: 'written', stored: parse(text) as GameServerJson };
  if (status === 409) return { kind: 'conflict' };
  if (isGone(reply, name)) return { kind: 'gone' };
  if (status === 429) return { kind: 'throttled', retryInMs: Math.max(pauseMs, 100) };
  if (status >= 500 || status === 408) return { kind: 'unknown', cause: describeReply(reply) };
  const blamesWrite = status === 400 || status === 413 || status === 422;
  const error = blamesWrite
    ? new UsherError('INVALID_ARGUMENT', `the API server refused the change to ${name}: ${describeReply(reply)}`)
    : unavailable(`the API server refuses Usher: ${describeReply(reply)}`);
  return { kind: 'rejected', error };
}

/** Sends a patch from encodePatch, and sorts whatever happens into an outcome. */
export async function conditionalWrite(
  api: ApiClient,
  { namespace, name }: GameServer,
  patch: string,
  { manager, parse = parseExactJson, ...options }: WriteOptions & { readonly manager: string; readonly parse?: Parse },
): Promise<WriteOutcome<GameServerJson>> {
  const scope = scopeOf(namespace);
  const pauseMs = api.pauseMs(scope);
  if (pauseMs > 0) return { kind: 'throttled', retryInMs: Math.ceil(pauseMs) };
  try {
    // The patch has no unknown fields, and checking for them makes the API server decode it twice.
    const path = `${serversPath(namespace, name)}?fieldManager=${manager}&fieldValidation=Ignore`;
    const request = {
      method: 'PATCH',
      path,
      body: patch,
      contentType: 'application/merge-patch+json',
      scope,
      ...options,
    };
    const reply = await api.request(request);
    return outcomeOf(reply, name, api.pauseMs(scope), parse);
  } catch (error) {
    const fate = error instanceof TransportError ? error.fate : 'unknown';
    return fate === 'withdrawn' ? { kind: 'unsent' } : { kind: fate, cause: messageOf(error) };
  }
}
