import { Worker } from 'node:worker_threads';

/** A Windows container is stopped by CTRL_SHUTDOWN_EVENT. libuv makes no signal of that, so Node would end at once. */
export function onContainerStop(stop: () => void, failed: (error: unknown) => void): void {
  new Worker(new URL('stop-event-worker.js', import.meta.url), { execArgv: [] })
    .once('message', stop)
    .on('error', failed)
    .unref();
}
