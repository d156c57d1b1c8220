import { REPEAT_HEADER, UNRECORDED_HEADER } from '../../protocol/call-options.js';
import type { ReplyOf } from '../../protocol/calls.js';
import { UsherError } from '../../protocol/errors.js';
import type { AllocationResponse__Output } from '../../protocol/generated/allocation/AllocationResponse.js';
import type { Int64Value__Output } from '../../protocol/generated/google/protobuf/Int64Value.js';
import type { Allocation, Capacity, DryRun, Grant, ServerPage, Unanswered } from '../../protocol/types.js';
import type { Answer } from '../../routing/cluster.js';
import { headerIn, type PodAnswer } from './answers.js';

const mapValues = <V, W>(record: Record<string, V>, convert: (value: V) => W): Record<string, W> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, convert(value)]));
const unwrap = (wrapped: Int64Value__Output | null): bigint => BigInt(wrapped?.value ?? 0);

/** JSON.stringify throws on a bigint. These come out as strings, as they do over REST. */
function toJSON(this: Record<string, unknown>) {
  return mapValues(this, (value) => (typeof value === 'bigint' ? String(value) : value));
}
const forJson = <T extends object>(status: T): T => Object.defineProperty(status, 'toJSON', { value: toJSON });

const decodeStatus = ({
  metadata,
  counters,
  lists,
}: Pick<AllocationResponse__Output, 'metadata' | 'counters' | 'lists'>) => ({
  metadata: metadata ?? { labels: {}, annotations: {} },
  counters: mapValues(counters, ({ count, capacity }) => forJson({ count: unwrap(count), capacity: unwrap(capacity) })),
  lists: mapValues(lists, ({ values, capacity }) => forJson({ values, capacity: unwrap(capacity) })),
});

/** Nothing, for an allocator that sends no name. */
export const clusterOf = ({ cluster }: { cluster: string }): { cluster?: string } => (cluster ? { cluster } : {});

const decodeAllocation = (wire: AllocationResponse__Output, answer: Answer<unknown>): Allocation => ({
  ...wire,
  ...decodeStatus(wire),
  ...clusterOf(answer),
});

export const marksOn = ({ headers }: PodAnswer<unknown>) => ({
  isRepeat: headerIn(headers, REPEAT_HEADER) === 'true',
  isUnrecorded: headerIn(headers, UNRECORDED_HEADER) === 'true',
});

/** A repeat's reply stays equal to the first one, so that flag is not enumerable. */
export function decodeGranted(answer: PodAnswer<AllocationResponse__Output>): Allocation {
  const { isRepeat, isUnrecorded } = marksOn(answer);
  const allocation = { ...decodeAllocation(answer.reply, answer), ...(isUnrecorded && { isUnrecorded }) };
  return isRepeat ? Object.defineProperty(allocation, 'isRepeat', { value: true }) : allocation;
}

export function decodeGrant(answer: Answer<ReplyOf<'GetGrant'>>): Grant {
  const { allocation, ...facts } = answer.reply;
  if (!allocation) throw new UsherError('INTERNAL', 'the reply names no server');
  return { allocation: decodeAllocation(allocation, answer), ...facts };
}

/** Nothing, if every cluster answered. */
const unansweredIn = ({ unanswered }: { unanswered: Unanswered[] }) => (unanswered.length > 0 ? { unanswered } : {});

export const decodeServerPage = (answer: Answer<ReplyOf<'ListServers'>>): ServerPage => ({
  servers: answer.reply.servers.map(({ cluster, closed, emptySince, endsAt, keptBecause, details, ...server }) => ({
    ...server,
    ...clusterOf(cluster ? { cluster } : answer),
    ...decodeStatus(server),
    ...(closed && { closed }),
    ...(emptySince && { emptySince }),
    ...(endsAt && { endsAt }),
    ...(keptBecause && { keptBecause }),
    ...(details && { details }),
  })),
  nextPageToken: answer.reply.nextPageToken,
  ...unansweredIn(answer.reply),
});

export function decodeDryRun(answer: Answer<ReplyOf<'DryRun'>>): DryRun {
  const { allocation, selector, shortfalls } = answer.reply;
  const decoded = allocation ? decodeAllocation(allocation, answer) : undefined;
  return { allocation: decoded, selector, shortfalls, ...unansweredIn(answer.reply) };
}

export const decodeCapacity = (answer: Answer<ReplyOf<'GetCapacity'>>): Capacity => ({
  fleets: answer.reply.fleets.map(({ cluster, draining, demand, freeSeats, ...fleet }) => ({
    ...fleet,
    ...clusterOf(cluster ? { cluster } : answer),
    ...(draining && { draining }),
    ...(demand && { demand }),
    ...(Object.keys(freeSeats).length > 0 && { freeSeats }),
  })),
  peers: answer.reply.peers,
  ...(answer.reply.clusters.some(({ name, region, priority }) => region !== name || priority !== 0) && {
    clusters: answer.reply.clusters,
  }),
  ...unansweredIn(answer.reply),
});
