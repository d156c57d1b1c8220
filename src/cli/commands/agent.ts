import type { Command } from 'commander';
import { AGENT_SETTINGS } from '../../app/settings/sdk-settings.js';
import { leaveWebAssemblyUnoptimised } from '../../app/tune-v8.js';
import { addSettings } from '../flags/flags.js';
import { stopOnSignal } from '../signals.js';

export function agentCommand(command: Command): void {
  const readSettings = addSettings(
    command.description('Serve the game-server SDK to the games on one node'),
    AGENT_SETTINGS,
  );
  command.action(async () => {
    const settings = readSettings();
    if (settings.NODE_NAME === undefined) throw new Error('NODE_NAME (--node-name) is required');
    const { startAgent } = await import('../../app/start-agent.js');
    leaveWebAssemblyUnoptimised();
    stopOnSignal(await startAgent(settings, settings.NODE_NAME));
  });
}
