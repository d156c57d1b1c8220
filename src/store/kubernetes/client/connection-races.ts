import type { buildConnector } from 'undici';
import { TokenBucket } from '../../../base/token-bucket.js';

const NEXT_ATTEMPT_MS = 300;
const MOST_ATTEMPTS = 7;
const EXTRAS = { perSecond: 10, burst: 16 };
const SLOWNESS_REMEMBERED_MS = 10_000;
const DEAD_END = new Set<unknown>(['ECONNREFUSED', 'ECONNRESET']);

/**
 * One address usually leads to several API servers, of which one may be paused or gone. So a connection that is silent
 * or refused gets another beside it, and the first to be ready is used.
 */
export class ConnectionRaces {
  private readonly extras = new TokenBucket(EXTRAS.perSecond, EXTRAS.burst);
  private lastSlowAt = -Infinity;

  around(connect: buildConnector.connector): buildConnector.connector {
    return (options, callback) => {
      let [begun, failed, isOver] = [0, 0, false];
      const attempt = () => {
        const since = performance.now();
        begun++;
        connect(options, (...result) => {
          const [error, socket] = result;
          if (!error && performance.now() - since > NEXT_ATTEMPT_MS / 2) this.lastSlowAt = performance.now();
          if (isOver) {
            socket?.on('error', () => undefined).destroy();
            return;
          }
          if (error && DEAD_END.has((error as NodeJS.ErrnoException).code)) {
            another();
            if (++failed < begun) return;
          }
          isOver = true;
          clearInterval(timer);
          callback(...result);
        });
      };
      const another = () => {
        if (begun < MOST_ATTEMPTS && this.extras.take()) attempt();
      };
      // Where handshakes are slow but do end, the cause is load, and more of them would add to it.
      const timer = setInterval(() => {
        if (performance.now() - this.lastSlowAt > SLOWNESS_REMEMBERED_MS) another();
      }, NEXT_ATTEMPT_MS).unref();
      attempt();
    };
  }
}
