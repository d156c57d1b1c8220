import { messageOf } from '../../protocol/errors.js';
import type { ApiClient } from './client/api-client.js';
import { describeReply } from './client/api-exchange.js';

/** Every user may read this, and the API server passes the request on to the APIService's Pods. */
const REQUEST = { method: 'GET', path: '/apis/allocation.agones.dev/v1', timeoutMs: 2000, isBestEffort: true };

export type AllocationApiState =
  { readonly answer: 'served' } | { readonly answer: 'unserved' | 'unknown'; readonly cause: string };

/** Whether a GameServerAllocation would reach anybody, by the way that matchmakers' calls take. */
export async function askAllocationApi(api: Pick<ApiClient, 'request'>): Promise<AllocationApiState> {
  try {
    const reply = await api.request(REQUEST);
    if (reply.status === 200) return { answer: 'served' };
    const isUnserved = [404, 502, 503].includes(reply.status) && !reply.isOutOfService;
    return { answer: isUnserved ? 'unserved' : 'unknown', cause: describeReply(reply) };
  } catch (error) {
    return { answer: 'unknown', cause: messageOf(error) };
  }
}
