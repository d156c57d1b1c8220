import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { OUT_OF_REACH_MS } from '../../protocol/call-options.js';
import { messageOf, notRun, quote } from '../../protocol/errors.js';
import { identityOf, nameOf } from '../../net/tls/identity.js';
import type { ReplyOf, RequestOf } from '../../protocol/calls.js';
import type { ClientOptions, Unanswered } from '../../protocol/types.js';
import { Connection, type RemoteCluster } from '../../remote/connection.js';
import { plainly } from '../../remote/pods/plain-causes.js';
import type { Pod } from '../../remote/pods/pod.js';
import type { Home } from '../scope.js';
import { dialSet } from './dial-set.js';
import { handOver, takeOver } from './hand-over.js';
import { adopt, formatSeen, seenBy } from './seen-clusters.js';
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
  readonly home: () => Home;
  /** The names of clusters that have left for good. */
  readonly removed: readonly string[];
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
  /** For the replies to a peer. */
  seenClusters = '';
  private unusable = '';
  /** It has once reached all that its siblings did. A Pod that serves must not stop for another cluster's sake. */
  private hasCaughtUp = false;
  private isFinishing = false;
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

  /** Why this Pod should not begin to serve, if so. */
  get unreadiness(): string | undefined {
    const { connection, hasCaughtUp } = this;
    if (!connection) return this.unusable;
    if (hasCaughtUp) return undefined;
    if (connection.balancer.discoveryMsLeft > 0 && !this.homeCluster) return 'the cluster set has yet to answer';
    const [gap] = this.gaps;
    this.hasCaughtUp = !gap;
    return gap && `cluster ${quote(gap.subject)}: ${gap.cause}`;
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
    return connection.missing;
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
    if (balancer.discoveryMsLeft === 0) problems.push(...this.lastingGaps);
    for (const { label, refusal } of this.others)
      if (refusal) problems.push({ problem: 'refused', subject: label, cause: refusal });
    for (const { name, label, pods, set, isServing } of this.otherClusters) {
      if (isServing && set === '') problems.push({ problem: 'outside', subject: label, cause: OUTSIDE });
      const cause = `another cluster is named ${quote(name)} too; give each its own CLUSTER_NAME`;
      // One that has left DNS may be the same cluster, before it was rebuilt.
      const hasTwin = this.otherClusters.some(
        (each) => each.name === name && each.label !== label && each.pods.length > 0,
      );
      if (pods.length > 0 && (hasTwin || name === ownName))
        problems.push({ problem: 'same_name', subject: label, cause });
    }
    return problems;
  }

  /**
   * This cluster, if another of its Pods should answer: because other clusters send the seed there, and calls that meet
   * waste no server; or because this one is out of date.
   */
  siblingFor(seed: string | undefined, isCurrent: boolean): SetCluster | undefined {
    const { connection, setup } = this;
    const cluster = (seed !== undefined || !isCurrent) && this.homeCluster;
    if (!connection || !cluster || !cluster.isServing || (isCurrent && cluster.pods.length < 2)) return undefined;
    const isEligible = ({ home, state }: Pod) => state === 'serving' && (isCurrent || home?.replica !== setup.replica);
    const replica = connection.balancer.pick(new Set(), isEligible, { cluster, seed })?.home?.replica;
    return replica && replica !== setup.replica ? this.reached(cluster, connection) : undefined;
  }

  takeOver({ withdrawals = [] }: RequestOf<'HandOver'>): void {
    if (!this.connection || this.isFinishing)
      throw notRun(this.connection ? 'this replica is shutting down' : this.unusable);
    takeOver(this.connection.sender, withdrawals);
  }

  async dial(): Promise<ReplyOf<'DialSet'>> {
    if (!this.connection) throw notRun(this.unusable);
    return { addresses: await dialSet(this.clientOptions) };
  }

  get unsettled(): number {
    return this.connection?.sender.unfinishedWithdrawals() ?? 0;
  }

  async finish(): Promise<void> {
    this.isFinishing = true;
    const { sender } = this.connection ?? {};
    if (!sender) return;
    const takers = () => [this.homeCluster ?? [], this.otherClusters].flat();
    await handOver(sender, takers());
    await sender.finish();
    // Calls that were cut off at the end have added more.
    await handOver(sender, takers());
  }

  close(): void {
    clearInterval(this.timer);
    this.connection?.destroy();
  }

  private get otherClusters(): RemoteCluster[] {
    const home = this.setup.home();
    return this.connection?.clusters.filter((cluster) => !cluster.isHome(home)) ?? [];
  }

  private get homeCluster(): RemoteCluster | undefined {
    const home = this.setup.home();
    return this.connection?.clusters.find((cluster) => cluster.isHome(home));
  }

  /** The clusters that this Pod's siblings reach, and it does not. Serving without them would give their keys second servers. */
  private get gaps(): SetProblem[] {
    const { otherClusters, setup } = this;
    // Neither a sibling's blip nor that cluster's makes the gap go away.
    const siblings = this.witnessesAmong(
      this.homeCluster?.pods ?? [],
      ({ state, servedAt }) => state === 'unready' || performance.now() - servedAt < OUT_OF_REACH_MS,
    );
    const reached = seenBy(siblings).filter(({ isInReach, name }) => isInReach && !setup.removed.includes(name));
    const missed = reached.filter(
      (each) => !otherClusters.some((cluster) => cluster.isHome(each) && cluster.isServing),
    );
    const cause = 'other Pods of this cluster reach it, and this one does not';
    return [...new Set(missed.map(({ name }) => name))].map((subject) => ({ problem: 'one_sided', subject, cause }));
  }

  /** Siblings notice an outage a moment apart. */
  private get lastingGaps(): SetProblem[] {
    const isInBlip = (name: string) => this.otherClusters.some((each) => each.name === name && !each.isOutOfReach);
    return this.gaps.filter(({ subject }) => !isInBlip(subject));
  }

  private get clientOptions(): ClientOptions {
    const { addresses, tls, dnsServers } = this.setup;
    return { address: addresses, tls: tls ? { dir: tls.dir } : false, dnsServers };
  }

  private witnessesAmong(pods: readonly Pod[], isHeard: (pod: Pod) => boolean): Pod[] {
    const { setId, replica } = this.setup;
    return pods.filter((pod) => isHeard(pod) && pod.home?.set === setId && pod.home.replica !== replica);
  }

  private swapNews(): void {
    const { balancer } = this.connection ?? {};
    if (!balancer) return;
    const home = this.setup.home();
    const isOther = ({ name, id }: Home) => name !== home.name || ![home.id, ''].includes(id);
    if (home.id)
      adopt(balancer, seenBy(this.witnessesAmong(balancer.pods, ({ state }) => state === 'serving')).filter(isOther));
    this.seenClusters = formatSeen(this.otherClusters);
  }

  private reached(cluster: RemoteCluster, connection: Connection): SetCluster {
    const { report, home } = this.setup;
    const reached =
      this.reachedBy.get(cluster) ?? new SetCluster(cluster, cluster.isHome(home()), connection.sender, report);
    this.reachedBy.set(cluster, reached);
    return reached;
  }

  private connect(): void {
    const { tls, peerName, removed, report } = this.setup;
    try {
      if (tls) checkFolder(tls, peerName);
      this.connection = new Connection(this.clientOptions, report.withdrew.bind(report));
      this.connection.balancer.clusters.removed = removed;
      this.connection.balancer.listeners.add(this.swapNews.bind(this));
    } catch (error) {
      this.unusable = `CLUSTER_SET_TLS_DIR cannot be used: ${messageOf(error).replace(/^tls: /, '')}`;
    }
  }

  private check(): void {
    const { report } = this.setup;
    if (!this.connection) this.connect();
    this.swapNews();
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
