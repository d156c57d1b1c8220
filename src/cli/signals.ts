import type { Running } from '../base/teardown.js';
import { messageOf } from '../protocol/errors.js';

const SIGNAL_NUMBERS = { SIGINT: 2, SIGTERM: 15 };
type StopSignal = keyof typeof SIGNAL_NUMBERS;

const LONGEST_FLUSH_MS = 500;

let running: Running | undefined;
let stoppingSince: number | undefined;

/** Lines can still be waiting where standard output is a pipe. A pipe that nobody reads must not keep the process. */
function exitOnceLogged(): void {
  const exit = () => process.exit(0);
  setTimeout(exit, LONGEST_FLUSH_MS);
  process.stdout.write('', exit);
}

/** Ends as if there were no handler, so that a shell sees the signal. PID 1 survives that. */
function dieOf(signal: StopSignal): never {
  process.removeAllListeners(signal).kill(process.pid, signal);
  process.exit(128 + SIGNAL_NUMBERS[signal]);
}

function onSignal(signal: StopSignal): void {
  if (!running) dieOf(signal);
  if (stoppingSince === undefined) {
    stoppingSince = performance.now();
    void running.stop().then(exitOnceLogged);
    // npm passes on a Ctrl-C that the terminal has already delivered. A real second one does not wait.
  } else if (signal === 'SIGINT' && performance.now() - stoppingSince > 500) process.exit(130);
}

/**
 * Call this before loading anything else: in a container Node is PID 1, and a signal without a handler is dropped.
 * A service that is still starting has nothing to finish, and exits with 0.
 */
export function catchSignals({ isService }: { isService: boolean }): void {
  if (isService) stopOnSignal({ stop: () => Promise.resolve() });
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, onSignal.bind(null, signal));
}

/** For the programs that run in Windows containers. */
export async function catchContainerStop(): Promise<void> {
  if (process.platform !== 'win32') return;
  const { onContainerStop } = await import('../base/windows/stop-event.js');
  onContainerStop(onSignal.bind(null, 'SIGTERM'), (error) => {
    console.error(`usher: warning: a stop of the container will end this program at once: ${messageOf(error)}`);
  });
}

/** From now on, the first signal stops `program` and then exits. */
export function stopOnSignal(program: Running): void {
  running = program;
}
