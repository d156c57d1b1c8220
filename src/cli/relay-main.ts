// The relay image's entry point. It runs in every game's Pod, often on a sliver of a core, so the build bundles it
// into one CommonJS file without the command-line library.
import { parseArgs } from 'node:util';
import { RELAY_SETTINGS } from '../app/settings/sdk-settings.js';
import { flagOf, readSettings } from '../app/settings/settings.js';
import { answerFirstProbe } from '../sdk/relay/first-probe.js';
import { exitWithError } from './exit.js';
import { catchContainerStop, catchSignals, stopOnSignal } from './signals.js';

const SLOW_START_SECONDS = 1.5;

const keyOf = (name: string): string => flagOf(name).slice(2);

async function main(): Promise<void> {
  const options = Object.keys(RELAY_SETTINGS).map((name) => [keyOf(name), { type: 'string' }] as const);
  const { values } = parseArgs({ options: Object.fromEntries(options) });
  const settings = readSettings(RELAY_SETTINGS, (name) => values[keyOf(name)]);
  await catchContainerStop();
  if (process.uptime() > SLOW_START_SECONDS) {
    await answerFirstProbe({ setting: 'PROBE_PORT', host: settings.PROBE_ADDRESS, port: settings.PROBE_PORT });
  }
  const { startRelay } = await import('../app/start-relay.js');
  stopOnSignal(await startRelay(settings));
}

catchSignals({ isService: true });
main().catch(exitWithError);
