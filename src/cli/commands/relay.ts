import type { Command } from 'commander';
import { RELAY_SETTINGS } from '../../app/settings/sdk-settings.js';
import { addSettings } from '../flags/flags.js';
import { stopOnSignal } from '../signals.js';

export function relayCommand(command: Command): void {
  const readSettings = addSettings(
    command.description("Forward a game's SDK calls from localhost to the node agent"),
    RELAY_SETTINGS,
  );
  command.action(async () => {
    const settings = readSettings();
    const { startRelay } = await import('../../app/start-relay.js');
    stopOnSignal(await startRelay(settings));
  });
}
