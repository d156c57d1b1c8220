import { readFileSync } from 'node:fs';
import { parseDocuments } from '../../base/parsing/documents.js';
import { Field } from '../../base/parsing/field.js';
import { readNamespace } from '../../input/read-request.js';
import { NAMED_CALLS, type NamedCall } from '../../protocol/calls.js';
import { quote } from '../../protocol/errors.js';
import type { ClientIdentity } from './identity.js';
import type { Reloadable } from './reloading.js';
import { hashToken, type KnownToken } from './tokens.js';

const EVERY_NAMESPACE = '*';
const MATCHERS = ['commonName', 'san', 'fingerprint', 'name'] as const;

interface Rule {
  readonly matches: (identity: ClientIdentity) => boolean;
  readonly namespaces: readonly string[];
  readonly calls: readonly NamedCall[];
  /** Empty for a rule about certificates. */
  readonly tokens: readonly KnownToken[];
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

/** It never quotes the text, which may be a token that was pasted in place of its hash. */
function readSha256(field: Field, what: string): string {
  const hex = field.string().trim().replaceAll(':', '').toLowerCase();
  if (!/^[0-9a-f]{64}$/.test(hex)) throw field.invalid(`must be ${what}: 64 hex digits, with or without colons`);
  return hex;
}

function readTokens(field: Field, name: string): KnownToken[] {
  if (!name && field.value === undefined) return [];
  if (!name) throw field.invalid('goes with name, not with a certificate');
  return filledList(field, '"usher token" makes a token and its hash').map((each) => {
    const sha256 = Buffer.from(readSha256(each, "a token's SHA-256"), 'hex');
    if (sha256.equals(hashToken(''))) throw each.invalid('is the hash of an empty token');
    return { name, sha256 };
  });
}

function readRule(field: Field): Rule {
  field.only([...MATCHERS, 'tokenSha256', 'namespaces', 'calls']);
  const given = MATCHERS.filter((name) => field.get(name).string() !== '');
  const [matcher] = given;
  if (!matcher || given.length > 1) throw field.invalid(`needs exactly one of ${MATCHERS.join(', ')}`);
  if (field.get('namespaces').value === undefined)
    throw field.get('namespaces').invalid('is required; ["*"] means all');

  const text = field.get(matcher).string();
  const hex = matcher === 'fingerprint' && readSha256(field.get(matcher), 'a SHA-256 fingerprint');
  const matchers: Record<typeof matcher, Rule['matches']> = {
    commonName: ({ commonName }) => commonName === text,
    san: ({ altNames }) => altNames.includes(text),
    fingerprint: ({ fingerprint }) => fingerprint === hex,
    name: ({ tokenName }) => tokenName === text,
  };
  const namespaces = filledList(field.get('namespaces'), 'list them, or remove the rule');
  return {
    matches: matchers[matcher],
    tokens: readTokens(field.get('tokenSha256'), field.get('name').string()),
    calls: readCalls(field.get('calls')),
    namespaces: namespaces.map((each) => (each.value === EVERY_NAMESPACE ? EVERY_NAMESPACE : readNamespace(each))),
  };
}

export function parseClientPolicy(bytes: Buffer): ClientPolicy {
  const documents = parseDocuments(bytes).map((document) => new Field(document, 'json', 'policy').only(['clients']));
  if (documents.every((each) => each.get('clients').isAbsent)) throw new Error('the file has no "clients" list');
  const policy = documents.flatMap((each) => each.get('clients').list().map(readRule));
  const owners = new Map<string, string>();
  for (const { name, sha256 } of tokensIn(policy)) {
    const other = owners.get(sha256.toString('hex')) ?? name;
    if (other !== name) throw new Error(`${quote(other)} and ${quote(name)} have the same token`);
    owners.set(sha256.toString('hex'), name);
  }
  return policy;
}

export const tokensIn = (policy: ClientPolicy): KnownToken[] => policy.flatMap(({ tokens }) => tokens);

export const clientPolicyIn = (file: string, hasMtls: boolean): Reloadable<ClientPolicy> => ({
  what: 'CLIENT_POLICY_FILE',
  read: () => new Map([[file, readFileSync(file)]]),
  parse(files) {
    const policy = parseClientPolicy(files.get(file) ?? Buffer.alloc(0));
    if (!hasMtls && policy.some(({ tokens }) => tokens.length === 0))
      throw new Error('a rule about certificates needs mTLS. Without that, only tokens tell one client from another');
    return policy;
  },
});
