import { isNewer } from '../../model/game-server.js';
import type { ApiClient } from './client/api-client.js';
import { UNUSED_NAME, type KubernetesObject } from './objects.js';

/** An API server on a SQL store, as in k3s, learns of the others' writes once a second. Its lists say an older revision. */
export const REVISION_LAG_MS = 3000;
const TIMEOUT_MS = 5000;

/** A version that the store is known to have reached, and when that became known. */
export interface Reached {
  readonly version: string;
  readonly at: number;
}

/** What a list's revision says of the store. "unsure": ask again once `REVISION_LAG_MS` have passed since `reached.at`. */
export function judgeRevision(revision: string, askedAt: number, reached: Reached): 'current' | 'unsure' | 'restored' {
  if (!isNewer(reached.version, revision)) return 'current';
  return askedAt - reached.at >= REVISION_LAG_MS ? 'restored' : 'unsure';
}

/**
 * The store's revision, or undefined if it does not say. `path` is a collection in one namespace. A list of one name there is
 * a single look-up, while Kubernetes 1.33 charges any other list, whatever its limit, for every stored object.
 */
export async function askRevision(api: ApiClient, path: string): Promise<string | undefined> {
  const query = new URLSearchParams({ fieldSelector: `metadata.name=${UNUSED_NAME}` }).toString();
  const request = { method: 'GET', path: `${path}?${query}`, scope: 'revision', isBestEffort: true };
  try {
    const { status, text } = await api.request({ ...request, timeoutMs: TIMEOUT_MS });
    return status === 200 ? (JSON.parse(text) as KubernetesObject).metadata.resourceVersion : undefined;
  } catch {
    // The watch reports what is wrong, and the next one asks again.
    return undefined;
  }
}
