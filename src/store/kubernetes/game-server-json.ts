import { annotationsOf, ledgerIn, needsAnnotation } from '../../ledger/annotations.js';
import { hashUid } from '../../ledger/hash.js';
import { LEDGER_ANNOTATION } from '../../ledger/ledger-format.js';
import { settingsIn } from '../../model/ending-rule.js';
import {
  CLOSED_ANNOTATION,
  isSameCounter,
  isSameList,
  MAX_LIST_CAPACITY,
  RESERVED_PREFIX,
  type Address,
  type Counter,
  type GameServer,
  type List,
  type Port,
} from '../../model/game-server.js';
import { LAST_APPLIED, mapOf, pathOf, stringMapOf, type KubernetesObject, type Maybe } from './objects.js';

export const ALLOCATOR_MANAGER = 'usher';
export const DEFAULT_CAPACITY = 1000;

/** A number too large for a double arrives as a string; see parseExactJson. */
type Integer = number | string;

export interface GameServerJson extends KubernetesObject {
  readonly spec?: Maybe<{ readonly ports?: Maybe<readonly unknown[]> }>;
  readonly status?: Maybe<{
    readonly state?: string;
    readonly nodeName?: string;
    readonly address?: string;
    readonly addresses?: Maybe<readonly Partial<Address>[]>;
    readonly ports?: Maybe<readonly Partial<Port>[]>;
    readonly counters?: Maybe<Record<string, Maybe<{ count?: Integer; capacity?: Integer }>>>;
    readonly lists?: Maybe<Record<string, Maybe<{ values?: Maybe<string[]>; capacity?: Integer }>>>;
  }>;
}

export const serversPath = (namespace: string, name?: string): string =>
  pathOf('/apis/agones.dev/v1', 'gameservers', namespace, name);

/** Whether the ledger is the one that `kubectl apply` last sent. Each write of Usher's makes the two differ. */
function wasApplied(annotations: Readonly<Record<string, string>>): boolean {
  const applied = annotations[LAST_APPLIED];
  if (!applied?.includes(LEDGER_ANNOTATION)) return false;
  try {
    return (
      (JSON.parse(applied) as KubernetesObject).metadata.annotations?.[LEDGER_ANNOTATION] ===
      annotations[LEDGER_ANNOTATION]
    );
  } catch {
    return false;
  }
}

const isGameServerSet = ({ apiVersion, kind }: { apiVersion: string; kind: string }) =>
  kind === 'GameServerSet' && apiVersion.startsWith('agones.dev/');

const isApply = ({ operation }: { operation?: string }) => operation === 'Apply';

/**
 * Only server-side apply reads managedFields. If they are missing after a plain `kubectl apply`,
 * then `kubectl apply --server-side` takes every field for its own, and removes those that its file leaves out.
 */
function trackingOf({ annotations, managedFields }: GameServerJson['metadata']): GameServer['tracking'] {
  if (annotations?.[LAST_APPLIED] !== undefined) return managedFields ? undefined : 'resume';
  return managedFields?.some(isApply) === false ? 'stop' : undefined;
}

export function decodeGameServer({ metadata, spec, status }: GameServerJson): GameServer {
  const all = metadata.annotations ?? {};
  const annotations = new Map<string, string>();
  for (const [key, value] of Object.entries(all)) {
    if (!key.startsWith(RESERVED_PREFIX)) annotations.set(key, value);
  }
  const uid = metadata.uid ?? '';
  const owner = metadata.ownerReferences?.find(isGameServerSet)?.name;
  const stored = ledgerIn(all);
  // A server that was made from a saved copy has another's ledger.
  const ledger = stored?.uid === undefined || stored.uid === hashUid(uid) ? stored : undefined;
  const { isClosed, endingAnnotations } = settingsIn(all);
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name,
    uid,
    version: metadata.resourceVersion ?? '',
    generation: metadata.generation ?? 1,
    state: status?.state ?? '',
    hasCopiedLedger: ledger !== undefined && wasApplied(all),
    owner,
    // A server without an owner may be applied from a file.
    tracking: owner === undefined ? undefined : trackingOf(metadata),
    isClosed,
    endingAnnotations,
    deleting: Boolean(metadata.deletionTimestamp),
    labels: stringMapOf(metadata.labels),
    annotations,
    nodeName: status?.nodeName ?? '',
    address: status?.address ?? '',
    addresses: status?.addresses?.map(({ type = '', address = '' }) => ({ type, address })) ?? [],
    declaresPorts: Boolean(spec?.ports?.length),
    ports: status?.ports?.map(({ name = '', port = 0 }) => ({ name, port })) ?? [],
    counters: mapOf(status?.counters, (counter) => ({
      count: BigInt(counter?.count ?? 0),
      capacity: BigInt(counter?.capacity ?? DEFAULT_CAPACITY),
    })),
    lists: mapOf(status?.lists, (list) => ({
      values: list?.values ?? [],
      capacity: Number(list?.capacity ?? MAX_LIST_CAPACITY),
    })),
    ledger,
  };
}

