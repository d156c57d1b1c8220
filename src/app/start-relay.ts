import { printable } from '../base/errors.js';
import { stopOnSignal } from '../cli/signals.js';
import { startRelay } from '../sdk/relay/relay.js';
import type { RELAY_SETTINGS } from './settings/sdk-settings.js';
import type { SettingsOf } from './settings/settings.js';

/** No logging library: the relay runs in every Pod, and says little. */
function log(message: string, cause?: string): void {
  const line = { severity: cause ? 'warning' : 'info', time: new Date(), cause, message };
  process.stdout.write(`${printable(JSON.stringify(line))}\n`);
}

export async function runRelay(settings: SettingsOf<typeof RELAY_SETTINGS>): Promise<void> {
  process.stdout.on('error', () => undefined);
  const whenUnused = await startRelay({
    host: settings.AGENT_HOST,
    agentPorts: { grpc: settings.AGENT_GRPC_PORT, http: settings.AGENT_HTTP_PORT },
    ports: { grpc: settings.GRPC_PORT, http: settings.HTTP_PORT, probes: settings.PROBE_PORT },
    bindAddress: settings.BIND_ADDRESS,
    probeAddress: settings.PROBE_ADDRESS,
    sourceAddress: settings.SOURCE_ADDRESS,
    tokenFile: settings.TOKEN_FILE,
    isStoppedAfterGame: /(?:^|&)SidecarContainers=true(?:&|$)/.test(settings.FEATURE_GATES ?? ''),
    log,
  });
  stopOnSignal(whenUnused);
  log(`relaying to ${settings.AGENT_HOST}`);
}
