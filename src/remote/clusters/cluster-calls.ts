import { UsherError } from '../../protocol/errors.js';
import type { ListServersRequest } from '../../protocol/generated/usher/v1/ListServersRequest.js';
import type { GrantRequest, Server, ServerPage, Unanswered } from '../../protocol/types.js';
import { pageOver, pageSizeOf, readBookmark } from '../../routing/cluster-pages.js';
import { quickLookMs, searchKey, type FoundGrant } from '../../routing/key-search.js';
import type { Answer, Answers } from '../codec/answers.js';
import { allFailed, byLabel, silenceOf } from '../codec/cluster-failures.js';
import { decodeServerPage } from '../codec/decode-replies.js';
import { usherService } from '../codec/wire.js';
import { UNNAMED } from '../pods/pod.js';
import type { Balancer } from '../pods/balancer.js';
import type { PodGroup } from '../pods/pod-groups.js';
import type { Retrier, CallContext } from '../pods/retrier.js';
import type { ClusterVisits, Question } from './cluster-visits.js';
import type { RecentGrants } from './recent-grants.js';

interface KeyQuestion<Reply> {
  /** It is for every grant of the key. */
  readonly isForAll: boolean;
  readonly isFound: (reply: Reply) => boolean;
}

function asFailure(error: unknown): UsherError {
  if (error instanceof UsherError) return error;
  throw error;
}

/** Every call but Allocate, over all the clusters behind the address. With one cluster or one set, each is one plain call. */
export class ClusterCalls {
  constructor(
    private readonly balancer: Balancer,
    private readonly retrier: Retrier,
    private readonly visits: ClusterVisits,
    private readonly recentGrants: RecentGrants,
  ) {}

  private get isOneCall(): boolean {
    return this.balancer.clusters.known.length < 2 || this.balancer.leavesToSet;
  }

  /** Asks all at once. Rejects only if none answers. */
  async everywhere<Request, Reply>(question: Question<Request, Reply>, context: CallContext): Promise<Answers<Reply>> {
    await this.retrier.discover(context);
    const clusters = this.balancer.clusters.known;
    const result: Answers<Reply> = { answers: [], failures: new Map() };
    // These are about a Pod's own cluster, also in a set.
    const local: unknown[] = [usherService().FindGrant, usherService().Close];
    const isForEach = clusters.length > 1 && local.includes(question.method);
    if (this.isOneCall && !isForEach)
      return { ...result, answers: [await this.retrier.call({ ...question, ...context })] };
    const outcomes = clusters.map(
      async (cluster) => [cluster.label, await this.visits.ask(cluster, question, context).catch(asFailure)] as const,
    );
    for (const [name, outcome] of await Promise.all(outcomes)) {
      if (outcome instanceof UsherError) result.failures.set(name, outcome);
      else result.answers.push(outcome);
    }
    if (result.answers.length === 0) throw allFailed(result.failures, 'no cluster answered');
    return result;
  }

  /** The first answer that `isFound`. Any other stands only if every cluster gave one. */
  async anywhere<Request, Reply>(
    question: Question<Request, Reply>,
    context: CallContext,
    isFound: (reply: Reply) => boolean,
  ): Promise<Answer<Reply>[]> {
    const { answers, failures } = await this.everywhere(question, context);
    const found = answers.filter(({ reply }) => isFound(reply));
    if (found.length === 0 && failures.size > 0) throw allFailed(failures, 'not every cluster could be asked');
    return found.length > 0 ? found : answers;
  }

  /** Puts the question to the cluster that holds the key. Undefined if none of several does. */
  async whereGranted<Request extends object, Reply>(
    grant: GrantRequest,
    question: Question<Request, Reply>,
    context: CallContext,
    { isForAll = false, isFound = () => true }: Partial<KeyQuestion<Reply>> = {},
  ): Promise<Answer<Reply> | undefined> {
    await this.retrier.discover(context);
    const answer = await (
      this.isOneCall
        ? this.retrier.call({ ...question, ...context })
        : this.search(grant, { ...question, key: grant.idempotencyKey }, context, { isForAll, isFound })
    ).catch((error: unknown) => {
      if (asFailure(error).code === 'NOT_FOUND') this.checkAllHaveAnswered();
      throw error;
    });
    if (!answer || !isFound(answer.reply)) this.checkAllHaveAnswered();
    return answer;
  }

