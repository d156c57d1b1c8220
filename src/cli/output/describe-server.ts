import type { Allocation } from '../../remote/index.js';

export const hostOf = (address: string): string => (address.includes(':') ? `[${address}]` : address);

/** Rows for a table. */
export function describeServer({
  gameServerName,
  address,
  ports,
  nodeName,
  source,
  cluster,
  counters,
  lists,
  metadata,
}: Omit<Allocation, 'source'> & { readonly source?: string }): string[][] {
  const host = hostOf(address);
  return [
    ['Server', gameServerName],
    ...(ports.length === 0 ? [['Address', address]] : []),
    ...ports.map(({ name, port }) => ['Address', `${host}:${port}${name && ` (${name})`}`]),
    ['Node', nodeName],
    ...(cluster ? [['Cluster', cluster]] : []),
    ...(source ? [['Source', source]] : []),
    ...Object.entries(counters).map(([key, { count, capacity }]) => ['Counter', `${key} ${count}/${capacity}`]),
    ...Object.entries(lists).map(([key, { values, capacity }]) => [
      'List',
      `${key} ${values.length}/${capacity} ${values.join(', ')}`,
    ]),
    ...Object.entries(metadata.labels).map(([key, value]) => ['Label', `${key}=${value}`]),
  ];
}
