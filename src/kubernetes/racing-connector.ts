import type { buildConnector } from 'undici';
import type { TokenBucket } from '../store/token-bucket.js';

const NEXT_ATTEMPT_MS = 250;
const MOST_ATTEMPTS = 8;
const DEAD_END = new Set<unknown>(['ECONNREFUSED', 'ECONNRESET']);

/**
 * One address usually leads to several API servers, of which one may be paused or gone. So a connection that is slow
 * or refused gets another beside it, and the first to be ready is used. `extras` keeps that from adding to an overload.
 */
export function racing(connect: buildConnector.connector, extras: TokenBucket): buildConnector.connector {
  return (options, callback) => {
    let [begun, failed, isOver] = [0, 0, false];
    const attempt = () => {
      begun++;
      connect(options, (...result) => {
        const [error, socket] = result;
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
      if (begun < MOST_ATTEMPTS && extras.take()) attempt();
    };
    const timer = setInterval(another, NEXT_ATTEMPT_MS).unref();
    attempt();
  };
}
