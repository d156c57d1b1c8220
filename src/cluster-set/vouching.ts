// How one Pod of a set tells another who the original caller is.
import { FORWARDED_FOR_HEADER } from '#client/shared/call-options';
import { invalid, quote, UsherError } from '../base/errors.js';
import { Field } from '../base/parsing/field.js';
import { nameOf } from '../net/tls/identity.js';
import type { Caller, Exchange } from '../net/transport/exchange.js';

export const isPeer = ({ identity }: Caller, peerName: string): boolean => identity?.commonName === peerName;

export const vouchingFor = (caller: Caller = { address: '', identity: undefined }): Record<string, string> => ({
  [FORWARDED_FOR_HEADER]: Buffer.from(JSON.stringify(caller)).toString('base64url'),
});

function readCaller(header: string): Caller {
  try {
    const caller = new Field(JSON.parse(Buffer.from(header, 'base64url').toString()), 'lenient-json');
    const identity = caller.get('identity');
    return {
      address: caller.get('address').string(),
      user: caller.get('user').string() || undefined,
      identity: identity.isAbsent
        ? undefined
        : {
            commonName: identity.get('commonName').string() || undefined,
            altNames: identity.get('altNames').strings(),
            fingerprint: identity.get('fingerprint').string(),
          },
    };
  } catch {
    throw invalid(FORWARDED_FOR_HEADER, 'is not what a Pod of a cluster set sends');
  }
}

/** The caller that a peer vouches for. Undefined for a call that was not forwarded. */
export function originalCaller(
  { headers, caller }: Pick<Exchange, 'headers' | 'caller'>,
  peerName: string,
): Caller | undefined {
  const header = headers[FORWARDED_FOR_HEADER]?.toString();
  if (header === undefined) return undefined;
  const name = caller.user ?? (caller.identity && nameOf(caller.identity));
  // Without mTLS no client has a name or a policy, so nobody is vouched for.
  if (name === undefined) return caller;
  if (isPeer(caller, peerName)) return readCaller(header);
  const message = `client ${quote(name)} may not vouch for another caller; only ${quote(peerName)} may`;
  throw new UsherError('PERMISSION_DENIED', message);
}
