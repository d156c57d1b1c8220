import type { StringMap } from '../base/collections.js';
import type { Ledger } from './ledger-types.js';

export const FLEET_LABEL = 'agones.dev/fleet';
export const LAST_ALLOCATED = 'agones.dev/last-allocated';
export const RESERVED_PREFIX = 'usher.dev/';
export const CLOSED_ANNOTATION = 'usher.dev/closed';
export const MAX_LIST_CAPACITY = 1000;

export interface Counter {
  readonly count: bigint;
  readonly capacity: bigint;
}

export interface List {
  readonly values: readonly string[];
  readonly capacity: number;
}

export interface Port {
  readonly name: string;
  readonly port: number;
}

export interface Address {
  readonly type: string;
  readonly address: string;
}

/** `usher.dev/players` and `usher.dev/empty-for` of a Fleet or of a GameServer, as they were written. */
export interface EndingAnnotations {
  readonly players: string | undefined;
  readonly emptyFor: string | undefined;
}

/** The parts of a GameServer that allocation reads. Values are never changed in place. */
export interface GameServer {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly version: string;
  /** It rises by one with each write that changes more than labels and annotations. */
  readonly generation: number;
  readonly state: string;
  /** Someone else has written Usher's annotations, as `kubectl apply` of a saved object does. */
  readonly hasCopiedLedger: boolean;
  /** The GameServerSet that will replace it once it has ended. */
  readonly owner: string | undefined;
  /** What the next write must do to the API server's record of who wrote each field. */
  readonly tracking?: 'stop' | 'resume' | undefined;
  /** It matches no selector. */
  readonly isClosed: boolean;
  readonly endingAnnotations: EndingAnnotations | undefined;
  readonly deleting: boolean;
  readonly labels: StringMap;
  /** Without Usher's own. */
  readonly annotations: StringMap;
  readonly nodeName: string;
  readonly address: string;
  readonly addresses: readonly Address[];
  readonly declaresPorts: boolean;
  readonly ports: readonly Port[];
  readonly counters: ReadonlyMap<string, Counter>;
  readonly lists: ReadonlyMap<string, List>;
  readonly ledger: Ledger | undefined;
}

export interface ClusterNode {
  readonly name: string;
  readonly labels: StringMap;
  readonly ready: boolean;
  readonly cordoned: boolean;
  readonly taintKeys?: readonly string[] | undefined;
}

export const idOf = ({ namespace, name }: { namespace: string; name: string }): string => `${namespace}/${name}`;

/** It changes with each allocation, by any allocator. */
export const stampOf = ({ annotations }: GameServer): string | undefined => annotations.get(LAST_ALLOCATED);

export const PREFERRED_ADDRESS_TYPES = ['ExternalDNS', 'ExternalIP', 'InternalDNS', 'InternalIP'];

/** The one of a Node's addresses that players are given. */
export const bestAddress = (addresses: readonly Address[]): string | undefined =>
  PREFERRED_ADDRESS_TYPES.flatMap((wanted) => addresses.filter(({ type }) => type === wanted))[0]?.address;

export const isReachable = (server: GameServer): boolean =>
  server.address !== '' && (server.ports.length > 0 || !server.declaresPorts);

/** Without either, a game has no way to show who is on its server. */
export const hasCountersOrLists = ({ counters, lists }: GameServer): boolean => counters.size + lists.size > 0;

export const isSameCounter = (a: Counter, b: Counter | undefined): boolean =>
  a.count === b?.count && a.capacity === b.capacity;

export const isSameList = (a: List, b: List | undefined): boolean =>
  a === b ||
  (a.capacity === b?.capacity &&
    a.values.length === b.values.length &&
    a.values.every((value, at) => value === b.values[at]));

/** The counters and lists that differ in `after`, each by its path under `status`. */
export function changedPaths(before: GameServer, after: GameServer): string[] {
  const paths: string[] = [];
  for (const [name, counter] of after.counters)
    if (!isSameCounter(counter, before.counters.get(name))) paths.push(`counters.${name}`);
  for (const [name, list] of after.lists) if (!isSameList(list, before.lists.get(name))) paths.push(`lists.${name}`);
  return paths;
}

/** The paths of the counters above zero, and of the lists that have values. */
export function filledPaths({ counters, lists }: GameServer): string[] {
  const paths: string[] = [];
  for (const [name, { count }] of counters) if (count !== 0n) paths.push(`counters.${name}`);
  for (const [name, { values }] of lists) if (values.length > 0) paths.push(`lists.${name}`);
  return paths;
}

/** A name stands for the counter and for the list that have it. */
export const pathsNamed = (names: Iterable<string>): string[] =>
  [...names].flatMap((name) => [`counters.${name}`, `lists.${name}`]);

export const generationAfter = (before: GameServer, after: GameServer): number =>
  before.generation + Number(before.state !== after.state || changedPaths(before, after).length > 0);

export const roomInCounter = (counter: Counter): bigint => counter.capacity - counter.count;

export const roomInList = (list: List): bigint => BigInt(list.capacity - list.values.length);

/** Resource versions are decimal numbers that may not fit a double. */
export const isNewer = (version: string, than: string): boolean =>
  version.length === than.length ? version > than : version.length > than.length;