// The patch is assembled as text, because JSON.stringify cannot write an int64. All other text goes through it.
const member = (key: string, json: string): string => `${JSON.stringify(key)}:${json}`;
const nested = (key: string, members: readonly string[]): string[] =>
  members.length === 0 ? [] : [member(key, `{${members.join(',')}}`)];

/** An equal value is left out. Its stored form may differ, and writing it would then raise the generation. */
function changed<V>(
  before: ReadonlyMap<string, V>,
  after: ReadonlyMap<string, V>,
  encode: (value: V) => string,
  isSame: (value: V, other: V | undefined) => boolean = Object.is,
) {
  const members: string[] = [];
  for (const [key, value] of after) if (!isSame(value, before.get(key))) members.push(member(key, encode(value)));
  return members;
}

const MANAGED_FIELDS = {
  /** The API server then tracks no later write either, whoever makes it. That spares it two fifths of each. */
  stop: '[{}]',
  /** Any entry will do. */
  resume: JSON.stringify([
    {
      manager: 'usher',
      operation: 'Update',
      apiVersion: 'agones.dev/v1',
      fieldsType: 'FieldsV1',
      fieldsV1: { 'f:metadata': { 'f:annotations': {} } },
    },
  ]),
};

const encodeText = (text: string): string => JSON.stringify(text);
const encodeCounter = ({ count, capacity }: Counter): string => `{"count":${count},"capacity":${capacity}}`;
const encodeList = ({ values, capacity }: List): string => JSON.stringify({ values, capacity });

/** A merge patch from `before` to `after` that applies only to `before`'s version. */
export function encodePatch(before: GameServer, after: GameServer, moreStatus: Record<string, unknown> = {}): string {
  const annotations = changed(before.annotations, after.annotations, encodeText);
  if (after.ledger && after.ledger !== before.ledger) {
    for (const [key, value] of Object.entries(annotationsOf(after.ledger))) {
      const mayBeStored = before.hasCopiedLedger || (before.ledger && needsAnnotation(before.ledger, key));
      if (value !== undefined || mayBeStored) annotations.push(member(key, JSON.stringify(value ?? null)));
    }
  }
  if (after.isClosed !== before.isClosed)
    annotations.push(member(CLOSED_ANNOTATION, after.isClosed ? '"true"' : 'null'));
  const metadata = [
    member('resourceVersion', encodeText(before.version)),
    ...(before.tracking ? [member('managedFields', MANAGED_FIELDS[before.tracking])] : []),
    ...nested('labels', changed(before.labels, after.labels, encodeText)),
    ...nested('annotations', annotations),
  ];
  const status = [
    ...(after.state === before.state ? [] : [member('state', encodeText(after.state))]),
    ...nested('counters', changed(before.counters, after.counters, encodeCounter, isSameCounter)),
    ...nested('lists', changed(before.lists, after.lists, encodeList, isSameList)),
    ...Object.entries(moreStatus).map(([key, value]) => member(key, JSON.stringify(value))),
  ];
  return `{${[...nested('metadata', metadata), ...nested('status', status)].join(',')}}`;
}
