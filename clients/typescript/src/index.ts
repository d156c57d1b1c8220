export type { ClientStatus } from './pods/balancer.js';
export { UsherClient } from './client.js';
export { isNoCapacity, UsherError, type ErrorCode } from './shared/errors.js';
export { orderByPing, type Pings } from './clusters/ping-order.js';
export { formatTarget, parseTarget } from './shared/targets.js';
export type * from './shared/types.js';
