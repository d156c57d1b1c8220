import type { CallName, ReplyOf, RequestOf } from '../protocol/calls.js';
import { asUsherError } from '../protocol/errors.js';
import { atMost } from '../protocol/timing.js';
import type { ClientOptions, Unanswered } from '../protocol/types.js';
import type { Answer, ClusterList, PlacedCluster } from '../routing/cluster.js';
import { QUESTIONS, type QuestionName } from '../routing/questions.js';
import { WaitQueues } from '../routing/wait-queues.js';
import { CLOSE_PATIENCE_MS } from '../routing/withdrawals.js';
import { Balancer } from './pods/balancer.js';
import { plainly } from './pods/plain-causes.js';
import { PodGroup, PodGroups } from './pods/pod-groups.js';
import { UNNAMED, type Home } from './pods/pod.js';
import { Retrier, type RemoteContext } from './pods/retrier.js';
import { Sender, type WithdrawalReport } from './sender.js';
import { ToldGrants } from './told-grants.js';

/** One cluster over gRPC. It runs Usher or Agones. */
export class RemoteCluster extends PodGroup implements PlacedCluster<RemoteContext> {
  constructor(
    home: Pick<Home, 'name' | 'id'>,
    private readonly sender: Sender,
  ) {
    super(home);
  }

  ask<Name extends CallName>(name: Name, request: RequestOf<Name>, context: Parameters<Sender['ask']>[3]) {
    return this.sender.ask(this, name, request, context);
  }
}

/** Every Pod behind some addresses, and the clusters that they make up. */
export class Connection implements ClusterList<RemoteCluster> {
  readonly balancer: Balancer<RemoteCluster>;
  readonly retrier: Retrier;
  readonly sender: Sender;
  readonly told = new ToldGrants<RemoteCluster>();
  readonly waitQueues = new WaitQueues();
  /** Allocate calls, any of which may yet add a withdrawal. */
  readonly underWay = new Set<Promise<unknown>>();
  private closing: Promise<void> | undefined;

  /** Throws if the address or the certificates cannot be used. */
  constructor(options: ClientOptions, report?: WithdrawalReport) {
    this.balancer = new Balancer(options, new PodGroups((home) => new RemoteCluster(home, this.sender)));
    this.retrier = new Retrier(this.balancer, options);
    this.sender = new Sender(this.balancer, this.retrier, report);
  }

  get clusters(): readonly RemoteCluster[] {
    return this.balancer.clusters.known;
  }

  get missing(): Unanswered[] {
    // Agones allocators count as one cluster, however many more answer.
    if (this.clusters.length === 1 && this.clusters[0]?.name === UNNAMED) return [];
    return this.balancer.silentAddresses.map(({ address, cause }) => ({
      cluster: address,
      cause: `it has never answered: ${plainly(cause, 'this certificate')}`,
    }));
  }

  /** Those that run Usher. */
  ushers({ withMissing }: { readonly withMissing: boolean }): ClusterList<RemoteCluster> {
    const clusters = this.clusters.filter(({ name }) => name !== UNNAMED);
    return { clusters, missing: withMissing ? this.missing : [] };
  }

  /** With one cluster or one set, it is one plain call. */
  async ask<Name extends QuestionName>(
    name: Name,
    request: RequestOf<Name>,
    context: RemoteContext,
  ): Promise<Answer<ReplyOf<Name>>> {
    await this.retrier.discover(context);
    // That call is about a Pod's own cluster, also in a set.
    const isLeftToSet = this.balancer.leavesToSet && name !== 'FindGrant';
    const list = this.ushers({ withMissing: ['GetGrant', 'Confirm', 'Release'].includes(name) });
    if (isLeftToSet || list.clusters.length === 0 || (this.clusters.length < 2 && list.missing.length === 0))
      return this.sender.ask(undefined, name, request, context);
    const told =
      name === 'GetGrant' || name === 'Confirm' ? await this.askAboutTold(name, request, context) : undefined;
    if (told) return told;
    return QUESTIONS[name](request, name === 'GetCapacity' ? { ...list, clusters: this.clusters } : list, context);
  }

  /** Calls under way are still answered, and lost ones are withdrawn. Resolves when that is done, or has had its time. */
  async close(): Promise<void> {
    this.retrier.close();
    if (this.underWay.size === 0 && this.sender.isIdle) this.balancer.close();
    await atMost(CLOSE_PATIENCE_MS, (this.closing ??= this.finish()));
  }

  destroy(): void {
    this.retrier.close();
    this.sender.close();
    this.balancer.close();
  }

  /** Undefined unless this client was answered with the grant that is meant, and that stands. */
  private async askAboutTold<Name extends QuestionName>(
    name: Name,
    request: RequestOf<'GetGrant'>,
    context: RemoteContext,
  ) {
    const { cluster, gameServerName } = this.told.get(request) ?? {};
    const isMeant =
      (request.gameServerName ?? gameServerName) === gameServerName && !request.multiClusterSetting?.enabled;
    if (!cluster || cluster.name === UNNAMED || !this.clusters.includes(cluster) || !isMeant) return undefined;
    return cluster.ask(name, { ...request, gameServerName }, context).catch((error: unknown) => {
      if (asUsherError(error).code !== 'NOT_FOUND') throw error;
      return undefined;
    });
  }

  private async finish(): Promise<void> {
    this.waitQueues.dismiss();
    const earlier = this.sender.finish();
    await Promise.allSettled(this.underWay);
    await Promise.all([earlier, this.sender.finish()]);
    this.destroy();
  }
}