  private checkAllHaveAnswered(): void {
    const { silentAddresses, leavesToSet } = this.balancer;
    if (silentAddresses.length > 0 && !leavesToSet) throw silenceOf(silentAddresses, 'the key may have a grant');
  }

  private async search<Request extends object, Reply>(
    grant: GrantRequest,
    question: Question<Request, Reply>,
    context: CallContext,
    { isForAll, isFound }: KeyQuestion<Reply>,
  ): Promise<Answer<Reply> | undefined> {
    const { known } = this.balancer.clusters;
    const orNothing = (error: unknown) =>
      asFailure(error).code === 'NOT_FOUND' ? undefined : Promise.reject(asFailure(error));
    const { cluster, gameServerName = '' } = this.recentGrants.get(grant) ?? {};
    const isOwn =
      cluster &&
      cluster.name !== UNNAMED &&
      known.includes(cluster) &&
      (grant.gameServerName ?? gameServerName) === gameServerName;
    if (isOwn && !isForAll && !grant.multiClusterSetting?.enabled) {
      const request = { ...question.request, gameServerName };
      const own = await this.visits.ask(cluster, { ...question, request }, context).catch(orNothing);
      if (own) return own;
    }
    return searchKey({
      // Agones does not have these calls.
      places: known.filter(({ name }) => name !== UNNAMED),
      isForAll,
      serverName: (grant.gameServerName ?? '') || undefined,
      undecided: (message) => new UsherError('UNAVAILABLE', message),
      holds: (place) => this.holds(place, grant, context),
      lookUp: (place) => this.lookUp(place, grant, context).catch(orNothing),
      act: (place) =>
        this.visits.ask(place, question, context).then((each) => (isFound(each.reply) ? each : undefined), orNothing),
      unanswered: (failures) =>
        allFailed(
          byLabel(failures.map(([place, error]) => [place, asFailure(error)] as const)),
          'the key may have a grant in a cluster that could not be asked',
        ),
    });
  }

  async page(request: ListServersRequest, context: CallContext): Promise<ServerPage> {
    const method = usherService().ListServers;
    await this.retrier.discover(context);
    if (this.isOneCall) return decodeServerPage(await this.retrier.call({ method, request, ...context }));
    const unanswered: Unanswered[] = [];
    const list = {
      places: this.balancer.clusters.known.filter(({ name }) => name !== UNNAMED),
      bytesOf: (server: Server) => JSON.stringify(server).length,
      fetch: async (cluster: PodGroup, pageToken: string, pageSize: number) => {
        const question = { method, request: { ...request, pageToken, pageSize } };
        const answer = await this.visits.ask(cluster, question, context).catch(asFailure);
        if (!(answer instanceof UsherError)) {
          const { servers, nextPageToken } = decodeServerPage(answer);
          return { items: servers, nextPageToken };
        }
        if (answer.code === 'INVALID_ARGUMENT' || context.signal?.aborted) throw answer;
        unanswered.push({ cluster: cluster.label, cause: answer.message });
        return undefined;
      },
    };
    const start = readBookmark(request.pageToken ?? '');
    const { items, nextPageToken } = await pageOver(list, start, pageSizeOf(request.pageSize));
    return { servers: [...items], nextPageToken, ...(unanswered.length > 0 && { unanswered }) };
  }

  private async holds(
    cluster: PodGroup,
    { namespace, idempotencyKey }: GrantRequest,
    context: CallContext,
  ): Promise<boolean> {
    if (!cluster.isServing) return false;
    const brief = { ...context, deadline: Date.now() + quickLookMs(context.deadline - Date.now()) };
    return this.visits.survey(cluster, { namespace, idempotencyKey, waits: false }, brief).then(
      ({ holdsKey }) => holdsKey,
      () => false,
    );
  }

  private async lookUp(cluster: PodGroup, grant: GrantRequest, context: CallContext): Promise<FoundGrant> {
    const { namespace, idempotencyKey, gameServerName = '', multiClusterSetting } = grant;
    const request = {
      namespace,
      idempotencyKey,
      gameServerName,
      multiClusterSetting: { enabled: multiClusterSetting?.enabled === true },
      peek: true,
    };
    const { reply } = await this.visits.ask(
      cluster,
      { method: usherService().GetGrant, request, key: idempotencyKey },
      context,
    );
    return { serverName: reply.allocation?.gameServerName ?? '', grantedAt: Date.parse(reply.grantedAt) || 0 };
  }
}
