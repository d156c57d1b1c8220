import type { CallContext } from '../../allocator/allocator.js';
import { UsherError } from '../../protocol/errors.js';
import type { Destination, Policy } from './policy.js';

/** The destinations whose namespace the caller may use. Throws if that leaves none of those that the call meant. */
export function permittedTo(
  { mayUse }: CallContext,
  destinations: readonly Destination[],
  isMeant: (policy: Policy) => boolean = () => true,
): readonly Destination[] {
  const permitted = destinations.filter(({ policy }) => mayUse?.(policy.serverNamespace) !== false);
  const meant = destinations.find(({ policy }) => isMeant(policy))?.policy;
  if (!meant || permitted.some(({ policy }) => isMeant(policy))) return permitted;
  const message = `policy ${meant.name} leads to namespace "${meant.serverNamespace}", where this client may not make this call`;
  throw new UsherError('PERMISSION_DENIED', message);
}
