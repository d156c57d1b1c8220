import type {
  Allocation,
  Allocator,
  Call,
  CallContext,
  Grant,
  GrantCall,
  GrantKeeper,
  Release,
  WithdrawalOutcome,
} from '../allocator/allocator.js';
import { Allowance, type CallKind } from '../allocator/allowance.js';
import { SHUTTING_DOWN, type LocalAllocator } from '../allocator/local-allocator.js';
import { expiryOf } from '../allocator/timed-call.js';
import { asUsherError, invalid, UsherError } from '../protocol/errors.js';
import { fingerprint, matchOptionsIn, termsIn } from '../model/request.js';
import { WaitQueues } from '../routing/wait-queues.js';
import { Forwarding } from './forwarding.js';
import { searchClusters, withdrawEverywhere } from './grant-search.js';
import type { Itinerary, Scope } from './scope.js';

/** A selector of two bytes takes a thousand in memory, so counting calls and bytes is not enough. */
const MAX_TERMS = 300_000;
const MAX_MEBIBYTES = 64;

export interface Scopes {
  /** Or why there are no allocation policies here. */
  readonly policies: Scope | string;
  readonly set: Scope | undefined;
}

/** Told of each Allocate call that enters here, and then of its outcome. Without an itinerary, the call stays in this cluster. */
export interface CallObserver {
  begin(call: Call, itinerary: Itinerary | undefined): (outcome: Allocation | UsherError) => void;
}

/** Sends calls that ask for it through the namespace's allocation policies, and others to the cluster set or this cluster. */
export class MultiClusterAllocator implements Allocator {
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
    const scope = this.scopeOf(request, call);
    if (options.clusters && !scope)
      throw invalid('usher-clusters', 'needs multiClusterSetting.enabled, or a cluster set and no usher-local');
    if (request.policySelector && options.callId !== undefined) {
      const message = 'a call with usher-call-id does not follow policies; send usher-origin-id in its place';
      throw new UsherError('FAILED_PRECONDITION', message);
    }
    this.bytes.check(request.namespace, bytes);
    const taken = [this.terms.take(request.namespace, termsIn(request)), this.bytes.take(request.namespace, bytes)];
    try {
      return await (scope
        ? this.within(scope, 'allocate', request.namespace, call, this.allocateAnywhere)
        : this.observed(call, undefined, () => this.local.allocate(call)));
    } finally {
      for (const leave of taken) leave();
    }
  }

  getGrant(call: GrantCall): Promise<Grant | undefined> {
    return this.whereGranted('getGrant', call, (keeper, each) => keeper.getGrant(each));
  }

  confirm(call: GrantCall): Promise<Grant | undefined> {
    return this.whereGranted('confirm', call, (keeper, each) => keeper.confirm(each));
  }

  release(call: GrantCall, keepServer: boolean): Promise<Release | undefined> {
    return this.whereGranted('release', call, (keeper, each) => keeper.release(each, keepServer));
  }

  async withdraw(call: GrantCall, callId: string): Promise<WithdrawalOutcome> {
    const hasNoPolicies = call.policySelector && typeof this.scopes.policies === 'string';
    const scope = hasNoPolicies ? undefined : this.scopeOf(call, call);
    if (!scope) return this.local.withdraw(call, callId);
    return this.within(scope, 'allocate', call.namespace, call, (each) => withdrawEverywhere(each, scope, callId));
  }

  /** Sends calls that only wait for a match to another replica. */
  dismissWaitingCalls(): void {
    this.waitQueues.dismiss();
    this.local.dismissWaitingCalls();
  }

  /** Undefined for a call about this cluster alone. */
  private scopeOf(
    { namespace, policySelector }: Pick<GrantCall, 'namespace' | 'policySelector'>,
    { isLocal }: CallContext,
  ): Scope | undefined {
    const { policies, set } = this.scopes;
    if (!policySelector) return isLocal ? undefined : set;
    if (typeof policies === 'string')
      throw new UsherError('FAILED_PRECONDITION', `multi-cluster allocation is off: ${policies}`);
    this.local.checkServes(namespace);
    return policies;
  }

  /** Runs `work` with a place among the calls in progress, which it keeps whichever cluster it goes to. */
  private async within<Each extends CallContext, Result>(
    scope: Scope,
    kind: CallKind,
    namespace: string,
    call: Each,
    work: (call: Each, scope: Scope) => Promise<Result>,
  ): Promise<Result> {
    const leave = this.local.allowances[kind].take(namespace);
    try {
      await scope.untilKnown(call);
      return await work({ ...call, isCounted: true }, scope);
    } finally {
      leave();
    }
  }

  private async whereGranted<Result extends object>(
    kind: CallKind,
    call: GrantCall,
    act: (keeper: GrantKeeper, call: GrantCall) => Promise<Result | undefined>,
  ): Promise<Result | undefined> {
    const scope = this.scopeOf(call, call);
    if (!scope) return act(this.local, call);
    return this.within(scope, kind, call.namespace, call, (each) =>
      searchClusters(each, scope, kind === 'release', act),
    );
  }

  private readonly allocateAnywhere = (call: Call, scope: Scope): Promise<Allocation> => {
    const forwarding = new Forwarding(call, scope);
    const { waitMs } = call.options;
    return this.observed(call, forwarding, async () => {
      const outcome = await (waitMs ? this.keepAsking(call, waitMs, forwarding) : forwarding.round());
      if (outcome instanceof UsherError) throw outcome;
      return outcome;
    });
  };

  private observed(
    call: Call,
    forwarding: Forwarding | undefined,
    work: () => Promise<Allocation>,
  ): Promise<Allocation> {
    const ended = call.isForwarded ? undefined : this.observer?.begin(call, forwarding?.itinerary);
    const allocation = work();
    if (ended) void allocation.catch(asUsherError).then(ended);
    return allocation;
  }

  private async keepAsking(call: Call, waitMs: number, forwarding: Forwarding): Promise<Allocation | UsherError> {
    const { request, options, deadline, signal, client } = call;
    const begun = performance.now();
    // Other clusters may let one client in and not another, and then neither can ask for both.
    const wanted = [
      request.selectors,
      request.policySelector ?? client,
      options.clusters,
      forwarding.destinations,
      matchOptionsIn(options),
      options.strict && request.actions,
    ];
    const isGranted = (each: Allocation | UsherError) => !(each instanceof UsherError);
    const outcome = await this.waitQueues.keepAsking({
      key: request.namespace + fingerprint(wanted),
      waitMs,
      availableMs: expiryOf(deadline, begun) - begun,
      signal,
      async ask() {
        const each = await forwarding.round();
        if (each instanceof UsherError && each.code === 'PERMISSION_DENIED') throw each;
        return each;
      },
      recover: () => forwarding.round({ isKeyOnly: true }).then((each) => (isGranted(each) ? each : undefined)),
      isGranted,
    });
    return outcome ?? SHUTTING_DOWN;
  }
}
