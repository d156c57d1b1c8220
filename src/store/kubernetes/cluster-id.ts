import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../../protocol/timing.js';
import type { ApiClient } from './client/api-client.js';

const TIMEOUT_MS = 3000;
const BACKOFF = { firstMs: 100, longestMs: 1000 };

const idFrom = (text: string) => createHash('sha256').update(text).digest('hex').slice(0, 10);

/**
 * What tells this cluster from every other, whoever asks, and outlives a rotation of its CA. It takes no right: every
 * user's /livez falls under the priority level "exempt", which each cluster makes for itself, and the reply has its UID.
 */
export class ClusterId {
  /** Empty until it is known. */
  value = '';
  /** For a cluster behind a proxy that drops the header. The address would not do: in a Pod it is the same in most. */
  readonly fallback: string;
  private isStopped = false;

  constructor(private readonly api: ApiClient) {
    const { connection } = api;
    this.fallback = idFrom(connection.authority().replace(/\s/g, '') || connection.server.href);
  }

  /** Keeps asking until the API server says, or is seen to serve other requests and still not to say. */
  async learn(isServing: () => boolean): Promise<void> {
    for (let tries = 0; !this.isStopped && this.value === ''; tries++) {
      const wasServing = isServing();
      const request = { method: 'GET', path: '/livez', timeoutMs: TIMEOUT_MS, isBestEffort: true };
      const reply = await this.api.request(request).catch(() => undefined);
      if (reply?.priorityLevel) this.value = idFrom(reply.priorityLevel);
      else if (reply && wasServing) this.value = this.fallback;
      else await sleep(backoffMs(tries, BACKOFF), undefined, { ref: false });
    }
  }

  stop(): void {
    this.isStopped = true;
  }
}
