import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { LocalAllocator } from '../../allocator/local-allocator.js';
import type { Report } from '../../allocator/report.js';
import { digest } from '../../base/hash.js';
import type { Log } from '../../base/log.js';
import type { Metrics } from '../../base/metrics.js';
import { ClusterSet } from '../../clusters/set/cluster-set.js';
import { Membership } from '../../clusters/set/membership.js';
import type { SetReport } from '../../clusters/set/report.js';
import { isPeer, type PeerRule } from '../../clusters/set/vouching.js';
import { MultiClusterAllocator } from '../../clusters/multi-cluster-allocator.js';
import type { Home, RemoteTimeouts } from '../../clusters/scope.js';
import { Autoscaler } from '../../demand/autoscaler.js';
import type { Caller } from '../../net/transport/exchange.js';
import { Directory, type DirectorySetup } from '../../clusters/policies/directory.js';
import { PolicyScope } from '../../clusters/policies/policy-scope.js';
import {
  CLUSTER_HEADER,
  CLUSTER_ID_HEADER,
  CLUSTER_SET_HEADER,
  DRAINED_HEADER,
  PRIORITY_HEADER,
  REGION_HEADER,
  REPLICA_HEADER,
  SEEN_CLUSTERS_HEADER,
} from '../../protocol/call-options.js';
import type { Store } from '../../store/store.js';
import { setAddresses, type ApiSettings } from '../settings/server-settings.js';
import { peerTelemetry } from '../telemetry/peer-telemetry.js';
import { setTelemetry } from '../telemetry/set-telemetry.js';
import { together } from './part.js';

export interface AllocatorParts {
  readonly settings: ApiSettings & { readonly CLUSTER_SET_TLS_DIR?: string | undefined };
  readonly home: () => Omit<Home, 'place'>;
  readonly store: Store;
  readonly namespaces: readonly string[];
  /** Or why there is no multi-cluster allocation here. */
  readonly multiCluster: (Pick<DirectorySetup, 'api'> & { readonly timeouts: RemoteTimeouts }) | string;
  readonly log: Log;
  readonly metrics: Metrics;
  /** Its games are served by this process, and have no sidecars that could have been cut off before it started. */
  readonly hasOwnGames?: boolean;
  /** It counts the demand on Fleets, for the autoscaler webhook. */
  readonly sizesFleets?: boolean;
}

function writeLimits({
  MAX_CONCURRENT_WRITES,
  API_SERVER_QPS: perSecond = 0,
  API_SERVER_QPS_BURST: burst = 0,
}: ApiSettings) {
  const rate = perSecond > 0 ? { perSecond, burst: burst > 0 ? burst : perSecond } : undefined;
  return { maxConcurrent: MAX_CONCURRENT_WRITES, rate };
}

function joinSet(
  { settings, log, metrics }: AllocatorParts,
  home: () => Home,
  replica: string,
  report: Pick<SetReport, 'forwarded' | 'withdrew'>,
) {
  const addresses = setAddresses(settings);
  if (!addresses) return undefined;
  const { CLUSTER_SET_TLS_DIR: dir = '', DISABLE_TLS, DISABLE_MTLS } = settings;
  const membership: Membership = new Membership({
    addresses,
    // The clusters move to a port for peers one by one, and are one set throughout.
    setId: digest(String(setAddresses({ ...settings, CLUSTER_SET_PEER_PORT: undefined })), 8),
    tls: DISABLE_TLS ? undefined : { dir, needsCertificate: !DISABLE_MTLS },
    peerName: settings.CLUSTER_SET_PEER_NAME,
    dnsServers: settings.PEER_DNS_SERVERS,
    replica,
    home,
    removed: settings.CLUSTER_SET_REMOVED ?? [],
    report: { ...report, ...setTelemetry(log, metrics, () => membership) },
  });
  return membership;
}

/** This cluster's allocator, inside the one that can reach other clusters. */
export function startAllocator(parts: AllocatorParts, report: Report, peerRule: PeerRule) {
  const { settings, store, namespaces, multiCluster, log, metrics, hasOwnGames } = parts;
  const { CLUSTER_REGION: region, CLUSTER_PRIORITY: priority } = settings;
  const home = (): Home => {
    const { name, id } = parts.home();
    return { name, id, place: { region: region ?? name, priority } };
  };
  const replica = `${(settings.POD_NAME ?? hostname()).slice(0, 63)}.${randomBytes(5).toString('base64url').slice(0, 6)}`;
  const replicaTag = digest(replica, 12);
  const local: LocalAllocator = new LocalAllocator(store, {
    replica,
    namespaces,
    limits: writeLimits(settings),
    report,
    random: Math.random,
    sidecars: { delayMs: settings.SIDECAR_DELAY, mayPredateReplica: !hasOwnGames },
    quietMs: settings.QUIET_TIME,
    isDraining: settings.DRAIN,
    leavingTaints: settings.LEAVING_NODE_TAINTS,
    onSeen: (...seen) => autoscaler?.demand.saw(...seen),
    sizedFleets: () => autoscaler?.demand.sized() ?? [],
  }).start();

  const peers = () => directory?.statuses() ?? [];
  const peerReport = { ...report, ...peerTelemetry(log, metrics, peers) };
  const dnsServers = settings.PEER_DNS_SERVERS;
  const directory: Directory | undefined =
    typeof multiCluster === 'string'
      ? undefined
      : new Directory({ ...multiCluster, dnsServers, local, namespaces, report: peerReport });
  const policies =
    typeof multiCluster === 'string' ? multiCluster : new PolicyScope(directory as Directory, multiCluster.timeouts);
  const membership = joinSet(parts, home, replicaTag, peerReport);
  const set = membership && new ClusterSet(local, home, membership);
  const autoscaler = parts.sizesFleets
    ? new Autoscaler({
        replica: replicaTag,
        local,
        otherClusters: () => membership?.others ?? [],
        isDraining: settings.DRAIN,
        hasWholeHistory: hasOwnGames === true,
      })
    : undefined;

  const identity = {
    get unreadiness() {
      return home().id === '' ? 'the API server has yet to say which cluster this is' : undefined;
    },
  };

  return {
    ...together([local, membership, identity, directory, autoscaler]),
    local,
    membership,
    autoscaler,
    allocator: new MultiClusterAllocator(local, { home, policies, set }, autoscaler),
    peers,
    /** What every reply says of this replica. */
    replyHeaders: (caller?: Caller): Record<string, string> => {
      const { name, id } = home();
      // Without mTLS, a peer cannot be told from other callers.
      const mayBePeer = caller && (!caller.identity || isPeer(caller, peerRule));
      return {
        [CLUSTER_HEADER]: name,
        ...(id && { [CLUSTER_ID_HEADER]: id }),
        ...(region !== undefined && { [REGION_HEADER]: region }),
        ...(priority !== 0 && { [PRIORITY_HEADER]: String(priority) }),
        ...(local.isDrained && { [DRAINED_HEADER]: 'true' }),
        ...(membership && { [CLUSTER_SET_HEADER]: membership.setId }),
        ...(membership &&
          mayBePeer && { [SEEN_CLUSTERS_HEADER]: membership.seenClusters, [REPLICA_HEADER]: replicaTag }),
      };
    },
  };
}
