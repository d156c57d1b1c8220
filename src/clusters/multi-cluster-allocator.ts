import type { Allocation, Call, CallContext } from '../allocator/allocator.js';
import { Allowance, type CallKind } from '../allocator/allowance.js';
import { SHUTTING_DOWN, type LocalAllocator } from '../allocator/local-allocator.js';
import { expiryOf } from '../allocator/timed-call.js';
import { fingerprint, matchOptionsIn, termsIn } from '../model/request.js';
import type { ReplyOf, RequestOf } from '../protocol/calls.js';
import { asUsherError, invalid, UsherError } from '../protocol/errors.js';
import { within, type Answer } from '../routing/cluster.js';
import type { Itinerary } from '../routing/itinerary.js';
import { dryRun, QUESTIONS, type QuestionName } from '../routing/questions.js';
import { ranksOf } from '../routing/rank.js';
import { keyUseOf, mayBeHeld } from '../routing/route.js';
import { stepsOf } from '../routing/steps.js';
import { WaitQueues } from '../routing/wait-queues.js';
import { OwnCluster } from './own-cluster.js';
import type { Asking, Home, ReachableCluster, Scope } from './scope.js';
import { ClusterSet } from './set/cluster-set.js';
import { seeded, tripFor } from './trip.js';

/** A selector of two bytes takes a thousand in memory, so counting calls and bytes is not enough. */
const MAX_TERMS = 300_000;
const MAX_MEBIBYTES = 64;

/** A question keeps its place among the calls in progress whichever cluster it goes to. */
const KINDS: Partial<Record<QuestionName, CallKind>> = {
  GetGrant: 'getGrant',
  Confirm: 'confirm',
  Release: 'release',
  GiveBack: 'allocate',
};

export interface Scopes {
  readonly home: () => Home;
  /** Or why there are no allocation policies here. */
  readonly policies: Scope | string;
  readonly set: Scope | undefined;
}

/** Told of each Allocate call that enters here, and then of its outcome. Without an itinerary, the call stays in this cluster. */
export interface CallObserver {
  begin(call: Call, itinerary: Itinerary<ReachableCluster> | undefined): (outcome: Allocation | UsherError) => void;
}

/** Sends calls that ask for it through the namespace's allocation policies, and others to the cluster set or this cluster. */
export class MultiClusterAllocator {
  private readonly waitQueues = new WaitQueues();
  private readonly terms = new Allowance(MAX_TERMS, `the calls in progress have ${MAX_TERMS} selectors and terms`);
  private readonly bytes = new Allowance(
    MAX_MEBIBYTES * 2 ** 20,
    `the calls in progress have ${MAX_MEBIBYTES} MiB of requests`,
  );

  constructor(
    private readonly local: LocalAllocator,
    private readonly scopes: Scopes,
    private readonly observer?: CallObserver,
  ) {}

  async allocate(call: Call): Promise<Allocation> {
    const { request, options, bytes = 0 } = call;
    const scope = this.scopeFor(call, request.policySelector !== undefined);
    if (request.policySelector && options.callId !== undefined) {
      const message = 'a call with usher-call-id does not follow policies; send usher-origin-id in its place';
      throw new UsherError('FAILED_PRECONDITION', message);
    }
    this.bytes.check(request.namespace, bytes);
    const taken = [this.terms.take(request.namespace, termsIn(request)), this.bytes.take(request.namespace, bytes)];
    try {
      return await (scope
        ? this.counted(scope, 'allocate', request.namespace, seeded(call), this.allocateAnywhere)
        : this.observed(call, undefined, () => this.local.allocate(call)));
    } finally {
      for (const leave of taken) leave();
    }
  }

  /** The request has been checked. */
  async ask<Name extends QuestionName>(
    name: Name,
    request: RequestOf<Name>,
    context: Asking & { readonly followsPolicies?: boolean },
  ): Promise<Answer<ReplyOf<Name>>> {
    const { namespace = '' } = request;
    const { followsPolicies = false } = context;
    // A replica without policies has forwarded nothing.
    const isOwn = name === 'GiveBack' && followsPolicies && typeof this.scopes.policies === 'string';
    const scope = isOwn ? undefined : this.scopeOf(namespace, followsPolicies, context);
    if (!scope) return this.own.ask(name, request, context);
    return this.counted(scope, KINDS[name], namespace, context, (each) => {
      const seed = 'idempotencyKey' in request ? request.idempotencyKey : undefined;
      const deadline = expiryOf(each.deadline, performance.now());
      const limited = within(scope.timeouts.totalMs, { ...each, seed, deadline });
      return QUESTIONS[name](request, scope.listFor(request, each), limited);
    });
  }

