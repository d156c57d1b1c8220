// Pages of a list that goes through several clusters, one after another.

const PREFIX = '~';
/** A cluster's own page has 1 MiB at most, and gRPC clients accept 4. */
const FULL_AT_BYTES = 1024 * 1024;

/** 0 asks for the usual size. */
export const pageSizeOf = (asked = 0): number => Math.min(asked || 100, 1000);

/** Where a page starts. */
export interface Bookmark {
  /** A cluster's name and id. */
  readonly cluster: string;
  /** That cluster's own token. */
  readonly pageToken: string;
}

export interface Page<Item> {
  readonly items: readonly Item[];
  /** Empty on the last page. */
  readonly nextPageToken: string;
}

export interface PagedList<Each, Item> {
  readonly clusters: readonly Each[];
  /** Undefined for a cluster that must be left out. */
  fetch(cluster: Each, pageToken: string, pageSize: number): Promise<Page<Item> | undefined>;
  bytesOf(item: Item): number;
}

export function readBookmark(token: string): Bookmark {
  if (!token.startsWith(PREFIX)) return { cluster: '', pageToken: token };
  const [pageToken = '', ...cluster] = Buffer.from(token.slice(PREFIX.length), 'base64url').toString().split(' ');
  // A damaged token goes on to a cluster, which refuses it.
  return cluster.length > 0 ? { cluster: cluster.join(' '), pageToken } : { cluster: '', pageToken: token };
}

const tokenOf = ({ cluster, pageToken }: Bookmark): string =>
  PREFIX + Buffer.from(`${pageToken} ${cluster}`).toString('base64url');

export async function pageOver<Each extends { readonly name: string; readonly id: string }, Item>(
  list: PagedList<Each, Item>,
  start: Bookmark,
  pageSize: number,
): Promise<Page<Item>> {
  const sorted = list.clusters
    .map((each) => ({ each, cluster: `${each.name} ${each.id}` }))
    .filter(({ cluster }) => cluster >= start.cluster)
    .sort((a, b) => (a.cluster < b.cluster ? -1 : 1));
  const items: Item[] = [];
  let bytes = 0;
  for (const [index, { each, cluster }] of sorted.entries()) {
    if (items.length >= pageSize || bytes >= FULL_AT_BYTES)
      return { items, nextPageToken: tokenOf({ cluster, pageToken: '' }) };
    const isResumed = index === 0 && (cluster === start.cluster || start.cluster === '');
    const page = await list.fetch(each, isResumed ? start.pageToken : '', pageSize - items.length);
    items.push(...(page?.items ?? []));
    if (page?.nextPageToken) return { items, nextPageToken: tokenOf({ cluster, pageToken: page.nextPageToken }) };
    if (index < sorted.length - 1) for (const item of page?.items ?? []) bytes += list.bytesOf(item);
  }
  return { items, nextPageToken: '' };
}
