import { messageOf } from '../base/errors.js';
import { createLog } from '../base/log.js';
import { devBanner, devJson } from '../cli/output/dev-banner.js';
import { stopOnSignal } from '../cli/signals.js';
import { FleetKeeper } from '../dev/fleets/fleet-keeper.js';
import { builtInManifests, loadManifests } from '../dev/manifests/manifests.js';
import { MemoryCluster } from '../store/memory/memory-cluster.js';
import { defaultDevCertsDir, ensureDevCertificates } from './parts/dev-certificates.js';
import { prepareGames } from './parts/games.js';
import { startInMemory } from './parts/in-memory.js';
import type { DevFlags, DevSettings } from './settings/dev-settings.js';
import { DEFAULT_PORT, LOOPBACK_NAMES } from './settings/server-settings.js';

/** Wires `usher dev`. Games run in `cwd`. */
export async function startDev(flags: DevFlags, given: DevSettings, cwd: string): Promise<void> {
  const [isRun, isAttached] = [flags.run !== undefined, flags.attach !== undefined];
  const hasGames = isRun || isAttached;
  const size = flags.servers ?? (hasGames ? 2 : 10);
  const manifests = flags.fleet
    ? loadManifests(flags.fleet, { replicas: flags.servers, standInReplicas: size, isRun, isAttached })
    : builtInManifests(size);
  const cluster = new MemoryCluster();
  const keeper = new FleetKeeper(cluster, {
    refillMs: flags.refill,
    matchMs: flags.matchLength ?? (hasGames ? Infinity : 600_000),
    hasGames,
  });
  if (!hasGames) keeper.start(manifests);

  const host = ['0.0.0.0', '::'].includes(given.BIND_ADDRESS) ? '127.0.0.1' : given.BIND_ADDRESS;
  const { clientDir, ...dirs } = await ensureDevCertificates(flags.certsDir ?? defaultDevCertsDir(), [
    ...new Set([...LOOPBACK_NAMES, host]),
  ]);
  const settings = { ...given, ...dirs, LOG_LEVEL: given.LOG_LEVEL ?? (hasGames ? 'error' : 'info') };
  const output = flags.json ? process.stderr : process.stdout;
  const server = await startInMemory(cluster, { settings, log: createLog(settings.LOG_LEVEL, output) }).catch(
    (error: unknown) => {
      const isPortTaken = /^GRPC_PORT.*EADDRINUSE/.test(messageOf(error));
      throw isPortTaken
        ? new Error(`port ${settings.GRPC_PORT ?? DEFAULT_PORT} is in use; pick another with --port`)
        : error;
    },
  );
  const games = hasGames
    ? await prepareGames({ flags, settings, manifests, cluster, keeper, output, host, cwd })
    : undefined;
  stopOnSignal(async () => {
    await Promise.all([games?.stop(), server.stop()]);
  });

  const banner = {
    settings,
    host,
    server,
    clientDir,
    manifests,
    isRun,
    refillMs: flags.refill,
    attached: games?.attached,
  };
  console.log(flags.json ? devJson(banner) : devBanner(banner));
  games?.start();
}
