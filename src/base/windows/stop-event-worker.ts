// A worker thread. Windows ends a process when its handler returns, so the handler needs a thread that can wait for ever.
import { parentPort } from 'node:worker_threads';
import { kernel32, koffi } from './kernel32.js';

const CTRL_SHUTDOWN_EVENT = 6;

function handle(event: number): number {
  if (event !== CTRL_SHUTDOWN_EVENT) return 0;
  parentPort?.postMessage('stop');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  return 1;
}

const handler = koffi.register(handle, koffi.pointer(koffi.proto('int Handler(uint32_t event)')));
kernel32('int SetConsoleCtrlHandler(void *handler, int add)')(handler, 1);
// A listener keeps the thread alive.
parentPort?.on('message', () => undefined);
