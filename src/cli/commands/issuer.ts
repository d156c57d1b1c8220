import type { Command } from 'commander';
import { ISSUER_SETTINGS } from '../../app/settings/issuer-settings.js';
import { leaveWebAssemblyUnoptimised } from '../../app/tune-v8.js';
import { addSettings } from '../flags/flags.js';
import { stopOnSignal } from '../signals.js';

export function issuerCommand(command: Command): void {
  const readSettings = addSettings(
    command.description("Issue and renew the chart's certificates, in the cluster"),
    ISSUER_SETTINGS,
  );
  command.action(async () => {
    const settings = readSettings();
    const { startIssuer } = await import('../../app/start-issuer.js');
    leaveWebAssemblyUnoptimised();
    stopOnSignal(await startIssuer(settings));
  });
}
