// V8's defaults suit a short-lived program on a large machine.
import { setFlagsFromString } from 'node:v8';

/** To be called before the allocator's code is loaded. */
export function tuneForService(): void {
  setEagerCompiling(false);
  // Otherwise garbage may grow to several times the fleet's own size before it is collected.
  setFlagsFromString('--heap-growing-percent=30');
  // Few young objects survive, so waking helper threads costs more than it saves.
  setFlagsFromString('--no-parallel-scavenge');
  leaveWebAssemblyUnoptimised();
}

/**
 * Node 20 has only the expensive optimising compiler. While calls are served, compiling would take as much CPU as they do,
 * so it is kept for the hottest code. In the warm-up, nobody waits for it.
 */
export function setEagerCompiling(isEager: boolean): void {
  if (process.versions.node.startsWith('20.')) setFlagsFromString(`--interrupt-budget=${isEager ? 30_000 : 1_000_000}`);
}

/** The only WebAssembly is undici's parser of HTTP headers. Optimising it costs a fifth of a start, and 12 MiB. */
export function leaveWebAssemblyUnoptimised(): void {
  setFlagsFromString('--no-wasm-tier-up --no-wasm-dynamic-tiering');
}

/** Every server of the first list survives, which would grow the young generation to its largest, for good. */
export function keepYoungGenerationSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
}
