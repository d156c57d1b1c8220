import type { StringMap } from '../base/collections.js';
import type { Ledger } from './ledger-types.js';

export const FLEET_LABEL = 'agones.dev/fleet';
export const LAST_ALLOCATED = 'agones.dev/last-allocated';
export const RESERVED_PREFIX = 'usher.dev/';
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

/** The parts of a GameServer that allocation reads. Values are never changed in place. */
export interface GameServer {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly version: string;
  readonly state: string;
  /** The store knows that the last change of state was not an allocator write of Usher's. */
  readonly stateSetElsewhere: boolean;
  /** The store knows that someone else has written Usher's annotations, as `kubectl apply` of a saved object does. */
  readonly ledgerSetElsewhere: boolean;
  /** A GameServerSet will replace it once it has ended. */
  readonly isOwned: boolean;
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

export const PREFERRED_ADDRESS_TYPES = ['ExternalDNS', 'ExternalIP', 'InternalDNS', 'InternalIP'];

/** The one of a Node's addresses that players are given. */
export const bestAddress = (addresses: readonly Address[]): string | undefined =>
  PREFERRED_ADDRESS_TYPES.flatMap((wanted) => addresses.filter(({ type }) => type === wanted))[0]?.address;

export const isReachable = (server: GameServer): boolean =>
  server.address !== '' && (server.ports.length > 0 || !server.declaresPorts);

/** Without either, a game has no way to show who is on its server. */
export const hasCountersOrLists = ({ counters, lists }: GameServer): boolean => counters.size + lists.size > 0;

export const roomInCounter = (counter: Counter): bigint => counter.capacity - counter.count;

export const roomInList = (list: List): bigint => BigInt(list.capacity - list.values.length);

/** Resource versions are decimal numbers that may not fit a double. */
export const isNewer = (version: string, than: string): boolean =>
  version.length === than.length ? version > than : version.length > than.length;
