import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { CLIENT_AUTH, extensionsOf } from '../net/tls/extensions.js';
import type { Order } from '../net/tls/issue.js';
import { parseCertificates } from '../net/tls/pem.js';
import { hasSigned } from '../net/tls/verify-client.js';
import type { Files } from './secrets.js';

export interface Wanted extends Omit<Order, 'days' | 'issuer'> {
  /** Whether a certificate with another common name must be replaced. */
  readonly isNameExact?: boolean;
}

/**
 * Why the certificate needs new dates, if it does. One of two clocks is wrong when it starts in the future, so it is
 * replaced only by one that is good under both.
 */
export function reasonToRenew({ validFrom, validTo }: X509Certificate): string | undefined {
  const [from, to, now] = [Date.parse(validFrom), Date.parse(validTo), Date.now()];
  const third = (to - from) / 3;
  if (from - now > third) throw new Error(`a certificate is not valid until ${validFrom}, so check this Node's clock`);
  if (from > now) return 'it is not valid yet';
  return now > to - third ? 'it is due for renewal' : undefined;
}

function usableCertificate({ 'tls.crt': cert = '', 'tls.key': key = '' }: Files): X509Certificate | undefined {
  try {
    const certificate = new X509Certificate(cert);
    return certificate.checkPrivateKey(createPrivateKey(key)) ? certificate : undefined;
  } catch {
    return undefined;
  }
}

function hasExactly(certificate: X509Certificate, names: readonly string[]): boolean {
  const dns = new Set(names.filter((name) => !isIP(name)));
  const held = extensionsOf(certificate).altNames;
  const heldDns = held.filter(({ kind }) => kind === 'dns').map(({ bytes }) => bytes.toString());
  return (
    held.length === names.length &&
    heldDns.length === dns.size &&
    heldDns.every((name) => dns.has(name)) &&
    names.filter(isIP).every((ip) => certificate.checkIP(ip))
  );
}

/** Why the files cannot stay as the certificate that is wanted from `ca`, if they cannot. */
export function reasonToIssue(files: Files, wanted: Wanted, ca: X509Certificate): string | undefined {
  const { role, commonName, isNameExact, names = [] } = wanted;
  const certificate = usableCertificate(files);
  if (!certificate) return files['tls.crt'] ? 'it is damaged' : 'it is missing';
  if (!hasSigned(ca, certificate)) return 'it is from another CA';
  const dated = reasonToRenew(certificate);
  if (dated) return dated;
  if (isNameExact && certificate.toLegacyObject().subject.CN !== commonName) return 'its common name has changed';
  // A client's certificate is replaced no sooner than it must be, because a client policy may hold its fingerprint.
  if (role === 'client') return undefined;
  // Node lists the extended key usages here, and gives undefined where there is no such limit.
  if ((certificate.keyUsage as string[] | undefined)?.includes(CLIENT_AUTH) !== false)
    return 'it would pass as a client certificate';
  return hasExactly(certificate, names) ? undefined : 'its names have changed';
}

/**
 * What a move to the first CA in `bundle` would break, if anything. Clients hold copies of their certificate and of
 * ca.crt, so the old CA must stay trusted, and the new one must have been handed out before a server shows it.
 */
export function harmOfMoving(files: Files, role: Wanted['role'], bundle: string): string | undefined {
  const [certificate, cas] = [usableCertificate(files), parseCertificates(bundle)];
  const [ca] = cas;
  if (!certificate || !ca || hasSigned(ca, certificate) || Date.parse(certificate.validTo) < Date.now())
    return undefined;
  if (!cas.some((each) => hasSigned(each, certificate))) return 'its CA would no longer be trusted';
  const isHandedOut = parseCertificates(files['ca.crt'] ?? '').some(({ publicKey }) => publicKey.equals(ca.publicKey));
  return role === 'server' && !isHandedOut ? 'its clients have not been given the new CA' : undefined;
}
