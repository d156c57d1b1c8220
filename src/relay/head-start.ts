const SLOW_START_SECONDS = 1.5;
/** The Agones controller has the kubelet probe its sidecar every 3 s. */
const LONGEST_WAIT_MS = 3500;

/**
 * The kubelet kills a sidecar that misses its first three probes, and under a low CPU limit Node itself takes two of
 * them to start. So after a slow start, all other work waits until one probe has been answered.
 */
export function headStartForProbes(): { readonly isOver: Promise<void>; readonly end: () => void } {
  let end = (): void => undefined;
  const isOver = new Promise<void>((resolve) => (end = resolve));
  if (process.uptime() < SLOW_START_SECONDS) end();
  else setTimeout(end, LONGEST_WAIT_MS);
  return { isOver, end };
}
