import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { isIP } from 'node:net';
import forge from 'node-forge';

const { pki } = forge;
const DAY_MS = 86_400_000;
const CLOCK_SKEW_MS = 300_000;

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface Order {
  readonly role: 'ca' | 'server' | 'client';
  readonly commonName: string;
  /** DNS names and IP addresses. */
  readonly names?: readonly string[];
  readonly days: number;
  /** Absent for a self-signed certificate. */
  readonly issuer?: KeyPair;
}

function serialNumber(): string {
  const bytes = randomBytes(16);
  // Positive, and with no leading byte that DER would have to drop.
  bytes[0] = 0x40 | (bytes.readUInt8(0) & 0x3f);
  return bytes.toString('hex');
}

function extensionsFor({ role, names = [] }: Order): object[] {
  if (role === 'ca') {
    return [
      { name: 'basicConstraints', critical: true, cA: true },
      { name: 'keyUsage', critical: true, keyCertSign: true, cRLSign: true },
    ];
  }
  const altNames = names.map((name) => (isIP(name) ? { type: 7, ip: name } : { type: 2, value: name }));
  return [
    { name: 'basicConstraints', critical: true, cA: false },
    { name: 'keyUsage', critical: true, digitalSignature: true, keyEncipherment: true },
    { name: 'extKeyUsage', serverAuth: role === 'server', clientAuth: role === 'client' },
    ...(altNames.length > 0 ? [{ name: 'subjectAltName', altNames }] : []),
  ];
}

const KEY_IDENTIFIER = 'subjectKeyIdentifier';

/** Issues an RSA certificate with a new key. */
export function issue(order: Order): KeyPair {
  const { publicKey, privateKey: key } = generateKeyPairSync('rsa', {
    modulusLength: 2048,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });
  const certificate = pki.createCertificate();
  certificate.publicKey = pki.publicKeyFromPem(publicKey);
  certificate.serialNumber = serialNumber();
  certificate.validity.notBefore = new Date(Date.now() - CLOCK_SKEW_MS);
  certificate.validity.notAfter = new Date(Date.now() + order.days * DAY_MS);
  certificate.setSubject([
    { name: 'commonName', value: order.commonName, valueTagClass: forge.asn1.Type.UTF8 as never },
  ]);

  const issuer = order.issuer ? pki.certificateFromPem(order.issuer.cert) : certificate;
  // node-forge parses UTF-8 names as raw bytes, and would encode them a second time.
  const decoded = (attribute: forge.pki.CertificateField) =>
    order.issuer && (attribute.valueTagClass as unknown) === forge.asn1.Type.UTF8
      ? { ...attribute, value: forge.util.decodeUtf8(attribute.value as string) }
      : attribute;
  certificate.setIssuer(issuer.subject.attributes.map(decoded));
  const issuerId = (issuer.getExtension(KEY_IDENTIFIER) as Record<string, string> | null)?.[KEY_IDENTIFIER];
  certificate.setExtensions([
    ...extensionsFor(order),
    { name: KEY_IDENTIFIER },
    ...(issuerId ? [{ name: 'authorityKeyIdentifier', keyIdentifier: forge.util.hexToBytes(issuerId) }] : []),
  ]);
  certificate.sign(pki.privateKeyFromPem(order.issuer?.key ?? key), forge.md.sha256.create());
  return { cert: pki.certificateToPem(certificate).replaceAll('\r\n', '\n'), key };
}
