// How one Pod of a set tells another who the original caller is.
import type { X509Certificate } from 'node:crypto';
import { invalid, quote, UsherError } from '../../protocol/errors.js';
import { Field } from '../../base/parsing/field.js';
import { nameOf } from '../../net/tls/identity.js';
import type { Caller, Exchange } from '../../net/transport/exchange.js';
import { FORWARDED_FOR_HEADER } from '../../protocol/call-options.js';

/** Who counts as a peer. */
export interface PeerRule {
  readonly name: string;
  /** Whether a chain is from a CA that may make peers. Absent without a cluster set, which has none. */
  readonly isFromPeerCa?: ((chain: readonly X509Certificate[]) => boolean) | undefined;
}

export const isPeer = ({ identity, chain = [] }: Caller, rule: PeerRule): boolean =>
  identity?.commonName === rule.name && rule.isFromPeerCa?.(chain) === true;

export function vouchingFor({ address, identity, user }: Caller = { address: '', identity: undefined }) {
  return { [FORWARDED_FOR_HEADER]: Buffer.from(JSON.stringify({ address, identity, user })).toString('base64url') };
}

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
            tokenName: identity.get('tokenName').string() || undefined,
          },
    };
  } catch {
    throw invalid(FORWARDED_FOR_HEADER, 'is not what a Pod of a cluster set sends');
  }
}

/** The caller that a peer vouches for. Undefined for a call that was not forwarded. */
export function originalCaller(
  { headers, caller }: Pick<Exchange, 'headers' | 'caller'>,
  rule: PeerRule,
): Caller | undefined {
  const header = headers[FORWARDED_FOR_HEADER]?.toString();
  if (header === undefined) return undefined;
  const name = caller.user ?? (caller.identity && nameOf(caller.identity));
  // Without mTLS no client has a name or a policy, so nobody is vouched for.
  if (name === undefined) return caller;
  if (isPeer(caller, rule)) return readCaller(header);
  const hasPeersName = caller.identity?.commonName === rule.name;
  // A Pod that a rollout is about to bring into a set serves the others, but with their own rights.
  if (hasPeersName && !rule.isFromPeerCa) return caller;
  const why = hasPeersName
    ? "its CA is neither that of this replica's peer certificate, nor in CLUSTER_SET_PEER_CAS"
    : `only ${quote(rule.name)} may`;
  const message = `client ${quote(name)} may not vouch for another caller; ${why}`;
  throw new UsherError('PERMISSION_DENIED', message, { reason: 'NOT_A_PEER' });
}
