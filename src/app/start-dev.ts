import { rmSync } from 'node:fs';
import path from 'node:path';
import { BindError } from '../net/transport/bind.js';
import { createLog } from '../base/log.js';
import { Teardown, type Running } from '../base/teardown.js';
import { FleetKeeper } from '../dev/fleets/fleet-keeper.js';
import { builtInManifests, loadManifests, type Manifests } from '../dev/manifests/manifests.js';
import { formatTarget, parseTarget } from '../protocol/targets.js';
import { MemoryCluster } from '../store/memory/memory-cluster.js';
import { defaultDevCertsDir, ensureDevCertificates } from './parts/dev-certificates.js';
import { writeKubeconfig } from './parts/dev-kubeconfig.js';
import { prepareGames, type Attachment } from './parts/games.js';
import { startInMemory } from './parts/in-memory.js';
import type { RunningServer } from './parts/server.js';
import type { DevFlags, DevSettings } from './settings/dev-settings.js';
import { DEFAULT_PORT, LOOPBACK_NAMES, type ApiSettings } from './settings/server-settings.js';
import { readable } from './telemetry/readable-log.js';

/** What `usher dev` is serving, and where. */
export interface DevFacts {
  readonly settings: ApiSettings;
  readonly host: string;
  readonly server: Pick<RunningServer, 'ports'> & { readonly clusterName: string };
  readonly clientDir: string;
  /** Absent if the REST port is off. */
  readonly kubeconfig: string | undefined;
  readonly manifests: Manifests;
  readonly isRun: boolean;
  readonly refillMs: number | undefined;
  readonly attached: Attachment | undefined;
}

/** `usher dev`: the allocator on an in-memory fleet. Games run in `cwd`, once `announce` has been called. */
export async function startDev(
  flags: DevFlags,
  given: DevSettings,
  cwd: string,
  announce: (facts: DevFacts) => void,
): Promise<Running> {
  const teardown = new Teardown();
  const [isRun, isAttached] = [flags.run !== undefined, flags.attach !== undefined];
  const hasGames = isRun || isAttached;
  const size = flags.servers ?? (hasGames ? 2 : 10);
  const manifests = flags.fleet
    ? loadManifests(flags.fleet, {
        replicas: flags.servers,
        standInReplicas: size,
        isRun,
        isAttached,
        hasUshersWebhook: true,
      })
    : builtInManifests(size);
  const cluster = new MemoryCluster();
  // Fleets are filled before the allocator starts.
  const serving: { autoscaler?: RunningServer['autoscaler'] } = {};
  const keeper = new FleetKeeper(cluster, {
    refillMs: flags.refill,
    matchMs: flags.matchLength ?? (hasGames ? Infinity : 600_000),
    hasGames,
    sizeOf: (question) => serving.autoscaler?.sizeOf(question),
  });
  if (!hasGames) keeper.start(manifests);
  teardown.add(keeper.stop.bind(keeper));

  const host = ['0.0.0.0', '::'].includes(given.BIND_ADDRESS) ? '127.0.0.1' : given.BIND_ADDRESS;
  const setHosts =
    given.CLUSTER_SET?.map((address) => parseTarget(address).host.replace(/\.$/, '').toLowerCase()) ?? [];
  const { clientDir, ...dirs } = await ensureDevCertificates(
    flags.certsDir ?? defaultDevCertsDir(),
    [...new Set([...LOOPBACK_NAMES, host, ...setHosts])],
    given.CLUSTER_SET && given.CLUSTER_SET_PEER_NAME,
  );
  const settings = { ...given, ...dirs, LOG_LEVEL: given.LOG_LEVEL ?? (hasGames && flags.json ? 'error' : 'info') };
  const output = flags.json ? process.stderr : process.stdout;
  const log = createLog(settings.LOG_LEVEL, output, (given.LOG_LEVEL ?? flags.json) ? undefined : readable);
  const sizesFleets = manifests.fleets.some(({ autoscaler, limits }) => autoscaler && limits);
  const server = await startInMemory(cluster, { settings, log, sizesFleets }).catch((error: unknown) => {
    throw error instanceof BindError && error.setting === 'GRPC_PORT' && error.isPortTaken
      ? new Error(`port ${settings.GRPC_PORT ?? DEFAULT_PORT} is in use; pick another with --port`)
      : error;
  });
  teardown.add(server.stop.bind(server));
  serving.autoscaler = server.autoscaler;
  keeper.askWebhook();

  const games = hasGames
    ? await prepareGames({ flags, settings, manifests, cluster, keeper, output, host, cwd })
    : undefined;
  const { http: port } = server.ports;
  const kubeconfig = port === undefined ? undefined : path.join(clientDir, `kubeconfig-${port}`);
  if (port !== undefined && kubeconfig) {
    writeKubeconfig(kubeconfig, {
      url: `${settings.DISABLE_TLS ? 'http' : 'https'}://${formatTarget({ host, port })}`,
      namespace: (manifests.fleets[0]?.template ?? manifests.servers[0])?.server.namespace ?? 'default',
      clientDir: settings.DISABLE_TLS ? undefined : clientDir,
    });
    teardown.add(() => {
      rmSync(kubeconfig, { force: true });
    });
  }
  announce({
    settings,
    host,
    server,
    clientDir,
    kubeconfig,
    manifests,
    isRun,
    refillMs: flags.refill,
    attached: games?.attached,
  });
  games?.start();
  teardown.add(() => games?.stop());
  return teardown;
}
