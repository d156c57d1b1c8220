import { UsherError } from '../allocation/errors.js';
import { fingerprint } from '../allocation/request.js';
import type { Allocation, Allocator, Call } from '../allocator/allocator.js';
import { MAX_CALLS, OVERLOADED, SHUTTING_DOWN, type LocalAllocator } from '../allocator/local-allocator.js';
import { expiryOf } from '../allocator/ticket.js';
import type { Directory } from './directory.js';
import { Lines } from './lines.js';
import { Tour, type RemoteTimeouts } from './tour.js';

/** A wait that reaches the deadline ends this much earlier, to leave time for a last tour. */
const LAST_TOUR_MS = 1000;

export interface MultiClusterSetup {
  readonly directory: Directory;
  readonly timeouts: RemoteTimeouts;
}

/** Sends calls that ask for it through the namespace's allocation policies, and all others to this cluster. */
export class MultiClusterAllocator implements Allocator {
  /** Multi-cluster calls in progress. */
  calls = 0;
  private readonly lines = new Lines();
  private isDismissing = false;

  constructor(
    private readonly local: LocalAllocator,
    /** Or why there is no multi-cluster allocation here. */
    private readonly setup: MultiClusterSetup | string,
  ) {}

  allocate(call: Call): Promise<Allocation> {
    return call.request.policySelector ? this.allocateAnywhere(call) : this.local.allocate(call);
  }

  /** Sends calls that only wait for a match to another replica. */
  dismissWaiters(): void {
    this.isDismissing = true;
    this.lines.wakeAll();
    this.local.dismissWaiters();
  }

  private async allocateAnywhere(call: Call): Promise<Allocation> {
    const { setup } = this;
    const { idempotencyKey, isRetry, waitMs, callId } = call.options;
    if (typeof setup === 'string')
      throw new UsherError('FAILED_PRECONDITION', `multi-cluster allocation is off: ${setup}`);
    if (callId !== undefined)
      throw new UsherError('FAILED_PRECONDITION', 'a call with usher-call-id is never forwarded');
    this.local.checkServes(call.request.namespace);
    if (this.calls + this.local.gauges.calls >= MAX_CALLS) throw OVERLOADED;

    const seed = idempotencyKey ?? String(Math.random());
    const newTour = () => new Tour(call, setup.directory.destinationsIn(call.request.namespace), seed, setup.timeouts);
    this.calls++;
    try {
      const tour = newTour();
      const earlier = isRetry && idempotencyKey !== undefined ? await tour.recover(idempotencyKey) : undefined;
      const outcome = earlier ?? (await (waitMs ? this.keepTouring(call, waitMs, newTour) : tour.run()));
      if (outcome instanceof UsherError) throw outcome;
      return outcome;
    } finally {
      this.calls--;
    }
  }

  private async keepTouring(call: Call, waitMs: number, newTour: () => Tour): Promise<Allocation | UsherError> {
    const { request, options, deadline, signal } = call;
    const begun = performance.now();
    const availableMs = expiryOf(deadline, begun) - begun;
    const until = begun + Math.min(waitMs, availableMs - Math.min(LAST_TOUR_MS, availableMs / 4));
    const wanted = [request.selectors, request.policySelector, options.nodeSelector, options.strict && request.actions];
    const place = this.lines.join(request.namespace + fingerprint(wanted));
    const isDismissed = () => this.isDismissing;

    let outcome: Allocation | UsherError | undefined;
    try {
      if (!place.isBehind) outcome = await newTour().run();
      while (!outcome || (outcome instanceof UsherError && performance.now() < until)) {
        if (!isDismissed()) await place.rest(until - performance.now(), signal);
        if (isDismissed()) return SHUTTING_DOWN;
        outcome = await newTour().run();
      }
      return outcome;
    } finally {
      place.leave(outcome !== undefined && !(outcome instanceof UsherError));
    }
  }
}
