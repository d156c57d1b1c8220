// The client as a Pod of a cluster set uses it, to reach the other clusters one by one. It is not exported to users.
import type { ClientOptions } from '../protocol/types.js';
import type { WithdrawalTarget } from '../routing/withdrawals.js';
import { ClusterVisits } from './clusters/cluster-visits.js';
import { Balancer } from './pods/balancer.js';
import type { PodGroup } from './pods/pod-groups.js';
import { Retrier } from './pods/retrier.js';

export type { Question } from './clusters/cluster-visits.js';
export * from './codec/decode-replies.js';
export { encodeRequest } from './codec/encode-request.js';
export { usherService } from './codec/wire.js';
export type { PodGroup } from './pods/pod-groups.js';
export type { CallContext } from './pods/retrier.js';

export interface Peers {
  readonly balancer: Balancer;
  readonly retrier: Retrier;
  readonly visits: ClusterVisits;
}

/** Throws if the address or the certificates cannot be used. */
export function connectPeers(
  options: ClientOptions,
  reportFor: (cluster: PodGroup | undefined) => NonNullable<WithdrawalTarget['report']>,
): Peers {
  const balancer = new Balancer(options);
  const retrier = new Retrier(balancer, options);
  return { balancer, retrier, visits: new ClusterVisits(balancer, retrier, reportFor) };
}
