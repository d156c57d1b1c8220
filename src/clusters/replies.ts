// This cluster's servers and grants as they cross the wire, and another cluster's servers as this one holds them.
import type { AllocatedServer, Grant, GrantFacts } from '../allocator/allocator.js';
import type { ServerDetails } from '../allocator/server-details.js';
import { RESERVED_PREFIX } from '../model/game-server.js';
import type { ReplyOf } from '../protocol/calls.js';
import type { AllocationResponse__Output as AllocationReply } from '../protocol/generated/allocation/AllocationResponse.js';
import { mapOf, recordOf, stringMapOf } from '../store/kubernetes/objects.js';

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

export const allocationReply = (server: AllocatedServer, source: string): AllocationReply => ({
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

export const factsReply = ({ grantedAt, lapsesAt, client }: GrantFacts) => ({
  grantedAt: timeReply(grantedAt),
  lapsesAt: timeReply(lapsesAt),
  client,
});

export const grantReply = (grant: Grant): ReplyOf<'GetGrant'> => ({
  allocation: allocationReply(grant.server, 'local'),
  state: grant.lapsesAt === undefined ? 'CONFIRMED' : 'PENDING',
  ...factsReply(grant),
  lapsedValues: [...(grant.lapsed?.values ?? [])],
  lapsedCount: grant.lapsed?.count ?? 0,
});

export const detailsReply = ({ opener, standingGrants = -1, keyedGrants, isOldBuild, ...verdict }: ServerDetails) => ({
  openedBy: opener?.client ?? '',
  openedAt: timeReply(opener?.at),
  standingGrants,
  keyedGrants: keyedGrants.map((each) => ({ keyHash: each.keyHash, ...factsReply(each) })),
  ...verdict,
  oldBuild: isOldBuild,
});

export const serverFrom = (reply: Omit<AllocationReply, 'source'>): AllocatedServer => ({
  name: reply.gameServerName,
  nodeName: reply.nodeName,
  address: reply.address,
  addresses: reply.addresses,
  ports: reply.ports,
  labels: stringMapOf(reply.metadata?.labels),
  annotations: new Map(
    Object.entries(reply.metadata?.annotations ?? {}).filter(([key]) => !key.startsWith(RESERVED_PREFIX)),
  ),
  counters: mapOf(reply.counters, ({ count, capacity }) => ({
    count: BigInt(count?.value ?? 0),
    capacity: BigInt(capacity?.value ?? 0),
  })),
  lists: mapOf(reply.lists, ({ values, capacity }) => ({ values, capacity: Number(capacity?.value ?? 0) })),
});
