import { readFileSync } from 'node:fs';
import { parseDocuments } from '../input/documents.js';
import { Field } from '../input/field.js';
import { readNamespace } from '../input/read-request.js';
import type { ClientIdentity } from './identity.js';
import type { Reloadable } from './reloading.js';

const EVERY_NAMESPACE = '*';
const MATCHERS = ['commonName', 'san', 'fingerprint'] as const;

interface Rule {
  readonly matches: (identity: ClientIdentity) => boolean;
  readonly namespaces: readonly string[];
}

/** Which namespaces each client may use. A client that no rule names may use none. */
export type ClientPolicy = readonly Rule[];

export const allows = (policy: ClientPolicy, identity: ClientIdentity | undefined, namespace: string): boolean =>
  identity !== undefined &&
  policy.some(
    ({ matches, namespaces }) =>
      (namespaces.includes(EVERY_NAMESPACE) || namespaces.includes(namespace)) && matches(identity),
  );

function readRule(field: Field): Rule {
  field.only([...MATCHERS, 'namespaces']);
  const given = MATCHERS.filter((name) => field.get(name).string() !== '');
  const [matcher] = given;
  if (!matcher || given.length > 1) throw field.invalid(`needs exactly one of ${MATCHERS.join(', ')}`);
  if (field.get('namespaces').isAbsent) throw field.get('namespaces').invalid('is required; ["*"] means all');

  const text = field.get(matcher).string();
  const hex = text.replaceAll(':', '').toLowerCase();
  if (matcher === 'fingerprint' && !/^[0-9a-f]{64}$/.test(hex)) {
    throw field.get(matcher).invalid('must be a SHA-256 fingerprint: 64 hex digits, with or without colons');
  }
  const matchers: Record<typeof matcher, Rule['matches']> = {
    commonName: ({ commonName }) => commonName === text,
    san: ({ altNames }) => altNames.includes(text),
    fingerprint: ({ fingerprint }) => fingerprint === hex,
  };
  const namespaces = field.get('namespaces').list();
  return {
    matches: matchers[matcher],
    namespaces: namespaces.map((each) => (each.value === EVERY_NAMESPACE ? EVERY_NAMESPACE : readNamespace(each))),
  };
}

export function parseClientPolicy(bytes: Buffer): ClientPolicy {
  const documents = parseDocuments(bytes).map((document) => new Field(document, 'json', 'policy').only(['clients']));
  if (documents.every((each) => each.get('clients').isAbsent)) throw new Error('the file has no "clients" list');
  return documents.flatMap((each) => each.get('clients').list().map(readRule));
}

export const clientPolicyIn = (file: string): Reloadable<ClientPolicy> => ({
  what: 'CLIENT_POLICY_FILE',
  read: () => new Map([[file, readFileSync(file)]]),
  parse: (files) => parseClientPolicy(files.get(file) ?? Buffer.alloc(0)),
});
