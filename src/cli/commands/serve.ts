import type { Command } from 'commander';
import { SERVE_SETTINGS } from '../../app/settings/server-settings.js';
import { keepYoungGenerationSmall, tuneForService } from '../../app/tune-v8.js';
import { addSettings } from '../flags/flags.js';
import { stopOnSignal } from '../signals.js';

export function serveCommand(command: Command): void {
  const readSettings = addSettings(command.description('Run the allocator on a Kubernetes cluster'), SERVE_SETTINGS);
  command.action(async () => {
    const settings = readSettings();
    tuneForService();
    const { startServe } = await import('../../app/start-serve.js');
    keepYoungGenerationSmall();
    stopOnSignal(await startServe(settings));
  });
}
