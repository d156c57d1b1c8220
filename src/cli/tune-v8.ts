// V8's defaults suit a short-lived program on a large machine. docs/performance.md has the measurements.
import { setFlagsFromString } from 'node:v8';

/** To be called before the allocator's code is loaded. */
export function tuneForService(): void {
  // Node 20 has only the expensive optimising compiler. At its default threshold, compiling takes as much CPU as the
  // calls do during a new replica's first few thousand. Hot code is still optimised, but later and spread out.
  if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=1000000');
  // Otherwise garbage may grow to several times the fleet's own size before it is collected.
  setFlagsFromString('--heap-growing-percent=30');
  // Few young objects survive, so waking helper threads costs more than it saves.
  setFlagsFromString('--no-parallel-scavenge');
  leaveWebAssemblyUnoptimised();
}

/** The only WebAssembly is undici's parser of HTTP headers. Optimising it costs a fifth of a start, and 12 MiB. */
export function leaveWebAssemblyUnoptimised(): void {
  setFlagsFromString('--no-wasm-tier-up --no-wasm-dynamic-tiering');
}

/** Every server of the first list survives, which would grow the young generation to its largest, for good. */
export function keepYoungGenerationSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
}
