import type { Shortfall, UsherError } from '../allocation/errors.js';
import type { AllocatedServer } from '../allocator/allocator.js';
import type { Dialect } from '../input/field.js';
import { recordOf } from '../kubernetes/objects.js';

/** An allocation.AllocationResponse with every field set. */
export function allocationReply(server: AllocatedServer, source: string, dialect: Dialect): object {
  const int64 = (value: bigint | number) => (dialect === 'protobuf' ? { value: String(value) } : String(value));
  return {
    gameServerName: server.name,
    ports: server.ports,
    address: server.address,
    addresses: server.addresses,
    nodeName: server.nodeName,
    source,
    metadata: { labels: Object.fromEntries(server.labels), annotations: Object.fromEntries(server.annotations) },
    counters: recordOf(server.counters, ({ count, capacity }) => ({ count: int64(count), capacity: int64(capacity) })),
    lists: recordOf(server.lists, ({ values, capacity }) => ({ values, capacity: int64(capacity) })),
  };
}

export const shortfallReply = (shortfall: Shortfall): object => ({
  ...shortfall,
  ruledOut: Object.fromEntries(shortfall.ruledOut),
});

export const ERROR_INFO_TYPE = 'type.googleapis.com/google.rpc.ErrorInfo';

/** One google.rpc.ErrorInfo for each selector that had no match. */
export function errorInfos({ details }: UsherError): object[] {
  return (details.shortfalls ?? []).map(({ selector, matchedLabels, ruledOut }) => ({
    reason: matchedLabels === 0 ? 'LABELS_MATCH_NOTHING' : 'MATCHES_RULED_OUT',
    domain: 'usher.dev',
    metadata: {
      selector,
      matchedLabels: String(matchedLabels),
      ruledOut: JSON.stringify(Object.fromEntries(ruledOut)),
    },
  }));
}
