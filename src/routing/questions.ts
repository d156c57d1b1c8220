// Every call but Allocate, over a list of clusters that answer as one.
import type { CallName, ReplyOf, RequestOf } from '../protocol/calls.js';
import { asUsherError, isNoCapacity, unavailable } from '../protocol/errors.js';
import { pageOver, pageSizeOf, readBookmark } from './cluster-pages.js';
import { msLeftFor, within, type Answer, type CallContext, type Cluster, type ClusterList } from './cluster.js';
import { allFailed, doubtAfter, shortfallsIn, type Failure } from './failures.js';
import type { Itinerary } from './itinerary.js';
import { noGrantIn, NOT_RELEASED, searchKey } from './key-search.js';
import { compareInTurn } from './rank.js';

/** A slow cluster is left out of an answer that covers many, well before the caller gives up on all of it. */
const LONGEST_READ_MS = 5000;

/** A selector's position, from its field name. One that is not in a list comes last. */
export const positionOf = (field: string): number => Number(/\[(\d+)\]$/.exec(field)?.[1] ?? Number.MAX_SAFE_INTEGER);

const fromAll = <Reply>(reply: Reply): Answer<Reply> => ({ reply, cluster: '', source: '' });

/** One call's answers. A cluster that fails is left out, and named. */
export class Poll<Context extends CallContext> {
  constructor(
    private readonly list: ClusterList<Cluster<Context>>,
    private readonly context: Context,
    private readonly failures: Failure[] = [],
  ) {}

  get unanswered() {
    const failed = this.failures.map(([{ label }, { message }]) => ({ cluster: label, cause: message }));
    return [...failed, ...this.list.missing];
  }

  async read<Name extends CallName>(cluster: Cluster<Context>, name: Name, request: RequestOf<Name>) {
    const { context, list } = this;
    if (list.clusters.length === 1) return cluster.ask(name, request, context);
    return this.ask(cluster, name, request, within(Math.min(LONGEST_READ_MS, msLeftFor(context) / 2), context));
  }

  /** Rejects only if none answers. */
  async readAll<Name extends CallName>(name: Name, request: RequestOf<Name>) {
    const answers = await this.fromEach((cluster) => this.read(cluster, name, request));
    if (answers.length === 0 && this.failures.length > 0) throw allFailed(this.failures, 'no cluster answered');
    return answers;
  }

  /** The answers that `isFound`. Any others stand only if every cluster gave one. */
  async find<Name extends CallName>(name: Name, request: RequestOf<Name>, isFound: (reply: ReplyOf<Name>) => boolean) {
    const { clusters } = this.list;
    const answers = await this.fromEach((cluster) => this.ask(cluster, name, request, this.context));
    const found = answers.filter(({ reply }) => isFound(reply));
    if (found.length > 0) return found;
    if (this.failures.length > 0) throw allFailed(this.failures, 'not every cluster could be asked');
    const doubt = doubtAfter(clusters, this.list);
    if (doubt) throw unavailable(`not every cluster could be asked: ${doubt}`);
    return answers;
  }

  private async fromEach<Reply>(ask: (cluster: Cluster<Context>) => Promise<Answer<Reply> | undefined>) {
    const { clusters } = this.list;
    const answers = await Promise.all(clusters.map(ask));
    return clusters.flatMap((from, index) => (answers[index] ? { ...answers[index], from } : []));
  }

  private ask<Name extends CallName>(
    cluster: Cluster<Context>,
    name: Name,
    request: RequestOf<Name>,
    context: Context,
  ) {
    return cluster.ask(name, request, context).catch((thrown: unknown) => {
      const error = asUsherError(thrown);
      if (error.code === 'INVALID_ARGUMENT' || context.signal?.aborted) throw error;
      return void this.failures.push([cluster, error]);
    });
  }
}

type Question<Name extends CallName> = <Context extends CallContext>(
  request: RequestOf<Name>,
  list: ClusterList<Cluster<Context>>,
  context: Context,
) => Promise<Answer<ReplyOf<Name>>>;

