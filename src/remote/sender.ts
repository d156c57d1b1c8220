import { randomUUID } from 'node:crypto';
import { MOST_REPLACED } from '../protocol/call-options.js';
import type { CallName, ReplyOf, RequestOf } from '../protocol/calls.js';
import { NO_CAPACITY_PREFIX, UsherError } from '../protocol/errors.js';
import type { AllocationRequest } from '../protocol/generated/allocation/AllocationRequest.js';
import type { AllocationResponse__Output } from '../protocol/generated/allocation/AllocationResponse.js';
import type { AllocateOptions } from '../protocol/types.js';
import { AttemptMarks } from '../routing/attempt-marks.js';
import { Withdrawals, type SentCall, type WithdrawalTarget } from '../routing/withdrawals.js';
import type { PodAnswer } from './codec/answers.js';
import { headersFor } from './codec/headers.js';
import { allocationService, usherService, type Method } from './codec/wire.js';
import type { Aim, Balancer } from './pods/balancer.js';
import { PodGroup } from './pods/pod-groups.js';
import { UNNAMED, type Home } from './pods/pod.js';
import type { Plan, RemoteContext, Retrier } from './pods/retrier.js';

/** One Allocate call in one cluster, or without a cluster, on any Pod of a set. */
export interface Allocating extends RemoteContext, Aim, Pick<Plan<unknown, unknown>, 'patienceMs'> {
  readonly request: AllocationRequest;
  readonly options: AllocateOptions & { readonly idempotencyKey: string };
  /** The call waits there for a match until then. */
  readonly waitsUntil?: number | undefined;
}

export interface Granted extends PodAnswer<AllocationResponse__Output> {
  /** For a grant whose caller cannot be told of it after all. */
  readonly withdraw: () => void;
}

export type WithdrawalReport = (cluster: string, ...outcome: Parameters<Required<WithdrawalTarget>['report']>) => void;

export const followsPolicies = ({ multiClusterSetting }: AllocationRequest) => multiClusterSetting?.enabled === true;

export const marksFor = ({ request, options, cluster }: Allocating): AttemptMarks =>
  new AttemptMarks({
    givenId: followsPolicies(request) ? options.originId : options.callId,
    isFirst: options.isFirst === true,
    isRetry: options.isRetry === true,
    mayPart: !cluster || followsPolicies(request),
    newId: randomUUID,
  });

/** Sends calls to one cluster, or without a cluster to any Pod, and withdraws those whose answers are lost there. */
export class Sender {
  private readonly withdrawals = new Map<PodGroup | undefined, Withdrawals>();

  constructor(
    private readonly balancer: Balancer,
    private readonly retrier: Retrier,
    private readonly report?: WithdrawalReport,
  ) {}

  get isIdle(): boolean {
    return [...this.withdrawals.values()].every(({ isEmpty }) => isEmpty);
  }

  /** Those of calls that may have reached the cluster, or any. */
  unfinishedWithdrawals(cluster?: PodGroup): number {
    const owed = [...this.withdrawals].filter(([each]) => !cluster || !each || each === cluster);
    return owed.reduce((sum, [, { unfinished }]) => sum + unfinished, 0);
  }

  /** The withdrawals that another replica would have to take over. */
  get owed() {
    return [...this.withdrawals].flatMap(([cluster, { owed }]) =>
      cluster ? owed.map((each) => ({ ...each, cluster })) : [],
    );
  }

  /** Takes over another replica's withdrawal. */
  takeOver(home: Pick<Home, 'name' | 'id'>, call: SentCall, ageMs: number): void {
    const groups = [...this.balancer.clusters.known, ...this.withdrawals.keys()];
    this.withdrawalsIn(groups.find((each) => each?.isHome(home)) ?? new PodGroup(home)).add(call, ageMs);
  }

  /** Resolves when the withdrawals are done, or have had their time. */
  async finish(): Promise<void> {
    await Promise.all([...this.withdrawals.values()].map((each) => each.finish()));
  }

  close(): void {
    for (const each of this.withdrawals.values()) each.close();
  }

