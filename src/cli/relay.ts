import type { Command } from 'commander';
import { printable } from '../allocation/errors.js';
import { RELAY_SETTINGS } from './sdk-settings.js';
import { addSettings } from './settings.js';
import { stopOnSignal } from './signals.js';

/** No logging library: the relay runs in every Pod, and says little. */
function log(message: string, cause?: string): void {
  console.log(printable(JSON.stringify({ severity: cause ? 'warning' : 'info', time: new Date(), cause, message })));
}

export function relayCommand(command: Command): void {
  const readSettings = addSettings(
    command.description("Forward a game's SDK calls from localhost to the node agent"),
    RELAY_SETTINGS,
  );
  command.action(async () => {
    const settings = readSettings();
    const { startRelay } = await import('../relay/relay.js');
    const whenUnused = await startRelay({
      host: settings.AGENT_HOST,
      agentPorts: { grpc: settings.AGENT_GRPC_PORT, http: settings.AGENT_HTTP_PORT },
      ports: { grpc: settings.GRPC_PORT, http: settings.HTTP_PORT, probes: settings.PROBE_PORT },
      bindAddress: settings.BIND_ADDRESS,
      probeAddress: settings.PROBE_ADDRESS,
      sourceAddress: settings.SOURCE_ADDRESS,
      tokenFile: settings.TOKEN_FILE,
      log,
    });
    stopOnSignal(whenUnused);
    log(`relaying to ${settings.AGENT_HOST}`);
  });
}
