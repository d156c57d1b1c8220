import type { Allocation, Allocator, Call, GrantKeeper, Survey } from '../allocator/allocator.js';
import type { LocalAllocator } from '../allocator/local-allocator.js';
import type { Finding } from '../routing/route.js';

/** One way to send a call: to this cluster, to another of its set, or to one endpoint of a policy. */
export interface Hop extends GrantKeeper, Pick<Allocator, 'withdraw'> {
  /** Empty unless it is a policy's endpoint. */
  readonly endpoint: string;
  /** It leads to this cluster. */
  readonly isHere?: boolean;
  /** Where it moves a call to, in this cluster. */
  readonly namespace?: string | undefined;
  /** If not, a call will probably fail. */
  readonly isUsable: boolean;
  /** Rejects with an UsherError, by the call's deadline. `isLast` says that no other hop would be tried. */
  allocate(call: Call, isLast: boolean): Promise<Allocation>;
  survey(survey: Survey): Promise<Finding>;
}

/** This cluster. With `namespace`, every call is moved there. */
export function localHop(local: LocalAllocator, namespace?: string): Hop {
  const moved = <Each extends { namespace: string }>(call: Each) => ({
    ...call,
    namespace: namespace ?? call.namespace,
  });
  return {
    endpoint: '',
    isHere: true,
    namespace,
    isUsable: true,
    allocate: (call) => local.allocate({ ...call, request: moved(call.request) }),
    survey: (survey) => local.survey(moved(survey)),
    getGrant: (call) => local.getGrant(moved(call)),
    confirm: (call) => local.confirm(moved(call)),
    release: (call, keepServer) => local.release(moved(call), keepServer),
    withdraw: (call, callId) => local.withdraw(moved(call), callId),
  };
}
