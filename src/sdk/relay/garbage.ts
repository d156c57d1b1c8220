const EVERY_MS = 30_000;

/**
 * Left to itself, V8 lets the kubelet's probes pile up several MiB of garbage in every Pod. Under a low CPU limit a
 * collection stalls the relay for most of a second, so it runs just after a probe of the game, whose failure costs most.
 * Returns a function to call after each probe. Without --expose-gc, that does nothing.
 */
export function collectBetweenProbes(): (probe: 'game' | 'relay') => void {
  let collectedAt = performance.now() - EVERY_MS / 2;
  return (probe) => {
    // A game whose health checks are off is never probed.
    if (performance.now() - collectedAt < (probe === 'game' ? EVERY_MS : 2 * EVERY_MS)) return;
    collectedAt = performance.now();
    // This flavour also hands the freed pages back.
    void globalThis.gc?.({ type: 'major', execution: 'async', flavor: 'last-resort' });
  };
}
