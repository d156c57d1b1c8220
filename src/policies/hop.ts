import type { Allocation, Allocator, Call, GrantKeeper } from '../allocator/allocator.js';
import type { LocalAllocator } from '../allocator/local-allocator.js';
import type { Policy } from './policy.js';

/** One place to send a call: this cluster, or one endpoint of another. */
export interface Hop extends GrantKeeper, Pick<Allocator, 'withdraw'> {
  /** Empty for this cluster. */
  readonly endpoint: string;
  /** If not, `allocate` fails at once. */
  readonly isUsable: boolean;
  /** Rejects with an UsherError, by the call's deadline. `isLast` says that no other hop would be tried. */
  allocate(call: Call, isLast: boolean): Promise<Allocation>;
  /** False also where that cannot be found out. */
  holdsGrant(idempotencyKey: string, timeoutMs: number): Promise<boolean>;
}

/** Where one policy leads. */
export interface Destination {
  readonly policy: Policy;
  readonly hops: readonly Hop[];
  /** Why the policy cannot be used, if so. */
  readonly problem: string | undefined;
}

export const localHop = (local: LocalAllocator, namespace: string): Hop => ({
  endpoint: '',
  isUsable: true,
  allocate: (call) => local.allocate({ ...call, request: { ...call.request, namespace } }),
  getGrant: (call) => local.getGrant({ ...call, namespace }),
  confirm: (call) => local.confirm({ ...call, namespace }),
  release: (call, keepServer) => local.release({ ...call, namespace }, keepServer),
  withdraw: (call, callId) => local.withdraw({ ...call, namespace }, callId),
  holdsGrant(idempotencyKey) {
    try {
      return Promise.resolve(local.hasGrant(namespace, idempotencyKey));
    } catch {
      return Promise.resolve(false);
    }
  },
});