const aboutGrant =
  <Name extends 'GetGrant' | 'Confirm'>(name: Name): Question<Name> =>
  async (request, list, context) =>
    (await searchKey(name, request, list, context)) ?? Promise.reject(noGrantIn(request.namespace));

export type QuestionName =
  'GetGrant' | 'Confirm' | 'Release' | 'GiveBack' | 'FindGrant' | 'GetCapacity' | 'ListServers';

export const QUESTIONS: { readonly [Name in QuestionName]: Question<Name> } = {
  GetGrant: aboutGrant('GetGrant'),
  Confirm: aboutGrant('Confirm'),
  Release: async (...question) => (await searchKey('Release', ...question)) ?? fromAll(NOT_RELEASED),

  async GiveBack(request, list, context) {
    const answers = await new Poll(list, context).find('GiveBack', request, ({ outcome }) => outcome === 'GIVEN_BACK');
    return answers.find(({ reply }) => reply.outcome !== 'NOT_FOUND') ?? fromAll({ outcome: 'NOT_FOUND' });
  },

  async FindGrant(request, list, context) {
    const [answer] = await new Poll(list, context).find('FindGrant', request, ({ found }) => found);
    return answer ?? Promise.reject(unavailable('no cluster runs Usher'));
  },

  async GetCapacity(request, list, context) {
    const poll = new Poll(list, context);
    const answers = await poll.readAll('GetCapacity', request);
    return fromAll({
      fleets: answers.flatMap(({ reply, from }) => reply.fleets.map((fleet) => ({ ...fleet, cluster: from.label }))),
      clusters: list.clusters.flatMap(({ label, place }) => (place ? { name: label, ...place } : [])),
      peers: answers.flatMap(({ reply }) => reply.peers),
      unanswered: poll.unanswered,
    });
  },

  async ListServers(request, list, context) {
    const poll = new Poll(list, context);
    const { items, nextPageToken } = await pageOver(
      {
        clusters: list.clusters,
        bytesOf: (server: ReplyOf<'ListServers'>['servers'][number]) => JSON.stringify(server).length,
        async fetch(cluster, pageToken, pageSize) {
          const { reply } = (await poll.read(cluster, 'ListServers', { ...request, pageToken, pageSize })) ?? {};
          return reply && { ...reply, items: reply.servers.map((server) => ({ ...server, cluster: cluster.label })) };
        },
      },
      readBookmark(request.pageToken ?? ''),
      pageSizeOf(request.pageSize),
    );
    return fromAll({ servers: [...items], nextPageToken, unanswered: poll.unanswered });
  },
};

/** The match that Allocate would take, and else why no cluster has one. */
export async function dryRun<Context extends CallContext>(
  { order, refusals, ranks, list }: Itinerary<Cluster<Context>>,
  steps: readonly number[],
  context: Context,
): Promise<Answer<ReplyOf<'DryRun'>>> {
  const failures = refusals.filter(([, error]) => !isNoCapacity(error));
  const poll = new Poll({ clusters: order, missing: list?.missing ?? [] }, context, failures);
  const runs = await poll.readAll('DryRun', {});
  const costOf = ({ reply, from }: (typeof runs)[number]) => {
    const selector = Math.min(positionOf(reply.selector), steps.length - 1);
    return ranks ? [steps[selector] ?? 0, ranks.get(from) ?? 0, selector] : [];
  };
  const [best] = runs.filter(({ reply }) => reply.allocation).sort((a, b) => compareInTurn(costOf(a), costOf(b)));
  const { unanswered } = poll;
  if (best) return { ...best, reply: { ...best.reply, unanswered } };
  const shortfalls = runs.flatMap(({ from, reply }) =>
    order.length + refusals.length > 1 ? shortfallsIn(from.label, reply.shortfalls) : reply.shortfalls,
  );
  for (const [{ label }, error] of refusals) shortfalls.push(...shortfallsIn(label, error.shortfalls));
  return fromAll({ allocation: null, selector: '', shortfalls, unanswered });
}
