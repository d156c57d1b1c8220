import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { messageOf, quote } from '../../protocol/errors.js';
import { identityOf, nameOf } from '../../net/tls/identity.js';
import type { Unanswered } from '../../protocol/types.js';
import { Connection, type RemoteCluster } from '../../remote/connection.js';
import { plainly } from '../../remote/pods/plain-causes.js';
import { SetCluster } from './set-cluster.js';
import type { SetClusterStatus, SetProblem, SetReport } from './report.js';

const OUTSIDE = 'it runs without CLUSTER_SET, so callers that reach it can get a second server for a key';
const PEER_CERTIFICATE = 'the peer certificate';
const CHECK_EVERY_MS = 1000;

export interface MembershipSetup {
  /** As host:port. */
  readonly addresses: readonly string[];
  /** Equal for Pods with the same addresses. */
  readonly setId: string;
  /** Undefined for plaintext. */
  readonly tls: { readonly dir: string; readonly needsCertificate: boolean } | undefined;
  readonly peerName: string;
  readonly dnsServers: readonly string[] | undefined;
  /** Unique to this process. */
  readonly replica: string;
  /** This Pod's cluster. */
  readonly home: () => { readonly name: string; readonly id: string };
  readonly report: SetReport;
}

function checkFolder({ dir, needsCertificate }: NonNullable<MembershipSetup['tls']>, peerName: string): void {
  // Without ca.crt, anyone with a certificate from a public CA could pose as a cluster.
  const missing = ['ca.crt', ...(needsCertificate ? ['tls.crt', 'tls.key'] : [])].filter(
    (name) => !existsSync(path.join(dir, name)),
  );
  if (missing.length > 0) throw new Error(`${dir} has no ${missing.join(' and no ')}`);
  if (!needsCertificate) return;
  const identity = identityOf(new X509Certificate(readFileSync(path.join(dir, 'tls.crt'))));
  if (identity.commonName !== peerName)
    throw new Error(`tls.crt is for ${quote(nameOf(identity))}, but a peer's common name must be ${quote(peerName)}`);
}

const idOf = ({ problem, subject }: SetProblem) => `${problem} ${subject}`;

/** Follows the set's names in DNS, keeps a connection to every Pod, and reports what is wrong. */
export class Membership {
  /** Undefined until the peer certificate can be used. */
  connection: Connection | undefined;
  private unusable = '';
  private readonly reachedBy = new WeakMap<RemoteCluster, SetCluster>();
  private readonly wasUp = new WeakMap<RemoteCluster, boolean>();
  private reported = new Map<string, SetProblem>();
  private readonly timer = setInterval(this.check.bind(this), CHECK_EVERY_MS).unref();

  constructor(private readonly setup: MembershipSetup) {
    this.check();
  }

  get setId(): string {
    return this.setup.setId;
  }

  /** Why this Pod can call no other, if so. */
  get unreadiness(): string | undefined {
    return this.connection ? undefined : this.unusable;
  }

  /** The other clusters. */
  get others(): SetCluster[] {
    const { connection } = this;
    return connection ? this.otherClusters.map((cluster) => this.reached(cluster, connection)) : [];
  }

  /** What may be a cluster, and cannot be asked. */
  get missing(): Unanswered[] {
    const { connection, setup, unusable } = this;
    if (!connection) return setup.addresses.map((cluster) => ({ cluster, cause: unusable }));
    const heardOf = this.heardOf.map((cluster) => ({
      cluster,
      cause: 'other Pods know it, but it is not in DNS here',
    }));
    return [...connection.missing, ...heardOf];
  }

  /** For the replies to a peer. Only what this Pod has seen itself, so that hearsay dies with the last witness. */
  get knownClusters(): string {
    return this.otherClusters.flatMap(({ name, id }) => (name ? `${id}:${name}` : [])).join();
  }

  get statuses(): SetClusterStatus[] {
    return this.otherClusters.map(statusOf);
  }

