import type { AccessRules } from '../../api/access.js';
import { Reloading, type ReloadReport } from '../../net/tls/reloading.js';
import type { KnownToken } from '../../net/tls/tokens.js';
import type { ApiSettings } from '../settings/server-settings.js';

export interface ClientRules extends Pick<AccessRules, 'mayCall'> {
  /** Those that admit a caller without a certificate. Undefined while no token is asked for. */
  readonly tokens: () => readonly KnownToken[] | undefined;
  readonly close: () => void;
}

/** Follows CLIENT_POLICY_FILE. */
export async function clientRules(settings: ApiSettings, report: ReloadReport): Promise<ClientRules> {
  const { CLIENT_POLICY_FILE, DISABLE_MTLS, DISABLE_TLS, CLUSTER_SET } = settings;
  if (CLIENT_POLICY_FILE === undefined) return { mayCall: () => true, tokens: () => undefined, close: () => undefined };
  const hasMtls = !DISABLE_MTLS && !DISABLE_TLS;
  if (CLUSTER_SET && !hasMtls)
    throw new Error('CLIENT_POLICY_FILE needs mTLS in a cluster set, to tell who is a peer. Tokens work beside mTLS');
  const { allows, clientPolicyIn, tokensIn } = await import('../../net/tls/client-policy.js');
  const policy = new Reloading(clientPolicyIn(CLIENT_POLICY_FILE, hasMtls), report);
  let tokens = tokensIn(policy.current);
  policy.onChange = () => (tokens = tokensIn(policy.current));
  return {
    mayCall: (...question) => allows(policy.current, ...question),
    tokens: () => (tokens.length > 0 || !hasMtls ? tokens : undefined),
    close: policy.close.bind(policy),
  };
}
