import type { X509Certificate } from 'node:crypto';
import { messageOf } from '../../protocol/errors.js';
import { CLIENT_AUTH, extensionsOf } from './extensions.js';
import { permitsNames } from './name-constraints.js';

const ANY_USAGE = '2.5.29.37.0';
const MAX_CHAIN = 8;

function ownProblem(certificate: X509Certificate, now: number): string | undefined {
  if (now > Date.parse(certificate.validTo)) return `expired on ${certificate.validTo}`;
  if (now < Date.parse(certificate.validFrom)) return `is not valid until ${certificate.validFrom}`;
  // Node lists the extended key usages here, and gives undefined where there is no such limit.
  const usages = certificate.keyUsage as string[] | undefined;
  if (usages && !usages.includes(CLIENT_AUTH) && !usages.includes(ANY_USAGE)) return 'is not for client authentication';
  return extensionsOf(certificate).hasUnknownCritical ? 'has a critical extension that Usher does not know' : undefined;
}

/** `below` runs from the client's certificate to the one that `issuer` signed. */
function issuerProblem(issuer: X509Certificate, below: readonly X509Certificate[], isTrusted: boolean, now: number) {
  const extensions = extensionsOf(issuer);
  const issued = below.map(extensionsOf);
  // A version 1 certificate cannot say whether it is a CA. Only an old root is taken for one.
  const isOldRoot = isTrusted && extensions.isVersion1 && issuer.subject === issuer.issuer;
  if (!issuer.ca && !isOldRoot) return 'is not a CA';
  if (below.length - 1 > extensions.maxPathLength) return 'does not allow so long a chain';
  if (issued.at(-1)?.hasWeakSignature) return 'signed with MD5 or SHA-1';
  if (!issued.every(({ altNames }) => permitsNames(extensions, altNames))) return 'may not vouch for these names';
  return ownProblem(issuer, now);
}

export const hasSigned = (issuer: X509Certificate, certificate: X509Certificate): boolean =>
  certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey);

function chainProblem(chain: readonly X509Certificate[], trusted: readonly X509Certificate[], now: number) {
  const [leaf] = chain;
  if (!leaf) return 'no client certificate';
  const leafProblem = ownProblem(leaf, now);
  if (leafProblem) return `the client certificate ${leafProblem}`;
  if (trusted.some(({ raw }) => raw.equals(leaf.raw))) return undefined;

  let problem;
  for (const [index, certificate] of chain.slice(0, MAX_CHAIN).entries()) {
    const below = chain.slice(0, index + 1);
    for (const anchor of trusted.filter((each) => hasSigned(each, certificate))) {
      problem = issuerProblem(anchor, below, true, now);
      if (!problem) return undefined;
    }
    const next = chain[index + 1];
    if (!next || !hasSigned(next, certificate)) break;
    const nextProblem = issuerProblem(next, below, false, now);
    problem ??= nextProblem;
    if (nextProblem) break;
  }
  return problem ? `an issuer of the client certificate ${problem}` : 'the client certificate is not from a trusted CA';
}

/**
 * Why a client's chain is refused, if it is. Any trusted certificate ends a chain: a root, an intermediate or the
 * client's own. Node's verifier accepts only roots, and only the first of several with one subject. It also tells
 * clients the trusted subjects, after which Go clients withhold a certificate that is trusted without its issuer.
 */
export function verifyClient(chain: readonly X509Certificate[], trusted: readonly X509Certificate[], now = Date.now()) {
  try {
    return chainProblem(chain, trusted, now);
  } catch (error) {
    return `the client certificate cannot be read: ${messageOf(error)}`;
  }
}
