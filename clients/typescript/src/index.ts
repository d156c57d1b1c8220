export type { ClientStatus } from './balancer.js';
export { UsherClient } from './client.js';
export { isNoCapacity, UsherError, type ErrorCode } from './errors.js';
export { orderByPing, type Pings } from './ping-order.js';
export { formatTarget, parseTarget } from './targets.js';
export type * from './types.js';