  async ask<Name extends CallName>(
    cluster: PodGroup | undefined,
    name: Name,
    request: RequestOf<Name>,
    context: RemoteContext & Pick<Plan<unknown, unknown>, 'patienceMs' | 'outlastsClose'>,
  ): Promise<PodAnswer<ReplyOf<Name>>> {
    const { match } = context;
    if (cluster?.name === UNNAMED)
      throw new UsherError('UNIMPLEMENTED', 'it runs the Agones allocator', { reason: 'NOT_USHER' });
    return this.retrier.call({
      ...(cluster && { cluster, patienceMs: () => cluster.graceMsLeft }),
      ...context,
      seed: context.seed ?? (cluster && 'idempotencyKey' in request ? request.idempotencyKey : undefined),
      method: usherService()[name] as unknown as Method<object, ReplyOf<Name>>,
      request: !match ? request : name === 'DryRun' ? match.request : { ...request, request: match.request },
      metadata: () => headersFor(match?.options ?? {}),
    });
  }

  /** Repeats an attempt whose outcome is unknown, and withdraws any that stays so. */
  async allocate(call: Allocating, marks = marksFor(call)): Promise<Granted> {
    const { request, options, cluster, headers, waitsUntil = 0 } = call;
    const route = followsPolicies(request) && { multiClusterSetting: { enabled: true } };
    const withdraw = (callId: string) => {
      const { namespace = '' } = request;
      this.withdrawalsIn(cluster).add({ namespace, idempotencyKey: options.idempotencyKey, callId, headers, ...route });
    };
    try {
      const answer = await this.retrier.call({
        ...call,
        method: allocationService().Allocate,
        hasFallback: options.hasFallback === true,
        metadata() {
          const { id, ...marked } = marks.next();
          const waitMs = Math.max(0, waitsUntil - performance.now());
          // In one cluster, a later attempt meets the earlier ones' grant.
          const parted = cluster ? [] : marks.unanswered.filter((each) => each !== id);
          const replaces = [...(options.replaces ?? []), ...parted].slice(-MOST_REPLACED);
          return headersFor({ ...options, ...marked, replaces, [route ? 'originId' : 'callId']: id, waitMs });
        },
        check({ gameServerName }) {
          // What a server sends when its status code for "no capacity" is set to 200.
          if (gameServerName === '') throw new UsherError('NO_CAPACITY', NO_CAPACITY_PREFIX);
        },
        lostOn: marks.lost.bind(marks),
        mayRepeatLost: () => marks.mayRepeat,
      });
      marks.answered();
      return { ...answer, withdraw: withdraw.bind(null, marks.latest?.id ?? '') };
    } catch (error) {
      if (error instanceof UsherError) error.lostIds = marks.unanswered;
      throw error;
    } finally {
      marks.unanswered.forEach(withdraw);
    }
  }

  private withdrawalsIn(cluster: PodGroup | undefined): Withdrawals {
    for (const [each, { isEmpty }] of this.withdrawals) if (isEmpty) this.withdrawals.delete(each);
    // A cluster that was forgotten may come back, and a Pod may have changed its cluster's name.
    const current = () => {
      const { known } = this.balancer.clusters;
      return cluster && (known.find((each) => each.isHome(cluster)) ?? known.find(({ id }) => id && id === cluster.id));
    };
    const withdrawals =
      this.withdrawals.get(cluster) ??
      new Withdrawals({
        isReachable: () => (cluster ? current()?.isServing === true : this.balancer.status.state === 'up'),
        giveBack: async ({ headers, ...request }, timeoutMs) => {
          const terms = { headers, patienceMs: () => 0, outlastsClose: true, deadline: performance.now() + timeoutMs };
          const context = { ...terms, seed: request.idempotencyKey };
          return (await this.ask(current(), 'GiveBack', request, context)).reply.outcome;
        },
        report: (outcome) => this.report?.(cluster?.label ?? '', outcome),
      });
    this.withdrawals.set(cluster, withdrawals);
    return withdrawals;
  }
}
