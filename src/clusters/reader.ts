// The calls that only look, over this cluster or over a cluster set.
import type { AllocatedServer, Call, CallContext, GrantFacts } from '../allocator/allocator.js';
import { factsOf } from '../allocator/grants/grant-calls.js';
import type { FleetCapacity } from '../allocator/inventory/inventory.js';
import type { DryRun, LocalAllocator } from '../allocator/local-allocator.js';
import { roughBytes } from '../allocator/server-pages.js';
import { asUsherError, UsherError } from '../protocol/errors.js';
import { nameInPageToken, pageTokenAfter } from '../input/read-server-filter.js';
import { isPending } from '../ledger/pending.js';
import { LAST_ALLOCATED, type GameServer } from '../model/game-server.js';
import type { ServerFilter } from '../model/request.js';
import { pageOver } from '../routing/cluster-pages.js';
import { bestDryRun } from '../routing/dry-runs.js';
import { describeFailures } from './failures.js';

export interface ListedServer {
  readonly server: AllocatedServer;
  readonly state: string;
  readonly deleting: boolean;
  readonly closed: boolean;
  readonly emptySince?: number | undefined;
  readonly endsAt?: number | undefined;
  readonly keptBecause?: string | undefined;
  readonly lastAllocatedAt: string;
  readonly pendingGrants: readonly GrantFacts[];
}

/** One cluster. Each method rejects with an UsherError. */
export interface Readable {
  readonly name: string;
  readonly id: string;
  readonly label: string;
  /** `source` is as in an allocation. */
  dryRun(call: Call): Promise<DryRun & { readonly source: string }>;
  capacity(namespace: string, context: CallContext): Promise<readonly FleetCapacity[]>;
  listServers(filter: ServerFilter, context: CallContext): Promise<{ servers: ListedServer[]; hasMore: boolean }>;
}

export interface Unanswered {
  readonly cluster: string;
  readonly cause: string;
}

const listed = (local: LocalAllocator, server: GameServer): ListedServer => ({
  server,
  ...local.endingOf(server),
  closed: server.isClosed,
  state: server.state,
  deleting: server.deleting,
  lastAllocatedAt: server.annotations.get(LAST_ALLOCATED) ?? '',
  pendingGrants: (server.ledger?.keyed.filter(isPending) ?? []).map((record) => factsOf(server, record)),
});

export const localReadable = (local: LocalAllocator, { name, id }: Pick<Readable, 'name' | 'id'>): Readable => ({
  name,
  id,
  label: name,
  dryRun: async (call) => ({ ...(await local.dryRun(call)), source: 'local' }),
  capacity: (namespace) =>
    new Promise((resolve) => {
      resolve(local.capacity(namespace));
    }),
  async listServers(filter, context) {
    const { servers, hasMore } = await local.listServers(filter, context);
    return { servers: servers.map((server) => listed(local, server)), hasMore };
  },
});

/** One call's answers from some clusters. A cluster that fails is left out and named, unless all do. */
export class Reader {
  private readonly failures: { label: string; endpoint: string; error: UsherError }[] = [];
  private answers = 0;

  constructor(
    private readonly clusters: readonly Readable[],
    /** Those that cannot even be asked. */
    private readonly missing: readonly Unanswered[] = [],
  ) {}

  async dryRun(call: Call) {
    const { clusters: named } = call.options;
    const order = named?.flatMap((name) => this.clusters.filter((each) => each.name === name)) ?? this.clusters;
    const unknown = named?.filter((name) => !order.some((each) => each.name === name)) ?? [];
    for (const label of unknown)
      this.failures.push({ label, endpoint: '', error: new UsherError('UNAVAILABLE', 'no cluster has that name') });
    const runs = await this.fromEach(order, async (cluster) => ({ cluster, ...(await cluster.dryRun(call)) }));
    const best = bestDryRun(runs, !named, ({ match }) => match?.selector);
    const explained = runs.flatMap(({ cluster, shortfalls }) =>
      order.length > 1
        ? shortfalls.map((each) => ({ ...each, selector: `${cluster.label}: ${each.selector}` }))
        : shortfalls,
    );
    return { best, shortfalls: best?.shortfalls ?? explained, unanswered: this.unanswered() };
  }

  async capacity(namespace: string, context: CallContext) {
    const fleets = await this.fromEach(this.clusters, async (cluster) =>
      (await cluster.capacity(namespace, context)).map((fleet) => ({ ...fleet, cluster: cluster.label })),
    );
    return { fleets: fleets.flat(), unanswered: this.unanswered() };
  }

  async listServers(filter: ServerFilter, context: CallContext) {
    const fetch = async (cluster: Readable, pageToken: string, pageSize: number) => {
      const after = nameInPageToken(pageToken);
      const page = await this.from(cluster, () => cluster.listServers({ ...filter, after, pageSize }, context));
      const last = page?.hasMore ? page.servers.at(-1) : undefined;
      const items = page?.servers.map((each) => ({ ...each, cluster: cluster.label })) ?? [];
      return { items, nextPageToken: last ? pageTokenAfter(last.server.name) : '' };
    };
    const start = { cluster: filter.cluster, pageToken: pageTokenAfter(filter.after) };
    const [only, second] = this.clusters;
    const { items, nextPageToken } = await (only && !second && start.cluster === ''
      ? fetch(only, start.pageToken, filter.pageSize)
      : pageOver(
          { places: this.clusters, fetch, bytesOf: ({ server }) => roughBytes(server) },
          start,
          filter.pageSize,
        ));
    return { servers: items, nextPageToken, unanswered: this.unanswered() };
  }

  private async from<Answer>({ label }: Readable, ask: () => Promise<Answer>): Promise<Answer | undefined> {
    try {
      const answer = await ask();
      this.answers++;
      return answer;
    } catch (thrown) {
      const error = asUsherError(thrown);
      if (this.clusters.length === 1 || ['INVALID_ARGUMENT', 'CANCELLED'].includes(error.code)) throw error;
      this.failures.push({ label, endpoint: '', error });
      return undefined;
    }
  }

  private async fromEach<Answer>(clusters: readonly Readable[], ask: (cluster: Readable) => Promise<Answer>) {
    const answers = await Promise.all(clusters.map((cluster) => this.from(cluster, () => ask(cluster))));
    const [first] = this.failures;
    if (first && this.answers === 0) {
      const code = this.failures.every(({ error }) => error.code === first.error.code)
        ? first.error.code
        : 'UNAVAILABLE';
      throw new UsherError(code, `no cluster answered: ${describeFailures(this.failures)}`);
    }
    return answers.filter((answer) => answer !== undefined);
  }

  private unanswered(): Unanswered[] {
    return [...this.failures.map(({ label, error }) => ({ cluster: label, cause: error.message })), ...this.missing];
  }
}