  get problems(): SetProblem[] {
    const certificate = this.connection ? this.connection.balancer.certificateProblem : this.unusable;
    const problems: SetProblem[] = certificate ? [{ problem: 'no_certificate', subject: '', cause: certificate }] : [];
    if (!this.connection) return problems;
    const { balancer } = this.connection;
    const unresolved = balancer.lookupFailures;
    const silent = balancer.discoveryMsLeft > 0 ? [] : balancer.silentAddresses;
    const { name: ownName } = this.setup.home();
    for (const { address, cause } of balancer.silentAddresses.filter((each) => unresolved.includes(each.cause)))
      problems.push({ problem: 'unresolved', subject: address, cause });
    for (const { address, cause } of silent.filter((each) => !unresolved.includes(each.cause)))
      problems.push({ problem: 'silent_address', subject: address, cause: plainly(cause, PEER_CERTIFICATE) });
    for (const { label, refusal } of this.others)
      if (refusal) problems.push({ problem: 'refused', subject: label, cause: refusal });
    for (const { name, label, hasTwin, pods, set, isServing } of this.otherClusters) {
      if (isServing && set === '') problems.push({ problem: 'outside', subject: label, cause: OUTSIDE });
      const cause = `another cluster is named ${quote(name)} too; give each its own CLUSTER_NAME`;
      if (pods.length > 0 && (hasTwin || name === ownName))
        problems.push({ problem: 'same_name', subject: label, cause });
    }
    return problems;
  }

  /** This cluster, if another of its Pods is the one that other clusters send the key to. Copies that meet there waste no server. */
  siblingFor(key: string): SetCluster | undefined {
    const { connection, setup } = this;
    const cluster = connection?.clusters.find((each) => each.isHome(setup.home()));
    if (!connection || !cluster?.isServing || cluster.pods.length < 2) return undefined;
    const replica = connection.balancer.pick(new Set(), () => true, { cluster, key })?.home?.replica;
    return replica && replica !== setup.replica ? this.reached(cluster, connection) : undefined;
  }

  get unsettled(): number {
    return this.connection?.sender.unfinishedWithdrawals() ?? 0;
  }

  async finish(): Promise<void> {
    await this.connection?.sender.finish();
  }

  close(): void {
    clearInterval(this.timer);
    this.connection?.destroy();
  }

  private get otherClusters(): RemoteCluster[] {
    const home = this.setup.home();
    return this.connection?.clusters.filter((cluster) => !cluster.isHome(home)) ?? [];
  }

  /** The clusters that only other Pods know: ones that left DNS before this Pod started, or have just joined. */
  private get heardOf(): string[] {
    const { known = [] } = this.connection?.balancer.clusters ?? {};
    const home = this.setup.home();
    const witnesses = known
      .flatMap(({ pods }) => pods)
      .filter((pod) => pod.state === 'serving' && pod.home?.set === this.setup.setId);
    const entries = new Set(
      [...new Set(witnesses.map(({ knownClusters }) => knownClusters))].flatMap((text) => text.split(',')),
    );
    return [...entries].flatMap((entry) => {
      const [, id = '', name] = /^([^:]*):(.+)$/.exec(entry) ?? [];
      const isOwn = name === home.name && [home.id, ''].includes(id);
      return name === undefined || isOwn || known.some((cluster) => cluster.isHome({ name, id })) ? [] : name;
    });
  }

  private reached(cluster: RemoteCluster, connection: Connection): SetCluster {
    const { report, home } = this.setup;
    const reached =
      this.reachedBy.get(cluster) ?? new SetCluster(cluster, cluster.isHome(home()), connection.sender, report);
    this.reachedBy.set(cluster, reached);
    return reached;
  }

  private connect(): void {
    const { addresses, tls, peerName, dnsServers, report } = this.setup;
    try {
      if (tls) checkFolder(tls, peerName);
      const options = {
        address: addresses,
        tls: tls ? { dir: tls.dir } : false,
        dnsServers,
      } as const;
      this.connection = new Connection(options, report.withdrew.bind(report));
    } catch (error) {
      this.unusable = `CLUSTER_SET_TLS_DIR cannot be used: ${messageOf(error).replace(/^tls: /, '')}`;
    }
  }

  private check(): void {
    const { report } = this.setup;
    if (!this.connection) this.connect();
    for (const cluster of this.otherClusters) {
      if (this.wasUp.get(cluster) !== cluster.isServing) report.clusterChanged(statusOf(cluster));
      this.wasUp.set(cluster, cluster.isServing);
    }
    const problems = new Map(this.problems.map((problem) => [idOf(problem), problem]));
    for (const [id, problem] of problems) if (!this.reported.has(id)) report.problemFound(problem);
    for (const [id, problem] of this.reported) if (!problems.has(id)) report.problemEnded(problem);
    this.reported = problems;
  }
}

const statusOf = ({ label, isServing, cause }: RemoteCluster): SetClusterStatus => ({
  cluster: label,
  isUp: isServing,
  cause: isServing ? '' : plainly(cause, PEER_CERTIFICATE),
});
