import type { LocalAllocator } from '../../allocator/local-allocator.js';
import { quote, unavailable, UsherError } from '../../protocol/errors.js';
import { OwnCluster } from '../own-cluster.js';
import { idOf } from '../../model/game-server.js';
import { isNamespace, isSubdomain } from '../../model/labels.js';
import { formatTarget, parseTarget } from '../../protocol/targets.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { pathOf } from '../../store/kubernetes/objects.js';
import { Reflector } from '../../store/kubernetes/reflector.js';
import { Mirror } from '../../store/mirror.js';
import { Connections } from './connections.js';
import { Peer } from './peer.js';
import { decodePolicy, namesOf, type ResolvedPolicy, type Policy } from './policy.js';
import { PolicyCluster } from './policy-cluster.js';
import type { PeerReport, PeerStatus } from './report.js';
import { SecretWatch } from './secrets.js';

const RESOURCE = 'gameserverallocationpolicies';
const SWEEP_MS = 5000;
const LOADING = 'allocation policies are still being loaded';

export interface DirectorySetup {
  readonly api: ApiClient;
  readonly local: LocalAllocator;
  /** Empty for all. */
  readonly namespaces: readonly string[];
  readonly dnsServers: readonly string[] | undefined;
  readonly report: PeerReport;
}

function problemOf({ serverNamespace, endpoints, secretName }: Policy, served: readonly string[]): string | undefined {
  if (!isNamespace(serverNamespace))
    return `connectionInfo.namespace ${quote(serverNamespace)} is not a namespace name`;
  if (endpoints.length === 0) {
    const isServed = served.length === 0 || served.includes(serverNamespace);
    return isServed
      ? undefined
      : `connectionInfo.namespace "${serverNamespace}" is not among this allocator's NAMESPACES`;
  }
  if (secretName === '') return 'connectionInfo.secretName is required with allocationEndpoints';
  return isSubdomain(secretName) ? undefined : `connectionInfo.secretName ${quote(secretName)} is not a Secret's name`;
}

/** A malformed endpoint stays as written, for its peer to report. */
function withPort(endpoint: string): string {
  try {
    return formatTarget(parseTarget(endpoint.trim()));
  } catch {
    return endpoint;
  }
}

/** Follows the allocation policies, and keeps a watched Secret and a connected peer for whatever they name. */
export class Directory {
  private readonly policies = new Map<string, Policy>();
  private readonly watches: { namespace: string; mirror: Mirror<Policy>; reflector: Reflector<Policy> }[];
  private readonly secrets = new Map<string, SecretWatch>();
  /** Also those that no policy names any more, until they are owed nothing. */
  private readonly peers = new Map<string, Peer>();
  private readonly connections: Connections;
  private readonly sweeper = setInterval(this.sweep.bind(this), SWEEP_MS).unref();
  private namedPeers = new Set<Peer>();
  private resolved = new Map<string, ResolvedPolicy[]>();
  private brokenPolicies = new Map<string, PeerStatus>();
  private rebuilding: NodeJS.Immediate | undefined;

  constructor(private readonly setup: DirectorySetup) {
    const { api, namespaces, report } = setup;
    this.connections = new Connections(setup.dnsServers);
    this.watches = (namespaces.length > 0 ? namespaces : ['']).map((namespace) => {
      const set = (id: string, policy: Policy | undefined) =>
        policy ? this.policies.set(id, policy) : this.policies.delete(id);
      const mirror = new Mirror<Policy>({ resource: RESOURCE, idOf, set, changed: this.changed, report });
      const path = pathOf('/apis/multicluster.agones.dev/v1', RESOURCE, namespace);
      return { namespace, mirror, reflector: new Reflector(api, { path, decode: decodePolicy }, mirror) };
    });
  }

  get unreadiness(): string | undefined {
    return this.watches.every(({ mirror }) => mirror.hasSettled) ? undefined : LOADING;
  }

