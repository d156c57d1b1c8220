// What the package usher-client exports.
export type { ClientStatus } from './pods/balancer.js';
export { UsherClient } from './client.js';
export { isNoCapacity, UsherError, type ErrorCode } from '../protocol/errors.js';
export { orderByPing } from '../routing/rank.js';
export { formatTarget, parseTarget } from '../protocol/targets.js';
export type * from '../protocol/types.js';
