// Tokens, for callers that cannot hold a certificate. Only their hashes are ever stored.
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { UsherError } from '../../protocol/errors.js';
import type { ClientIdentity } from './identity.js';

export interface KnownToken {
  readonly name: string;
  readonly sha256: Buffer;
}

/** A caller that has shown neither a certificate nor a token. No rule matches it. */
export const STRANGER: ClientIdentity = { commonName: undefined, altNames: [], fingerprint: '' };

const refusal = (problem: string) => new UsherError('UNAUTHENTICATED', problem, { wasNotRun: true });
const NO_TOKEN = refusal('the call needs a client certificate, or the header "authorization: Bearer TOKEN"');
const UNKNOWN_TOKEN = refusal("the token's hash is not in the client policy");

export const hashToken = (token: string): Buffer => createHash('sha256').update(token).digest();

/** The prefix lets scanners find one that has leaked. */
export const newToken = (): string => `usher_${randomBytes(32).toString('base64url')}`;

/** Who sends this `authorization` header. Its time does not depend on which hash matches, or on how closely. */
export function bearerOf(header: string | undefined, tokens: readonly KnownToken[]): ClientIdentity | UsherError {
  const token = /^bearer +(\S+)$/i.exec(header ?? '')?.[1];
  if (token === undefined) return NO_TOKEN;
  const hash = hashToken(token);
  const [match] = tokens.filter(({ sha256 }) => timingSafeEqual(sha256, hash));
  return match ? { ...STRANGER, tokenName: match.name } : UNKNOWN_TOKEN;
}
