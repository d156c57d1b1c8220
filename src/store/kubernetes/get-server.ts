import { backoffMs, Sleeper } from '../../protocol/timing.js';
import type { ApiClient } from './client/api-client.js';
import { describeReply, type ApiReply } from './client/api-exchange.js';
import { scopeOf } from './conditional-write.js';
import { serversPath } from './game-server-json.js';
import { UNUSED_NAME } from './objects.js';

const TIMEOUT_MS = 3000;
const BACKOFF = { firstMs: 100, longestMs: 5000 };

export const getServer = (api: ApiClient, namespace: string, name: string): Promise<ApiReply> =>
  api.request({
    method: 'GET',
    path: serversPath(namespace, name),
    scope: scopeOf(namespace),
    isBestEffort: true,
    timeoutMs: TIMEOUT_MS,
  });

/**
 * Asks until it is certain that GameServers may be read one by one, so that a rollout with an older role stops. It does
 * not ask again afterwards: if the right is taken away, every replica would turn unready at once.
 */
export class GetRight {
  /** Undefined once the right is certain. */
  doubt: string | undefined = 'the right to get gameservers is still being checked';
  private readonly sleeper = new Sleeper();
  private isStopped = false;

  constructor(api: ApiClient, namespace: string) {
    void this.check(api, namespace);
  }

  stop(): void {
    this.isStopped = true;
    this.sleeper.wake();
  }

  private async check(api: ApiClient, namespace: string): Promise<void> {
    for (let tries = 0; !this.isStopped; tries++) {
      const reply = await getServer(api, namespace, UNUSED_NAME).catch(() => undefined);
      if (reply?.status === 404 || reply?.status === 200) {
        this.doubt = undefined;
        return;
      }
      if (reply?.status === 403)
        this.doubt = `Usher lacks the right to get gameservers; add "get" to its role: ${describeReply(reply)}`;
      await this.pause(tries);
    }
  }

  private async pause(tries: number): Promise<void> {
    if (!this.isStopped) await this.sleeper.sleep(backoffMs(tries, BACKOFF));
  }
}
