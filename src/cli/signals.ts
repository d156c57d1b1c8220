const STOP_SIGNALS = ['SIGTERM', 'SIGINT'] as const;

const LONGEST_FLUSH_MS = 500;

/** Lines can still be waiting where standard output is a pipe. A pipe that nobody reads must not keep the process. */
function exitOnceLogged(): void {
  const exit = () => process.exit(0);
  setTimeout(exit, LONGEST_FLUSH_MS);
  process.stdout.write('', exit);
}

/** Stops gracefully on the first signal. A second Ctrl-C does not wait. */
export function stopOnSignal(stop: () => Promise<void>): void {
  let stoppingSince: number | undefined;
  for (const signal of STOP_SIGNALS) {
    process.on(signal, () => {
      // npm passes on a Ctrl-C that the terminal has already delivered.
      if (stoppingSince !== undefined && signal === 'SIGINT' && performance.now() - stoppingSince > 500)
        process.exit(130);
      if (stoppingSince !== undefined) return;
      stoppingSince = performance.now();
      void stop().then(exitOnceLogged);
    });
  }
}
