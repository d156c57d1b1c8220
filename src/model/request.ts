import type { StringMap } from '../base/collections.js';
import { FORWARDED_RULES, MATCH_RULES, type CALL_OPTIONS, type OptionName } from '../protocol/call-options.js';
import type { RegionPings } from '../protocol/pings.js';
import { FLEET_LABEL } from './game-server.js';
import type { Requirement } from './labels.js';

/** Inclusive. */
export interface Range {
  readonly min: bigint;
  readonly max: bigint | undefined;
}

export interface CounterBounds {
  readonly count: Range;
  readonly available: Range;
}

export interface ListBounds {
  readonly contains: string | undefined;
  readonly available: Range;
}

export interface Selector {
  /** The request field that it came from, for messages. */
  readonly field: string;
  readonly state: 'Ready' | 'Allocated';
  readonly labels: readonly Requirement[];
  readonly counters: ReadonlyMap<string, CounterBounds>;
  readonly lists: ReadonlyMap<string, ListBounds>;
}

/** Bounds the work of finding which Fleet a call was for. */
export const SELECTORS_CONSIDERED = 12;
const NAMES_CONSIDERED = 16;

/** The first few Fleets that a selector names, or undefined if it chooses by other labels alone. */
export function fleetsNamedBy({ labels }: Selector): string[] | undefined {
  const named = labels.find(({ key, operator }) => key === FLEET_LABEL && operator === 'In');
  return named && [...named.values].slice(0, NAMES_CONSIDERED);
}

export interface Priority {
  readonly type: 'Counter' | 'List';
  readonly key: string;
  readonly order: 'Ascending' | 'Descending';
}

export interface CounterAction {
  readonly capacity: bigint | undefined;
  /** Negative for Decrement. */
  readonly change: bigint | undefined;
}

export interface ListAction {
  readonly capacity: bigint | undefined;
  readonly add: readonly string[];
  readonly remove: readonly string[];
}

export interface Actions {
  readonly counters: ReadonlyMap<string, CounterAction>;
  readonly lists: ReadonlyMap<string, ListAction>;
}

export interface Metadata {
  readonly labels: StringMap;
  readonly annotations: StringMap;
}

export type Scheduling = 'Packed' | 'Distributed';

/** A validated request. Maps are sorted by key, so that equal requests look equal. */
export interface AllocationRequest {
  readonly namespace: string;
  readonly selectors: readonly Selector[];
  readonly scheduling: Scheduling;
  readonly priorities: readonly Priority[];
  readonly metadata: Metadata;
  /** "metadata" or "metaPatch", for messages. */
  readonly metadataField: string;
  readonly actions: Actions;
  /** Set when the caller asked for multi-cluster allocation. */
  readonly policySelector: readonly Requirement[] | undefined;
}

/** A validated ListServers request. */
export interface ServerFilter {
  readonly namespace: string;
  readonly name?: string | undefined;
  readonly nodeName?: string | undefined;
  readonly labels: readonly Requirement[];
  readonly state: string | undefined;
  readonly listed: { readonly list: string; readonly value: string } | undefined;
  /** In milliseconds since the epoch. */
  readonly allocatedBefore: number | undefined;
  readonly pageSize: number;
  /** The name at which the page before ended. */
  readonly after: string;
}

/** A measure of the memory that a request holds: a term for each selector, label, bound and action, or ten values. */
export function termsIn({ selectors, actions, metadata }: AllocationRequest): number {
  let terms = actions.counters.size + actions.lists.size;
  let values = metadata.labels.size + metadata.annotations.size;
  for (const { labels, counters, lists } of selectors) {
    terms += 1 + labels.length + counters.size + lists.size;
    for (const each of labels) values += each.values.size;
  }
  for (const { add, remove } of actions.lists.values()) values += add.length + remove.length;
  return terms + Math.floor(values / 10);
}

/** Each kind of option, once it has been read. */
export interface OptionValues {
  key: string;
  moment: 'confirmed';
  duration: number;
  boolean: boolean;
  selector: readonly Requirement[];
  names: readonly string[];
  count: number;
  pings: RegionPings;
  ping: number;
}

/** What a caller asks for through headers. */
export type CallOptions = {
  readonly [Name in OptionName]?: OptionValues[(typeof CALL_OPTIONS)[Name]['kind']] | undefined;
};

/** Names one server, or all of a namespace's on one Node. */
export interface Closing {
  readonly namespace: string;
  readonly target: { readonly server: string } | { readonly node: string };
  /** False opens them again. */
  readonly isClosed: boolean;
}

/** The options that decide which servers match, where they ask for anything. */
export const matchOptionsIn = (options: CallOptions): [OptionName, NonNullable<CallOptions[OptionName]>][] =>
  MATCH_RULES.flatMap(([name]) => (options[name] ? [[name, options[name]]] : []));

/** The options that other clusters are told. */
export const forwardedOptionsIn = (options: CallOptions): [OptionName, NonNullable<CallOptions[OptionName]>][] =>
  FORWARDED_RULES.flatMap(([name]) => (options[name] ? [[name, options[name]]] : []));

/** Text that is equal exactly when the values are. */
export const fingerprint = (value: unknown): string =>
  JSON.stringify(value, (_key, part: unknown) =>
    typeof part === 'bigint' ? String(part) : part instanceof Map || part instanceof Set ? [...part] : part,
  );
