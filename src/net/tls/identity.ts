import { X509Certificate } from 'node:crypto';
import { SocketAddress } from 'node:net';
import type { DetailedPeerCertificate, TLSSocket } from 'node:tls';
import { extensionsOf, type GeneralName } from './extensions.js';

export interface ClientIdentity {
  readonly commonName: string | undefined;
  /** DNS names, URIs, e-mail addresses and IP addresses. */
  readonly altNames: readonly string[];
  /** SHA-256, in lower-case hex without colons. */
  readonly fingerprint: string;
  /** The name of its token's rule. Such a client has no certificate, and the rest is empty. */
  readonly tokenName?: string | undefined;
}

function formatName({ kind, bytes }: GeneralName): string {
  if (kind !== 'ip') return bytes.toString();
  if (bytes.length !== 16) return bytes.join('.');
  return new SocketAddress({ address: bytes.toString('hex').replace(/(.{4})(?!$)/g, '$1:'), family: 'ipv6' }).address;
}

export function identityOf(certificate: X509Certificate): ClientIdentity {
  const { commonName, altNames } = extensionsOf(certificate);
  return {
    commonName,
    altNames: altNames.filter(({ kind }) => kind !== 'other').map(formatName),
    fingerprint: certificate.fingerprint256.replaceAll(':', '').toLowerCase(),
  };
}

export const nameOf = ({ commonName, altNames, fingerprint, tokenName }: ClientIdentity): string =>
  (tokenName ?? commonName ?? '') || (altNames[0] ?? fingerprint.slice(0, 16));

/** What the client sent, its own certificate first. */
export function chainOf(socket: TLSSocket): X509Certificate[] {
  const seen = new Set<Partial<DetailedPeerCertificate>>();
  let link = socket.getPeerCertificate(true) as Partial<DetailedPeerCertificate> | null | undefined;
  for (; link && !seen.has(link); link = link.issuerCertificate) seen.add(link);
  return [...seen].flatMap(({ raw }) => (raw ? [new X509Certificate(raw)] : []));
}
