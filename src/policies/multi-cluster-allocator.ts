import { WaitQueues } from '#client/shared/failover/wait-queues';
import type {
  Allocation,
  Allocator,
  Call,
  Grant,
  GrantCall,
  GrantKeeper,
  Release,
  WithdrawalOutcome,
} from '../allocator/allocator.js';
import { Allowance, type CallKind } from '../allocator/allowance.js';
import { SHUTTING_DOWN, type LocalAllocator } from '../allocator/local-allocator.js';
import { expiryOf } from '../allocator/timed-call.js';
import { invalid, UsherError } from '../base/errors.js';
import { matchesLabels } from '../model/labels.js';
import { fingerprint, matchOptionsIn, termsIn } from '../model/request.js';
import type { Directory } from './directory.js';
import { Failover, isMeantBy, type RemoteTimeouts } from './failover.js';
import { searchClusters, withdrawEverywhere } from './grant-search.js';
import type { Destination } from './hop.js';
import { permittedTo } from './permitted.js';
import type { Policy } from './policy.js';

/** A selector of two bytes takes a thousand in memory, so counting calls and bytes is not enough. */
const MAX_TERMS = 300_000;
const MAX_MEBIBYTES = 64;

export interface MultiClusterSetup {
  readonly directory: Directory;
  readonly timeouts: RemoteTimeouts;
}

/** Sends calls that ask for it through the namespace's allocation policies, and all others to this cluster. */
export class MultiClusterAllocator implements Allocator {
  private readonly waitQueues = new WaitQueues();
  private readonly terms = new Allowance(MAX_TERMS, `the calls in progress have ${MAX_TERMS} selectors and terms`);
  private readonly bytes = new Allowance(
    MAX_MEBIBYTES * 2 ** 20,
    `the calls in progress have ${MAX_MEBIBYTES} MiB of requests`,
  );

  constructor(
    private readonly local: LocalAllocator,
    /** Or why there is no multi-cluster allocation here. */
    private readonly setup: MultiClusterSetup | string,
  ) {}

  async allocate(call: Call): Promise<Allocation> {
    const { request, options, bytes = 0 } = call;
    if (options.clusters && !request.policySelector)
      throw invalid('usher-clusters', 'needs multiClusterSetting.enabled');
    this.bytes.check(request.namespace, bytes);
    const taken = [this.terms.take(request.namespace, termsIn(request)), this.bytes.take(request.namespace, bytes)];
    try {
      return await (request.policySelector ? this.allocateAnywhere(call) : this.local.allocate(call));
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
    if (!call.policySelector || typeof this.setup === 'string') return this.local.withdraw(call, callId);
    const { directory, timeouts } = this.setupFor(call.namespace);
    const destinations = permittedTo(call, directory.destinationsIn(call.namespace));
    const leave = this.local.allowances.allocate.take(call.namespace);
    return withdrawEverywhere(call, { destinations, timeouts }, callId).finally(leave);
  }

  /** Sends calls that only wait for a match to another replica. */
  dismissWaitingCalls(): void {
    this.waitQueues.dismiss();
    this.local.dismissWaitingCalls();
  }

  private setupFor(namespace: string): MultiClusterSetup {
    const { setup } = this;
    if (typeof setup === 'string')
      throw new UsherError('FAILED_PRECONDITION', `multi-cluster allocation is off: ${setup}`);
    this.local.checkServes(namespace);
    return setup;
  }

  private async whereGranted<Result extends object>(
    kind: CallKind,
    call: GrantCall,
    act: (keeper: GrantKeeper, call: GrantCall) => Promise<Result | undefined>,
  ): Promise<Result | undefined> {
    if (!call.policySelector) return act(this.local, call);
    const { directory, timeouts } = this.setupFor(call.namespace);
    const leave = this.local.allowances[kind].take(call.namespace);
    try {
      return await searchClusters(
        call,
        {
          destinations: permittedTo(call, directory.destinationsIn(call.namespace)),
          timeouts,
          isForAll: kind === 'release',
        },
        act,
      );
    } finally {
      leave();
    }
  }

  private async allocateAnywhere(call: Call): Promise<Allocation> {
    const setup = this.setupFor(call.request.namespace);
    const { idempotencyKey, isRetry, waitMs, callId } = call.options;
    if (callId !== undefined)
      throw new UsherError(
        'FAILED_PRECONDITION',
        'a call with usher-call-id is never forwarded; send usher-origin-id in its place',
      );

    const seed = idempotencyKey ?? String(Math.random());
    const { namespace, policySelector = [] } = call.request;
    const isMeant = (policy: Policy) => isMeantBy(call, policy) && matchesLabels(policySelector, policy.labels);
    const destinations = () => permittedTo(call, setup.directory.destinationsIn(namespace), isMeant);
    const newFailover = () => new Failover(call, destinations(), seed, setup.timeouts);
    const leave = this.local.allowances.allocate.take(call.request.namespace);
    try {
      const failover = newFailover();
      const earlier = isRetry && idempotencyKey !== undefined ? await failover.recover(idempotencyKey) : undefined;
      const outcome =
        earlier ?? (await (waitMs ? this.keepAsking(call, waitMs, destinations(), newFailover) : failover.run()));
      if (outcome instanceof UsherError) throw outcome;
      return outcome;
    } finally {
      leave();
    }
  }

  private async keepAsking(
    call: Call,
    waitMs: number,
    destinations: readonly Destination[],
    newFailover: () => Failover,
  ): Promise<Allocation | UsherError> {
    const { request, options, deadline, signal } = call;
    const begun = performance.now();
    const wanted = [
      request.selectors,
      request.policySelector,
      options.clusters,
      destinations.map(({ policy }) => policy.name),
      matchOptionsIn(options),
      options.strict && request.actions,
    ];
    const outcome = await this.waitQueues.keepAsking({
      key: request.namespace + fingerprint(wanted),
      waitMs,
      availableMs: expiryOf(deadline, begun) - begun,
      signal,
      ask: () => newFailover().run(),
      isGranted: (each) => !(each instanceof UsherError),
    });
    return outcome ?? SHUTTING_DOWN;
  }
}