  get unsettled(): number {
    return [...this.peers.values()].reduce((sum, { withdrawals }) => sum + withdrawals.unfinished, 0);
  }

  statuses(): PeerStatus[] {
    return [...this.brokenPolicies.values(), ...[...this.namedPeers].map(({ status }) => status)];
  }

  policiesIn(namespace: string): readonly ResolvedPolicy[] {
    const mirror = this.watches.find((each) => each.namespace === '' || each.namespace === namespace)?.mirror;
    if (!mirror?.hasSettled) throw unavailable(LOADING);
    if (mirror.refusal) {
      const message = `multi-cluster allocation is off, because policies cannot be read: ${mirror.refusal.cause}`;
      throw new UsherError('FAILED_PRECONDITION', message);
    }
    if (this.rebuilding) this.rebuild();
    return this.resolved.get(namespace) ?? [];
  }

  async finish(): Promise<void> {
    await Promise.all([...this.peers.values()].map(({ withdrawals }) => withdrawals.finish()));
  }

  close(): void {
    clearInterval(this.sweeper);
    clearImmediate(this.rebuilding);
    for (const { reflector } of this.watches) reflector.stop();
    for (const secret of this.secrets.values()) secret.stop();
    for (const peer of this.peers.values()) peer.close();
  }

  private readonly changed = (): void => {
    this.rebuilding ??= setImmediate(this.rebuild.bind(this));
  };

  private rebuild(): void {
    clearImmediate(this.rebuilding);
    this.rebuilding = undefined;
    const wasBroken = this.brokenPolicies;
    const namedSecrets = new Set<SecretWatch>();
    this.brokenPolicies = new Map();
    this.namedPeers = new Set();
    this.resolved = new Map();

    for (const [id, policy] of this.policies) {
      const { namespace, name, cluster } = policy;
      const problem = problemOf(policy, this.setup.namespaces);
      let resolved: ResolvedPolicy = {
        policy,
        endpoints: [new OwnCluster(this.setup.local, namesOf(policy), policy.serverNamespace)],
        problem,
      };
      if (problem !== undefined) {
        const status: PeerStatus = { namespace, policy: name, cluster, endpoint: '', state: 'broken', cause: problem };
        this.brokenPolicies.set(id, status);
        if (wasBroken.get(id)?.cause !== problem) this.setup.report.peerChanged(status);
      } else if (policy.endpoints.length > 0) resolved = this.remote(policy, namedSecrets);
      this.resolved.set(namespace, [...(this.resolved.get(namespace) ?? []), resolved]);
    }
    for (const [id, secret] of this.secrets) {
      if (namedSecrets.has(secret)) continue;
      secret.stop();
      this.secrets.delete(id);
    }
  }

  private remote(policy: Policy, namedSecrets: Set<SecretWatch>): ResolvedPolicy {
    const { api, report } = this.setup;
    const secretId = idOf({ namespace: policy.namespace, name: policy.secretName });
    const secret = this.secrets.get(secretId) ?? new SecretWatch(api, policy, report, this.changed);
    this.secrets.set(secretId, secret);
    namedSecrets.add(secret);

    const access = secret.accessFor(policy);
    const peers = policy.endpoints.map(withPort).map((endpoint) => {
      const id = `${idOf(policy)} ${endpoint}`;
      const peer = this.peers.get(id) ?? new Peer(policy, endpoint, this.connections, report);
      this.peers.set(id, peer);
      this.namedPeers.add(peer);
      peer.configure(policy, access);
      return peer;
    });
    const isBroken = peers.every(({ condition }) => condition.state === 'broken');
    return {
      policy,
      endpoints: peers.map((peer) => new PolicyCluster(peer)),
      problem: isBroken ? peers[0]?.condition.cause : undefined,
    };
  }

  private sweep(): void {
    for (const [id, peer] of this.peers) {
      if (this.namedPeers.has(peer) || peer.calls > 0 || !peer.withdrawals.isEmpty) continue;
      peer.close();
      this.peers.delete(id);
    }
  }
}
