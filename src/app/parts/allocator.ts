import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { LocalAllocator } from '../../allocator/local-allocator.js';
import type { Report } from '../../allocator/report.js';
import type { Log } from '../../base/log.js';
import type { Metrics } from '../../base/metrics.js';
import { Directory, type DirectorySetup } from '../../policies/directory.js';
import type { RemoteTimeouts } from '../../policies/failover.js';
import { MultiClusterAllocator } from '../../policies/multi-cluster-allocator.js';
import type { Store } from '../../store/store.js';
import type { ApiSettings } from '../settings/server-settings.js';
import { peerTelemetry } from '../telemetry/peer-telemetry.js';

export interface AllocatorParts {
  readonly settings: ApiSettings;
  readonly store: Store;
  readonly namespaces: readonly string[];
  /** Or why there is no multi-cluster allocation here. */
  readonly multiCluster: (Pick<DirectorySetup, 'api' | 'dnsServers'> & { readonly timeouts: RemoteTimeouts }) | string;
  readonly log: Log;
  readonly metrics: Metrics;
  /** Its games are served by this process, and have no sidecars that could have been cut off before it started. */
  readonly hasOwnGames?: boolean;
}

function writeLimits({
  MAX_CONCURRENT_WRITES,
  API_SERVER_QPS: perSecond = 0,
  API_SERVER_QPS_BURST: burst = 0,
}: ApiSettings) {
  const rate = perSecond > 0 ? { perSecond, burst: burst > 0 ? burst : perSecond } : undefined;
  return { maxConcurrent: MAX_CONCURRENT_WRITES, rate };
}

/** This cluster's allocator, inside the one that can reach other clusters. */
export function startAllocator(
  { settings, store, namespaces, multiCluster, log, metrics, hasOwnGames }: AllocatorParts,
  report: Report,
) {
  const replica = `${(settings.POD_NAME ?? hostname()).slice(0, 63)}.${randomBytes(5).toString('base64url').slice(0, 6)}`;
  const local = new LocalAllocator(store, {
    replica,
    namespaces,
    limits: writeLimits(settings),
    report,
    random: Math.random,
    sidecars: { delayMs: settings.SIDECAR_DELAY, mayPredateReplica: !hasOwnGames },
  }).start();

  const peers = () => directory?.statuses() ?? [];
  const peerReport = { ...report, ...peerTelemetry(log, metrics, peers) };
  const remote =
    typeof multiCluster === 'string'
      ? multiCluster
      : { ...multiCluster, directory: new Directory({ ...multiCluster, local, namespaces, report: peerReport }) };
  const directory: Directory | undefined = typeof remote === 'string' ? undefined : remote.directory;
  const allocator = new MultiClusterAllocator(local, remote);

  return {
    local,
    allocator,
    peers,
    unreadiness: () =>
      local.unreadiness ?? (directory?.hasSettled === false ? 'allocation policies are still being loaded' : undefined),
    gauges: () => {
      const { giveBacks, ...rest } = local.gauges;
      return { ...rest, giveBacks: giveBacks + (directory?.unfinishedWithdrawals ?? 0) };
    },
    /** Resolves when nothing is left to settle or give back. */
    finish: () => Promise.all([local.finish(), directory?.finish()]),
    close() {
      directory?.close();
      local.close();
    },
  };
}
