import { readFileSync } from 'node:fs';
import { parseDocuments } from '../../base/parsing/documents.js';
import { Field } from '../../base/parsing/field.js';
import { readNamespace } from '../../input/read-request.js';
import { NAMED_CALLS, type NamedCall } from '../../protocol/calls.js';
import type { ClientIdentity } from './identity.js';
import type { Reloadable } from './reloading.js';

const EVERY_NAMESPACE = '*';
const MATCHERS = ['commonName', 'san', 'fingerprint'] as const;

interface Rule {
  readonly matches: (identity: ClientIdentity) => boolean;
  readonly namespaces: readonly string[];
  readonly calls: readonly NamedCall[];
}

/** Which calls each client may make, in which namespaces. A client that no rule names may make none. */
export type ClientPolicy = readonly Rule[];

/** Whether the client may make one of `calls` in the namespace, or without a namespace, in any. */
export const allows = (
  policy: ClientPolicy,
  identity: ClientIdentity | undefined,
  calls: readonly NamedCall[],
  namespace?: string,
): boolean =>
  identity !== undefined &&
  policy.some(
    (rule) =>
      (namespace === undefined || rule.namespaces.includes(EVERY_NAMESPACE) || rule.namespaces.includes(namespace)) &&
      calls.some((call) => rule.calls.includes(call)) &&
      rule.matches(identity),
  );

/** A blank list could mean all or none, and a wrong guess would let a client end matches. */
function filledList(field: Field, advice: string): Field[] {
  if (field.list().length === 0) throw field.invalid(`is empty; ${advice}`);
  return field.list();
}

function readCalls(field: Field): readonly NamedCall[] {
  if (field.value === undefined) return NAMED_CALLS;
  return filledList(field, 'leave it out to allow every call').map((each) => {
    const call = NAMED_CALLS.find((name) => name === each.string());
    if (!call) throw each.invalid(`must be one of ${NAMED_CALLS.join(', ')}`);
    return call;
  });
}

function readRule(field: Field): Rule {
  field.only([...MATCHERS, 'namespaces', 'calls']);
  const given = MATCHERS.filter((name) => field.get(name).string() !== '');
  const [matcher] = given;
  if (!matcher || given.length > 1) throw field.invalid(`needs exactly one of ${MATCHERS.join(', ')}`);
  if (field.get('namespaces').value === undefined)
    throw field.get('namespaces').invalid('is required; ["*"] means all');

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
  const namespaces = filledList(field.get('namespaces'), 'list them, or remove the rule');
  return {
    matches: matchers[matcher],
    calls: readCalls(field.get('calls')),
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
