import type { X509Certificate } from 'node:crypto';
import { createRequire } from 'node:module';
import type Forge from 'node-forge';

// Only the ASN.1 reader: the rest of node-forge is large, and handles only RSA.
const asn1 = createRequire(import.meta.url)('node-forge/lib/asn1.js') as typeof Forge.asn1;
type Asn1 = Forge.asn1.Asn1;

const [SUBJECT_ALT_NAME, BASIC_CONSTRAINTS, NAME_CONSTRAINTS] = ['2.5.29.17', '2.5.29.19', '2.5.29.30'];
/** The above, key usage, extended key usage and policies. */
const UNDERSTOOD = [SUBJECT_ALT_NAME, BASIC_CONSTRAINTS, NAME_CONSTRAINTS, '2.5.29.15', '2.5.29.37', '2.5.29.32'];
const MD5_OR_SHA1 = ['1.2.840.113549.1.1.4', '1.2.840.113549.1.1.5', '1.2.840.10045.4.1'];
const COMMON_NAME = '2.5.4.3';
const KEY_IDENTIFIER = '2.5.29.14';
export const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2';
const NAME_KINDS = new Map([
  [1, 'email'],
  [2, 'dns'],
  [6, 'uri'],
  [7, 'ip'],
] as const);

export interface GeneralName {
  readonly kind: 'email' | 'dns' | 'uri' | 'ip' | 'other';
  readonly bytes: Buffer;
}

/** What issuing and path validation need, and node:crypto does not expose. */
export interface Extensions {
  readonly subject: Asn1 | undefined;
  /** One character for each byte, as node-forge takes it. */
  readonly keyIdentifier: string | undefined;
  readonly commonName: string | undefined;
  readonly altNames: readonly GeneralName[];
  readonly isVersion1: boolean;
  readonly maxPathLength: number;
  readonly permitted: readonly GeneralName[];
  readonly excluded: readonly GeneralName[];
  readonly hasUnknownCritical: boolean;
  readonly hasWeakSignature: boolean;
}

const parse = (bytes: string): Asn1 => asn1.fromDer(bytes, { decodeBitStrings: false } as never);
const partsOf = (node: Asn1 | undefined): Asn1[] => (Array.isArray(node?.value) ? node.value : []);
const bytesOf = (node: Asn1 | undefined): string => (typeof node?.value === 'string' ? node.value : '');
const oidOf = (node: Asn1 | undefined): string => asn1.derToOid(bytesOf(node));
const tagOf = (node: Asn1 | undefined): number => Number(node?.type);
const tagged = (nodes: Asn1[], tag: number): Asn1 | undefined =>
  nodes.find((node) => node.tagClass === asn1.Class.CONTEXT_SPECIFIC && tagOf(node) === tag);

const nameOf = (node: Asn1 | undefined): GeneralName => ({
  kind: NAME_KINDS.get(tagOf(node) as never) ?? 'other',
  bytes: Buffer.from(bytesOf(node), 'latin1'),
});

/** The fields that a certificate's signature covers. */
export const signedFieldsOf = ({ raw }: X509Certificate): Asn1[] => partsOf(partsOf(parse(raw.toString('latin1')))[0]);

export function extensionsOf(certificate: X509Certificate): Extensions {
  const fields = signedFieldsOf(certificate);
  const isVersion1 = !tagged(fields, 0);
  const [, algorithm, , , subject] = fields.slice(isVersion1 ? 0 : 1);
  const all = partsOf(partsOf(tagged(fields, 3))[0]).map(partsOf);
  const valueOf = (oid: string) => {
    const extension = all.find(([id]) => oidOf(id) === oid);
    return extension && parse(bytesOf(extension.at(-1)));
  };
  const contentOf = (oid: string) => partsOf(valueOf(oid));
  const subtrees = (tag: number) =>
    partsOf(tagged(contentOf(NAME_CONSTRAINTS), tag)).map((subtree) => nameOf(partsOf(subtree)[0]));
  const pathLength = contentOf(BASIC_CONSTRAINTS).find(({ type }) => type === asn1.Type.INTEGER);
  const attributes = partsOf(subject).flatMap(partsOf).map(partsOf);
  const commonName = attributes.findLast(([id]) => oidOf(id) === COMMON_NAME)?.[1];

  return {
    subject,
    keyIdentifier: bytesOf(valueOf(KEY_IDENTIFIER)) || undefined,
    commonName: commonName && Buffer.from(bytesOf(commonName), 'latin1').toString(),
    altNames: contentOf(SUBJECT_ALT_NAME).map(nameOf),
    isVersion1,
    maxPathLength: pathLength ? asn1.derToInteger(bytesOf(pathLength)) : Infinity,
    permitted: subtrees(0),
    excluded: subtrees(1),
    hasUnknownCritical: all.some(
      (parts) => parts.length === 3 && bytesOf(parts[1]) !== '\0' && !UNDERSTOOD.includes(oidOf(parts[0])),
    ),
    hasWeakSignature: MD5_OR_SHA1.includes(oidOf(partsOf(algorithm)[0])),
  };
}
