import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { messageOf, quote } from '../../protocol/errors.js';
import { plainly } from '../failures.js';
import type { Unanswered } from '../reader.js';
import { identityOf, nameOf } from '../../net/tls/identity.js';
import { connectPeers, type PodGroup, type Peers } from '../../remote/peers.js';
import { Member } from './member.js';
import type { MemberStatus, SetProblem, SetReport } from './report.js';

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
  peers: Peers | undefined;
  private unusable = '';
  private readonly members = new WeakMap<PodGroup, Member>();
  private readonly wasUp = new WeakMap<PodGroup, boolean>();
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
    return this.peers ? undefined : this.unusable;
  }

  /** The other clusters. */
  get others(): Member[] {
    const { peers } = this;
    return peers ? this.otherClusters.map((cluster) => this.memberOf(cluster, peers)) : [];
  }

  /** What may be a cluster, and cannot be asked. */
  get unreachable(): Unanswered[] {
    const { peers, setup, unusable } = this;
    if (!peers) return setup.addresses.map((cluster) => ({ cluster, cause: unusable }));
    const silent = peers.balancer.silentAddresses.map(({ address, cause }) => ({
      cluster: address,
      cause: `it has never answered: ${plainly(cause, PEER_CERTIFICATE)}`,
    }));
    const heardOf = this.heardOf.map((cluster) => ({
      cluster,
      cause: 'other Pods know it, but it is not in DNS here',
    }));
    return [...silent, ...heardOf];
  }

  /** For the replies to a peer. Only what this Pod has seen itself, so that hearsay dies with the last witness. */
  get knownClusters(): string {
    return this.otherClusters.flatMap(({ name, id }) => (name ? `${id}:${name}` : [])).join();
  }

  get statuses(): MemberStatus[] {
    return this.otherClusters.map(statusOf);
  }

  get problems(): SetProblem[] {
    const certificate = this.peers ? this.peers.balancer.certificateProblem : this.unusable;
    const problems: SetProblem[] = certificate ? [{ problem: 'no_certificate', subject: '', cause: certificate }] : [];
    if (!this.peers) return problems;
    const { balancer } = this.peers;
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
  siblingFor(key: string): Member | undefined {
    const { peers, setup } = this;
    const cluster = peers?.balancer.clusters.known.find((each) => each.isHome(setup.home()));
    if (!peers || !cluster?.isServing || cluster.pods.length < 2) return undefined;
    const replica = peers.balancer.pick(new Set(), () => true, { cluster, key })?.home?.replica;
    return replica && replica !== setup.replica ? this.memberOf(cluster, peers) : undefined;
  }

  close(): void {
    clearInterval(this.timer);
    this.peers?.retrier.close();
    this.peers?.visits.close();
    this.peers?.balancer.close();
  }

  private get otherClusters(): PodGroup[] {
    const home = this.setup.home();
    return this.peers?.balancer.clusters.known.filter((cluster) => !cluster.isHome(home)) ?? [];
  }

  /** The clusters that only other Pods know: ones that left DNS before this Pod started, or have just joined. */
  private get heardOf(): string[] {
    const { known = [] } = this.peers?.balancer.clusters ?? {};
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

  private memberOf(cluster: PodGroup, peers: Peers): Member {
    const { report, home } = this.setup;
    const member = this.members.get(cluster) ?? new Member(cluster, { peers, report, isOwn: cluster.isHome(home()) });
    this.members.set(cluster, member);
    return member;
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
      this.peers = connectPeers(options, (cluster) => report.withdrew.bind(report, cluster?.label ?? ''));
    } catch (error) {
      this.unusable = `CLUSTER_SET_TLS_DIR cannot be used: ${messageOf(error).replace(/^tls: /, '')}`;
    }
  }

  private check(): void {
    const { report } = this.setup;
    if (!this.peers) this.connect();
    for (const cluster of this.otherClusters) {
      if (this.wasUp.get(cluster) !== cluster.isServing) report.memberChanged(statusOf(cluster));
      this.wasUp.set(cluster, cluster.isServing);
    }
    const problems = new Map(this.problems.map((problem) => [idOf(problem), problem]));
    for (const [id, problem] of problems) if (!this.reported.has(id)) report.problemFound(problem);
    for (const [id, problem] of this.reported) if (!problems.has(id)) report.problemEnded(problem);
    this.reported = problems;
  }
}

const statusOf = ({ label, isServing, cause }: PodGroup): MemberStatus => ({
  cluster: label,
  isUp: isServing,
  cause: isServing ? '' : plainly(cause, PEER_CERTIFICATE),
});
