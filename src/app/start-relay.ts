import { printable } from '../protocol/errors.js';
import type { Running } from '../base/teardown.js';
import { openRelay } from '../sdk/relay/relay.js';
import type { RELAY_SETTINGS } from './settings/sdk-settings.js';
import type { SettingsOf } from './settings/settings.js';

/** No logging library: the relay runs in every Pod, and says little. */
function log(message: string, cause?: string): void {
  const line = { severity: cause ? 'warning' : 'info', time: new Date(), cause, message };
  process.stdout.write(`${printable(JSON.stringify(line))}\n`);
}

/** `usher relay`: stands in for the Agones sidecar. A stop waits until the game has no more use for it. */
export async function startRelay(settings: SettingsOf<typeof RELAY_SETTINGS>): Promise<Running> {
  process.stdout.on('error', () => undefined);
  const whenUnused = await openRelay({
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
  log(`relaying to ${settings.AGENT_HOST}`);
  return { stop: whenUnused };
}
