import type { Command } from 'commander';
import { addSettings } from './flags.js';
import { RELAY_SETTINGS } from './sdk-settings.js';

export function relayCommand(command: Command): void {
  const readSettings = addSettings(
    command.description("Forward a game's SDK calls from localhost to the node agent"),
    RELAY_SETTINGS,
  );
  command.action(async () => {
    const settings = readSettings();
    const { runRelay } = await import('./run-relay.js');
    await runRelay(settings);
  });
}
