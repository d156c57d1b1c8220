import { randomBytes } from 'node:crypto';
import path from 'node:path';
import type { Command } from 'commander';
import { messageOf } from '../allocation/errors.js';
import { LOOPBACK_NAMES } from './certs.js';
import { defaultDevCertsDir, ensureDevCertificates } from './dev-certificates.js';
import { addSettings, as, repeated } from './flags.js';
import { API_SETTINGS, DEFAULT_PORT } from './server-settings.js';
import { duration, integer, ipAddress, limit, port, type Kind } from './settings.js';
import { stopOnSignal } from './signals.js';

const DEV_SETTINGS = {
  ...API_SETTINGS,
  BIND_ADDRESS: { kind: ipAddress, default: '127.0.0.1', help: 'the address to listen on' },
  METRICS_PORT: { ...API_SETTINGS.METRICS_PORT, default: '0', help: 'port of /metrics, /live and /ready; 0 for any' },
};

const durationOrOff: Kind<number> = {
  ...duration,
  hint: `${duration.hint}, or "off"`,
  parse: (text) => (text === 'off' ? Infinity : duration.parse(text)),
};

interface Flags {
  readonly fleet?: string[];
  readonly servers: number;
  readonly refill?: number;
  readonly matchLength?: number;
  readonly port?: number;
  readonly certsDir?: string;
}

/** `npm run dev` starts in the project's root, and says in INIT_CWD where it was typed. */
const asTyped = (file: string): string =>
  file !== '-' && process.env.npm_lifecycle_event === 'dev' ? path.resolve(process.env.INIT_CWD ?? '', file) : file;

export function devCommand(command: Command): void {
  command
    .description('Run the allocator on an in-memory fleet, with no cluster')
    .option('--fleet <file>', 'Fleet or GameServer manifests, in YAML or JSON (repeatable)', repeated)
    .option(
      '--servers <count>',
      'size of the built-in fleet, or of a Fleet without replicas',
      as(integer(0, 1_000_000)),
      10,
    )
    .option(
      '--refill <duration>',
      'how soon a Fleet replaces a taken server, or "off" (default: 1s)',
      as(durationOrOff),
    )
    .option('--match-length <duration>', 'when an Allocated server shuts down; 0 for never (default: 10m)', as(limit))
    .option('--port <port>', 'one port for gRPC and REST; 0 for any', as(port))
    .option('--certs-dir <dir>', 'where its certificates are kept (default: ~/.local/state/usher/dev)');
  const readSettings = addSettings(command, DEV_SETTINGS);

  command.action(async (flags: Flags) => {
    const shared = flags.port !== undefined && { GRPC_PORT: flags.port, HTTP_PORT: flags.port };
    const given = { ...readSettings(), ...shared };
    const { builtInManifests, loadManifests } = await import('../memory/manifests.js');
    const { MemoryCluster } = await import('../memory/memory-cluster.js');
    const { MemoryStore } = await import('../memory/memory-store.js');
    const { FleetKeeper } = await import('../memory/fleet-keeper.js');
    const { createLog } = await import('../telemetry/log.js');
    const { devBanner } = await import('./dev-banner.js');
    const { startServer } = await import('./start-server.js');

    const manifests = flags.fleet
      ? loadManifests(flags.fleet.map(asTyped), flags.servers)
      : builtInManifests(flags.servers);
    const cluster = new MemoryCluster();
    new FleetKeeper(cluster, { refillMs: flags.refill ?? 1000, matchMs: flags.matchLength ?? 600_000 }).start(
      manifests,
    );

    const host = ['0.0.0.0', '::'].includes(given.BIND_ADDRESS) ? '127.0.0.1' : given.BIND_ADDRESS;
    const names = [...new Set([...LOOPBACK_NAMES, host])];
    const { clientDir, ...dirs } = await ensureDevCertificates(flags.certsDir ?? defaultDevCertsDir(), names);
    const settings = { ...given, ...dirs };
    const log = createLog(settings.LOG_LEVEL);
    const multiCluster = '"usher dev" has no allocation policies';
    const server = await startServer({
      settings,
      // Each run has servers and keys of its own.
      clusterName: settings.CLUSTER_NAME ?? `dev-${randomBytes(3).toString('hex')}`,
      store: new MemoryStore(cluster),
      namespaces: [],
      multiCluster,
      log,
    }).catch((error: unknown) => {
      const isPortTaken = /^GRPC_PORT.*EADDRINUSE/.test(messageOf(error));
      throw isPortTaken
        ? new Error(`port ${settings.GRPC_PORT ?? DEFAULT_PORT} is in use; pick another with --port`)
        : error;
    });
    stopOnSignal(() => server.stop());
    console.log(devBanner({ settings, host, ports: server.ports, clientDir, manifests }));
  });
}
