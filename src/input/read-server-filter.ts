import { quote } from '../protocol/errors.js';
import type { Field } from '../base/parsing/field.js';
import { isSubdomain } from '../model/labels.js';
import type { ServerFilter } from '../model/request.js';
import type { RequestOf } from '../protocol/calls.js';
import { pageSizeOf, readBookmark } from '../routing/cluster-pages.js';
import { parseLabelSelector } from './label-selector.js';
import { checkTermCount } from './limits.js';
import { readNamespace } from './read-request.js';

const FIELDS = [
  'namespace',
  'gameServerName',
  'nodeName',
  'labelSelector',
  'state',
  'list',
  'containsValue',
  'allocatedBefore',
  'pageSize',
  'pageToken',
];
const STATES = [
  'PortAllocation',
  'Creating',
  'Starting',
  'Scheduled',
  'RequestReady',
  'Ready',
  'Reserved',
  'Allocated',
  'Shutdown',
  'Unhealthy',
  'Error',
];
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)$/i;

export const pageTokenAfter = (name: string): string => Buffer.from(name).toString('base64url');

const nameInPageToken = (token: string): string => Buffer.from(token, 'base64url').toString();

function readPageToken(field: Field): string {
  const { pageToken } = readBookmark(field.string());
  const after = nameInPageToken(pageToken);
  if (pageToken && !(isSubdomain(after) && pageTokenAfter(after) === pageToken))
    throw field.invalid("must be an earlier page's nextPageToken");
  return after;
}

function readState(field: Field): string | undefined {
  const text = field.string();
  const state = STATES.find((each) => each.toLowerCase() === text.toLowerCase());
  if (text && !state) throw field.invalid(`must be one of ${STATES.join(', ')}, not ${quote(text)}`);
  return state;
}

function readTime(field: Field): number | undefined {
  const text = field.string();
  if (!text) return undefined;
  const time = RFC_3339.test(text) ? Date.parse(text) : NaN;
  if (Number.isNaN(time)) throw field.invalid(`must be a time such as 2026-12-25T09:00:00Z, not ${quote(text)}`);
  return time;
}

/** Checks a usher.v1.ListServersRequest. */
export function readServerFilter(request: Field): ServerFilter {
  request.only(FIELDS);
  const [list, value] = [request.get('list').string(), request.get('containsValue').string()];
  if (list && !value) throw request.get('containsValue').invalid('is required with list');
  if (value && !list) throw request.get('list').invalid('is required with containsValue');
  const labels = parseLabelSelector(request.get('labelSelector').string(), 'labelSelector');
  checkTermCount('labelSelector', labels.length);
  return {
    namespace: readNamespace(request.get('namespace')),
    name: request.get('gameServerName').string() || undefined,
    nodeName: request.get('nodeName').string() || undefined,
    labels,
    state: readState(request.get('state')),
    listed: list ? { list, value } : undefined,
    allocatedBefore: readTime(request.get('allocatedBefore')),
    pageSize: pageSizeOf(Number(request.get('pageSize').natural())),
    after: readPageToken(request.get('pageToken')),
  };
}

/** The same request, as any cluster can be sent it. */
export function checkedServerFilter(request: Field): RequestOf<'ListServers'> {
  const { pageSize } = readServerFilter(request);
  const texts = FIELDS.filter((name) => name !== 'pageSize').map((name) => [name, request.get(name).string()] as const);
  return { ...Object.fromEntries(texts), pageSize };
}
