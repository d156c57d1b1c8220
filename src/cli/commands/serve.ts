import { setFlagsFromString } from 'node:v8';
import type { Command } from 'commander';
import { SERVE_SETTINGS } from '../../app/settings/server-settings.js';
import { addSettings } from '../flags/flags.js';
import { stopOnSignal } from '../signals.js';

/**
 * Node 20 has only the expensive optimising compiler. At its default threshold, compiling takes as much CPU as the
 * calls do during a new replica's first few thousand. Hot code is still optimised, but later and spread out.
 */
function deferOptimisation(): void {
  if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=1000000');
}

export function serveCommand(command: Command): void {
  const readSettings = addSettings(command.description('Run the allocator on a Kubernetes cluster'), SERVE_SETTINGS);
  command.action(async () => {
    const settings = readSettings();
    deferOptimisation();
    const { startServe } = await import('../../app/start-serve.js');
    stopOnSignal(await startServe(settings));
  });
}
