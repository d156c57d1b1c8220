import type { Extensions, GeneralName } from './extensions.js';

const inDomain = (host: string, domain: string): boolean =>
  domain === '' || (domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`));

function isWithin(name: GeneralName, subtree: GeneralName): boolean {
  if (name.kind === 'ip') {
    const { length } = name.bytes;
    const differs = (byte: number, at: number) => (byte ^ (subtree.bytes[at] ?? 0)) & (subtree.bytes[length + at] ?? 0);
    return subtree.bytes.length === 2 * length && !name.bytes.some(differs);
  }
  const text = name.bytes.toString().toLowerCase();
  const bound = subtree.bytes.toString().toLowerCase();
  if (name.kind === 'dns') return inDomain(text, bound);
  if (name.kind === 'uri') return URL.canParse(text) && inDomain(new URL(text).hostname, bound);
  return bound.includes('@') ? text === bound : inDomain(text.slice(text.lastIndexOf('@') + 1), bound);
}

/** Whether a CA may vouch for these names (RFC 5280, 4.2.1.10). A kind of constraint that is not understood refuses. */
export function permitsNames({ permitted, excluded }: Extensions, names: readonly GeneralName[]): boolean {
  if ([...permitted, ...excluded].some(({ kind }) => kind === 'other')) return false;
  return names.every((name) => {
    const ofKind = (subtrees: readonly GeneralName[]) => subtrees.filter(({ kind }) => kind === name.kind);
    const contains = (subtree: GeneralName) => isWithin(name, subtree);
    return !ofKind(excluded).some(contains) && (ofKind(permitted).length === 0 || ofKind(permitted).some(contains));
  });
}
