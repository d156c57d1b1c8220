import { randomUUID } from 'node:crypto';
import { UsherError } from '../../protocol/errors.js';
import type { AllocationRequest } from '../../protocol/generated/allocation/AllocationRequest.js';
import type { AllocationResponse__Output } from '../../protocol/generated/allocation/AllocationResponse.js';
import type { AllocateOptions } from '../../protocol/types.js';
import { AttemptMarks } from '../../routing/attempt-marks.js';
import type { Finding } from '../../routing/route.js';
import { Withdrawals, type WithdrawalTarget } from '../../routing/withdrawals.js';
import type { Answer } from '../codec/answers.js';
import { headersFor } from '../codec/headers.js';
import { allocationService, NO_CAPACITY, usherService } from '../codec/wire.js';
import { UNNAMED } from '../pods/pod.js';
import type { Aim, Balancer } from '../pods/balancer.js';
import type { PodGroup } from '../pods/pod-groups.js';
import type { CallContext, Plan, Retrier } from '../pods/retrier.js';

export type Question<Request, Reply> = Pick<Plan<Request, Reply>, 'method' | 'request' | 'metadata' | 'key'>;

export interface KeyQuestion {
  readonly namespace: string;
  readonly idempotencyKey: string;
  readonly waits: boolean;
  /** Also asks which of its selectors has a match. */
  readonly match?: { readonly request: AllocationRequest; readonly options: AllocateOptions } | undefined;
}

/** One Allocate call in one cluster, or without a cluster, on any Pod of a set. */
export interface Allocating extends CallContext, Aim, Pick<Plan<unknown, unknown>, 'patienceMs'> {
  readonly request: AllocationRequest;
  readonly options: AllocateOptions & { readonly idempotencyKey: string };
  /** On the clock of `performance.now()`. The call waits there for a match until then. */
  readonly waitsUntil?: number | undefined;
}

export interface Granted extends Answer<AllocationResponse__Output> {
  /** For a grant whose caller cannot be told of it after all. */
  withdraw(): void;
}

const followsPolicies = ({ multiClusterSetting }: AllocationRequest) => multiClusterSetting?.enabled === true;

export const marksFor = ({ request, options, cluster }: Allocating): AttemptMarks =>
  new AttemptMarks({
    givenId: followsPolicies(request) ? options.originId : options.callId,
    isFirst: options.isFirst === true,
    isRetry: options.isRetry === true,
    mayPart: !cluster || followsPolicies(request),
    newId: randomUUID,
  });

/** Puts questions to single clusters, and withdraws the calls whose answers are lost there. */
export class ClusterVisits {
  private readonly withdrawals = new Map<PodGroup | undefined, Withdrawals>();

  constructor(
    private readonly balancer: Balancer,
    private readonly retrier: Retrier,
    private readonly reportFor?: (cluster: PodGroup | undefined) => NonNullable<WithdrawalTarget['report']>,
  ) {}

  get isIdle(): boolean {
    return [...this.withdrawals.values()].every(({ isEmpty }) => isEmpty);
  }

  get unfinishedWithdrawals(): number {
    return [...this.withdrawals.values()].reduce((sum, { unfinished }) => sum + unfinished, 0);
  }

  unfinishedWithdrawalsIn(cluster: PodGroup): number {
    return [cluster, undefined].reduce((sum, each) => sum + (this.withdrawals.get(each)?.unfinished ?? 0), 0);
  }

  /** Resolves when the withdrawals are done, or have had their time. */
  async finish(): Promise<void> {
    await Promise.all([...this.withdrawals.values()].map((each) => each.finish()));
  }

  close(): void {
    for (const each of this.withdrawals.values()) each.close();
  }

  ask<Request, Reply>(
    cluster: PodGroup,
    question: Question<Request, Reply>,
    context: CallContext,
  ): Promise<Answer<Reply>> {
    return this.retrier.call({ ...context, ...question, cluster, patienceMs: () => cluster.graceMsLeft });
  }

  async survey(cluster: PodGroup, { match, ...key }: KeyQuestion, context: CallContext): Promise<Finding> {
    // Agones does not have this call.
    if (cluster.name === UNNAMED) return { holdsKey: false };
    const question = {
      method: usherService().FindGrant,
      request: { ...key, request: match?.request ?? null },
      key: key.idempotencyKey,
      metadata: () => headersFor(match?.options ?? {}),
    };
    const { found, firstMatch } = (await this.ask(cluster, question, context)).reply;
    return { holdsKey: found, firstMatch: firstMatch > 0 ? firstMatch - 1 : undefined };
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
          return headersFor({ ...options, ...marked, [route ? 'originId' : 'callId']: id, waitMs });
        },
        check({ gameServerName }) {
          // What a server sends when its status code for "no capacity" is set to 200.
          if (gameServerName === '') throw new UsherError('NO_CAPACITY', NO_CAPACITY);
        },
        lostOn: marks.lost.bind(marks),
        mayRepeatLost: () => marks.mayRepeat,
      });
      marks.answered();
      return { ...answer, withdraw: withdraw.bind(null, marks.latest?.id ?? '') };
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
          const plan = { method: usherService().GiveBack, request, cluster: current(), key: request.idempotencyKey };
          const terms = { headers, patienceMs: () => 0, outlastsClose: true, deadline: Date.now() + timeoutMs };
          return (await this.retrier.call({ ...plan, ...terms })).reply.outcome;
        },
        ...(this.reportFor && { report: this.reportFor(cluster) }),
      });
    this.withdrawals.set(cluster, withdrawals);
    return withdrawals;
  }
}
