import { annotationsOf, ledgerIn, needsAnnotation } from '../../ledger/annotations.js';
import { DETAILS_ANNOTATION } from '../../ledger/details-format.js';
import { LEDGER_ANNOTATION } from '../../ledger/ledger-format.js';
import { MATCH_ANNOTATION } from '../../ledger/match-format.js';
import { isPending } from '../../ledger/pending.js';
import {
  MAX_LIST_CAPACITY,
  RESERVED_PREFIX,
  type Address,
  type Counter,
  type GameServer,
  type List,
  type Port,
} from '../../model/game-server.js';
import type { Ledger } from '../../model/ledger-types.js';
import {
  mapOf,
  pathOf,
  stringMapOf,
  type FieldSet,
  type KubernetesObject,
  type Maybe,
  type ObjectMeta,
} from './objects.js';

/** The allocator's name in managedFields. Stored ledgers rely on it. */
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

/** The API server hands a field to whoever changes its value, which reveals a change that nobody watched. */
function isSetElsewhere({ managedFields }: ObjectMeta, isAmong: (fields: FieldSet) => unknown): boolean {
  let hasOwner = false;
  for (const { manager, fieldsV1 } of managedFields ?? []) {
    if (!fieldsV1 || !isAmong(fieldsV1)) continue;
    if (manager === ALLOCATOR_MANAGER) return false;
    hasOwner = true;
  }
  return hasOwner;
}

const hasState = (fields: FieldSet) => fields['f:status']?.['f:state'];
const hasAnnotation = (field: string) => (fields: FieldSet) => fields['f:metadata']?.['f:annotations']?.[field];
const hasLedger = hasAnnotation(`f:${LEDGER_ANNOTATION}`);
const hasDetails = hasAnnotation(`f:${DETAILS_ANNOTATION}`);
const hasMatch = hasAnnotation(`f:${MATCH_ANNOTATION}`);

/** Usher can take the details back only by changing them, and those without confirm rules do no harm. */
const isLedgerSetElsewhere = (metadata: ObjectMeta, ledger: Ledger): boolean =>
  isSetElsewhere(metadata, hasLedger) ||
  isSetElsewhere(metadata, hasMatch) ||
  (ledger.keyed.some(isPending) && isSetElsewhere(metadata, hasDetails));

const isGameServerSet = ({ apiVersion, kind }: { apiVersion: string; kind: string }) =>
  kind === 'GameServerSet' && apiVersion.startsWith('agones.dev/');

export function decodeGameServer({ metadata, spec, status }: GameServerJson): GameServer {
  const annotations = new Map<string, string>();
  for (const [key, value] of Object.entries(metadata.annotations ?? {})) {
    if (!key.startsWith(RESERVED_PREFIX)) annotations.set(key, value);
  }
  const ledger = ledgerIn(metadata.annotations ?? {});
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name,
    uid: metadata.uid ?? '',
    version: metadata.resourceVersion ?? '',
    state: status?.state ?? '',
    stateSetElsewhere: isSetElsewhere(metadata, hasState),
    ledgerSetElsewhere: ledger !== undefined && isLedgerSetElsewhere(metadata, ledger),
    isOwned: metadata.ownerReferences?.some(isGameServerSet) ?? false,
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

function changed<V>(before: ReadonlyMap<string, V>, after: ReadonlyMap<string, V>, encode: (value: V) => string) {
  const members: string[] = [];
  for (const [key, value] of after) if (value !== before.get(key)) members.push(member(key, encode(value)));
  return members;
}

const encodeText = (text: string): string => JSON.stringify(text);
const encodeCounter = ({ count, capacity }: Counter): string => `{"count":${count},"capacity":${capacity}}`;
const encodeList = ({ values, capacity }: List): string => JSON.stringify({ values, capacity });

/** A merge patch from `before` to `after` that applies only to `before`'s version. */
export function encodePatch(before: GameServer, after: GameServer, moreStatus: Record<string, unknown> = {}): string {
  const annotations = changed(before.annotations, after.annotations, encodeText);
  if (after.ledger && after.ledger !== before.ledger) {
    for (const [key, value] of Object.entries(annotationsOf(after.ledger))) {
      const mayBeStored = before.ledgerSetElsewhere || (before.ledger && needsAnnotation(before.ledger, key));
      if (value !== undefined || mayBeStored) annotations.push(member(key, JSON.stringify(value ?? null)));
    }
  }
  const metadata = [
    member('resourceVersion', encodeText(before.version)),
    ...nested('labels', changed(before.labels, after.labels, encodeText)),
    ...nested('annotations', annotations),
  ];
  const status = [
    ...(after.state === before.state ? [] : [member('state', encodeText(after.state))]),
    ...nested('counters', changed(before.counters, after.counters, encodeCounter)),
    ...nested('lists', changed(before.lists, after.lists, encodeList)),
    ...Object.entries(moreStatus).map(([key, value]) => member(key, JSON.stringify(value))),
  ];
  return `{${[...nested('metadata', metadata), ...nested('status', status)].join(',')}}`;
}
