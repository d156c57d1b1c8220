import type { CallContext } from '../../allocator/allocator.js';
import { UsherError } from '../../protocol/errors.js';
import type { ResolvedPolicy, Policy } from './policy.js';

/** The policies whose namespace the caller may use. Throws if that leaves none of those that the call meant. */
export function permittedTo(
  { mayUse }: CallContext,
  policies: readonly ResolvedPolicy[],
  isMeant: (policy: Policy) => boolean = () => true,
): readonly ResolvedPolicy[] {
  const permitted = policies.filter(({ policy }) => mayUse?.(policy.serverNamespace) !== false);
  const meant = policies.find(({ policy }) => isMeant(policy))?.policy;
  if (!meant || permitted.some(({ policy }) => isMeant(policy))) return permitted;
  const message = `policy ${meant.name} leads to namespace "${meant.serverNamespace}", where this client may not make this call`;
  throw new UsherError('PERMISSION_DENIED', message);
}
