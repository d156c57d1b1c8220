import type { AllocatedServer, Grant, GrantFacts } from '../allocator/allocator.js';
import type { UsherError } from '../protocol/errors.js';
import type { ListedServer } from '../clusters/reader.js';
import { NOT_RUN_TRAILER } from '../protocol/call-options.js';
import type { AllocationResponse } from '../protocol/generated/allocation/AllocationResponse.js';
import type { ErrorInfo } from '../protocol/generated/google/rpc/ErrorInfo.js';
import type { Grant as GrantReply } from '../protocol/generated/usher/v1/Grant.js';
import type { Server } from '../protocol/generated/usher/v1/Server.js';
import { recordOf } from '../store/kubernetes/objects.js';

/** A message with every field set, because REST prints replies as they are. Names with an underscore are not fields. */
export type Complete<Message> = Required<Omit<Message, `_${string}`>>;

/** A google.protobuf.Int64Value: a message to the protobuf encoder, and a bare string in JSON. */
class Int64 {
  readonly value: string;

  constructor(value: bigint | number) {
    this.value = String(value);
  }

  toJSON(): string {
    return this.value;
  }
}

export const allocationReply = (server: AllocatedServer, source: string): Complete<AllocationResponse> => ({
  gameServerName: server.name,
  ports: [...server.ports],
  address: server.address,
  addresses: [...server.addresses],
  nodeName: server.nodeName,
  source,
  metadata: { labels: Object.fromEntries(server.labels), annotations: Object.fromEntries(server.annotations) },
  counters: recordOf(server.counters, (each) => ({ count: new Int64(each.count), capacity: new Int64(each.capacity) })),
  lists: recordOf(server.lists, (each) => ({ values: [...each.values], capacity: new Int64(each.capacity) })),
});

/** Empty for a time that is unknown, or that a damaged annotation has put out of range. */
export function timeReply(ms = NaN): string {
  const time = new Date(ms);
  return Number.isNaN(time.getTime()) ? '' : time.toISOString();
}

const factsReply = ({ grantedAt, lapsesAt, client }: GrantFacts) => ({
  grantedAt: timeReply(grantedAt),
  lapsesAt: timeReply(lapsesAt),
  client,
});

export const grantReply = (grant: Grant): Complete<GrantReply> => ({
  allocation: allocationReply(grant.server, grant.source),
  state: grant.lapsesAt === undefined ? 'CONFIRMED' : 'PENDING',
  ...factsReply(grant),
  lapsedValues: [...(grant.lapsed?.values ?? [])],
  lapsedCount: grant.lapsed?.count ?? 0,
});

export function serverReply(listed: ListedServer & { readonly cluster: string }): Complete<Server> {
  const { server, state, deleting, closed, lastAllocatedAt, pendingGrants, cluster } = listed;
  const { source, ...described } = allocationReply(server, '');
  return {
    ...described,
    state,
    deleting,
    closed,
    lastAllocatedAt,
    pendingGrants: pendingGrants.map(factsReply),
    cluster,
    emptySince: timeReply(listed.emptySince),
    endsAt: timeReply(listed.endsAt),
    keptBecause: listed.keptBecause ?? '',
  };
}

/** The HTTP headers that say whether a call ran, and when to repeat it. */
export const refusalHeaders = ({ wasNotRun, retryAfterMs }: UsherError): Record<string, string> => ({
  ...(wasNotRun && { [NOT_RUN_TRAILER]: 'true' }),
  ...(retryAfterMs !== undefined && { 'retry-after': String(Math.ceil(retryAfterMs / 1000)) }),
});

export const ERROR_INFO_TYPE = 'type.googleapis.com/google.rpc.ErrorInfo';

/** One google.rpc.ErrorInfo for its reason, or for each selector that had no match. */
export function errorInfos({ reason, shortfalls }: UsherError): ErrorInfo[] {
  if (reason) return [{ reason, domain: 'usher.dev', metadata: {} }];
  return shortfalls.map(({ selector, matchedLabels, ruledOut }) => ({
    reason: matchedLabels === 0 ? 'LABELS_MATCH_NOTHING' : 'MATCHES_RULED_OUT',
    domain: 'usher.dev',
    metadata: {
      selector,
      matchedLabels: String(matchedLabels),
      ruledOut: JSON.stringify(ruledOut),
    },
  }));
}
