import { REPEAT_HEADER, UNRECORDED_HEADER } from '../../protocol/call-options.js';
import { UsherError } from '../../protocol/errors.js';
import type { AllocationResponse__Output } from '../../protocol/generated/allocation/AllocationResponse.js';
import type { Int64Value__Output } from '../../protocol/generated/google/protobuf/Int64Value.js';
import type { DryRunResponse__Output } from '../../protocol/generated/usher/v1/DryRunResponse.js';
import type { GetCapacityResponse__Output } from '../../protocol/generated/usher/v1/GetCapacityResponse.js';
import type { Grant__Output } from '../../protocol/generated/usher/v1/Grant.js';
import type { ListServersResponse__Output } from '../../protocol/generated/usher/v1/ListServersResponse.js';
import type { Allocation, Capacity, DryRun, Grant, ServerPage, Unanswered } from '../../protocol/types.js';
import { bestDryRun } from '../../routing/dry-runs.js';
import { headerIn, type Answer, type Answers } from './answers.js';
import { shortfallsIn, type Failures } from './cluster-failures.js';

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
export function clusterOf({ cluster, sourceCluster }: Answer<unknown>): { cluster?: string } {
  const name = sourceCluster || cluster;
  return name ? { cluster: name } : {};
}

const decodeAllocation = (wire: AllocationResponse__Output, answer: Answer<unknown>): Allocation => ({
  ...wire,
  ...decodeStatus(wire),
  ...clusterOf(answer),
});

/** A repeat's reply stays equal to the first one, so that flag is not enumerable. */
export function decodeGranted(answer: Answer<AllocationResponse__Output>): Allocation {
  const says = (header: string) => headerIn(answer.headers, header) === 'true';
  const allocation = {
    ...decodeAllocation(answer.reply, answer),
    ...(says(UNRECORDED_HEADER) && { isUnrecorded: true }),
  };
  return says(REPEAT_HEADER) ? Object.defineProperty(allocation, 'isRepeat', { value: true }) : allocation;
}

export function decodeGrant(answer: Answer<Grant__Output> | undefined): Grant {
  if (!answer) throw new UsherError('NOT_FOUND', 'the key holds no grant in any cluster');
  const { allocation, ...facts } = answer.reply;
  if (!allocation) throw new UsherError('INTERNAL', 'the reply names no server');
  return { allocation: decodeAllocation(allocation, answer), ...facts };
}

/** Nothing, if every cluster answered. */
function unansweredIn(named: readonly Unanswered[], failures: Failures = new Map()): { unanswered?: Unanswered[] } {
  const unanswered = [...named, ...Array.from(failures, ([cluster, { message }]) => ({ cluster, cause: message }))];
  return unanswered.length > 0 ? { unanswered } : {};
}

/** A Pod that serves a set names each item's cluster. */
function inCluster<Item extends { cluster: string }>({ cluster, ...item }: Item, answer: Answer<unknown>) {
  return { ...item, ...(cluster ? { cluster } : clusterOf(answer)) };
}

export const decodeServerPage = (answer: Answer<ListServersResponse__Output>): ServerPage => ({
  servers: answer.reply.servers.map(({ closed, emptySince, endsAt, keptBecause, ...server }) => ({
    ...inCluster(server, answer),
    ...decodeStatus(server),
    ...(closed && { closed }),
    ...(emptySince && { emptySince }),
    ...(endsAt && { endsAt }),
    ...(keptBecause && { keptBecause }),
  })),
  nextPageToken: answer.reply.nextPageToken,
  ...unansweredIn(answer.reply.unanswered),
});

/** The match that Allocate would take, and else why no cluster has one. */
export function decodeDryRun({ answers, failures }: Answers<DryRunResponse__Output>): DryRun {
  const missing = unansweredIn(
    answers.flatMap(({ reply }) => reply.unanswered),
    failures,
  );
  const best =
    answers.length + failures.size === 1
      ? answers[0]
      : bestDryRun(answers, true, ({ reply }) => (reply.allocation ? reply.selector : undefined));
  if (best) {
    const { allocation, selector, shortfalls } = best.reply;
    return {
      allocation: allocation ? decodeAllocation(allocation, best) : undefined,
      selector,
      shortfalls,
      ...missing,
    };
  }
  const shortfalls = answers.flatMap(({ cluster, reply }) => shortfallsIn(cluster, reply.shortfalls));
  return { allocation: undefined, selector: '', shortfalls, ...missing };
}

export const decodeCapacity = ({ answers, failures }: Answers<GetCapacityResponse__Output>): Capacity => ({
  fleets: answers.flatMap((answer) =>
    answer.reply.fleets.map(({ draining, demand, ...fleet }) => ({
      ...inCluster(fleet, answer),
      ...(draining && { draining }),
      ...(demand && { demand }),
    })),
  ),
  peers: answers.flatMap(({ reply }) => reply.peers),
  ...unansweredIn(
    answers.flatMap(({ reply }) => reply.unanswered),
    failures,
  ),
});