  async dryRun(call: Call): Promise<Answer<ReplyOf<'DryRun'>>> {
    const scope = this.scopeFor(call, false);
    const context = { ...call, match: call };
    await scope?.untilKnown?.(call);
    if (!scope) return this.own.ask('DryRun', {}, context);
    return dryRun(scope.itineraryFor(seeded(call), ''), stepsOf(call.request.selectors), context);
  }

  /** Sends calls that only wait for a match to another replica. */
  dismissWaitingCalls(): void {
    this.waitQueues.dismiss();
    this.local.dismissWaitingCalls();
  }

  private get own(): OwnCluster {
    const home = this.scopes.home();
    return new OwnCluster(this.local, { ...home, label: home.name });
  }

  private scopeFor(call: Call, followsPolicies: boolean): Scope | undefined {
    const { request, options } = call;
    const scope = this.scopeOf(request.namespace, followsPolicies, call);
    if (scope) return scope;
    if (options.clusters)
      throw invalid('usher-clusters', 'needs multiClusterSetting.enabled, or a cluster set and no usher-local');
    const { home } = this.scopes;
    const isTooFar = options.maxPingMs !== undefined && ranksOf([home()], ({ place }) => place, options).size === 0;
    // As a set of one, it says why it has no capacity, and still finds the key's grant.
    return isTooFar ? new ClusterSet(this.local, home) : undefined;
  }

  /** Undefined for a call about this cluster alone. */
  private scopeOf(namespace: string, followsPolicies: boolean, { isLocal }: CallContext): Scope | undefined {
    const { policies, set } = this.scopes;
    if (!followsPolicies) return isLocal ? undefined : set;
    if (typeof policies === 'string')
      throw new UsherError('FAILED_PRECONDITION', `multi-cluster allocation is off: ${policies}`);
    this.local.checkServes(namespace);
    return policies;
  }

  /** Runs `work` with a place among the calls in progress, which it keeps whichever cluster it goes to. */
  private async counted<Each extends CallContext & Partial<Pick<Call, 'options'>>, Result>(
    scope: Scope,
    kind: CallKind | undefined,
    namespace: string,
    call: Each,
    work: (call: Each, scope: Scope) => Promise<Result>,
  ): Promise<Result> {
    const leave = kind && this.local.allowances[kind].take(namespace);
    try {
      await scope.untilKnown?.(call, mayBeHeld(keyUseOf(call.options ?? {})));
      return await work({ ...call, isCounted: true }, scope);
    } finally {
      leave?.();
    }
  }

  private readonly allocateAnywhere = (call: Call, scope: Scope): Promise<Allocation> => {
    const { request, options, client, caller } = call;
    const { trip, itinerary } = tripFor(call, scope);
    const wait = (waitMs: number) => {
      const labels = itinerary()
        .order.map(({ label }) => label)
        .sort();
      const wanted = [request.selectors, labels, matchOptionsIn(options), options.strict && request.actions];
      // Other clusters may let one client in and not another, and then neither can ask for both.
      const group = fingerprint([request.namespace, request.policySelector ? labels : client]);
      const asker = { deadline: Infinity, signal: new AbortController().signal, ...(caller && { caller }) };
      return trip.wait(this.waitQueues, { key: fingerprint(wanted), group, waitMs, itinerary, asker });
    };
    return this.observed(call, itinerary, async () => {
      const outcome = await (options.waitMs ? wait(options.waitMs) : trip.round());
      if (!outcome || outcome instanceof UsherError) throw outcome ?? SHUTTING_DOWN;
      return outcome;
    });
  };

  private observed(
    call: Call,
    itinerary: (() => Itinerary<ReachableCluster>) | undefined,
    work: () => Promise<Allocation>,
  ): Promise<Allocation> {
    const ended = call.isForwarded ? undefined : this.observer?.begin(call, itinerary?.());
    const allocation = work();
    if (ended) void allocation.catch(asUsherError).then(ended);
    return allocation;
  }
}
