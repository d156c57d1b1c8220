import type { Field } from '../../../base/parsing/field.js';

/** The API server reads header values as UTF-8, and Node writes one byte for each character. */
const asBytes = (text: string): string => Buffer.from(text).toString('latin1');

const escapeName = (key: string): string =>
  asBytes(key).replace(
    /[^\w!#$&'*+.^`|~-]/g,
    (byte) => `%${Buffer.from(byte, 'latin1').toString('hex').toUpperCase()}`,
  );

/** The headers for a kubeconfig user's `as`, `as-uid`, `as-groups` and `as-user-extra`. */
export function impersonationHeaders(user: Field): Record<string, string[]> {
  const single = (name: string) => [user.get(name).string()].filter(Boolean);
  const extras = user.get('as-user-extra').map((values) => values.strings());
  const headers = [
    ['user', single('as')] as const,
    ['uid', single('as-uid')] as const,
    ['group', user.get('as-groups').strings()] as const,
    ...[...extras].map(([key, values]) => [`extra-${escapeName(key)}`, values] as const),
  ].filter(([, values]) => values.length > 0);
  if (headers.length > 0 && single('as').length === 0)
    throw user.invalid('as-uid, as-groups and as-user-extra need a user in "as"');
  return Object.fromEntries(headers.map(([name, values]) => [`impersonate-${name}`, values.map(asBytes)]));
}
