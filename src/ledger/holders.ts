// A holder names one call that has been, or is about to be, answered with a keyed grant.
import type { KeyedGrant } from '../model/ledger-types.js';
import type { CallOptions } from '../model/request.js';
import { hashCallId } from './hash.js';

/**
 * A key's first call is answered before anyone can know whether its grant is a duplicate. So it holds the grant twice,
 * the second time with this ending.
 */
const ANSWERED = '!';
const ORIGIN_HASH_LENGTH = 6;

const originPart = (originId: string) => `@${hashCallId(originId).slice(0, ORIGIN_HASH_LENGTH)}`;

/** `name` is unique among all replicas' holders. The ids let the caller withdraw the call. */
export const holderFor = (name: string, { callId, originId }: CallOptions): string =>
  `${callId ? hashCallId(callId) : ''}${name}${originId ? originPart(originId) : ''}`;

export const openingHolders = (holder: string, isFirst: boolean): string[] =>
  isFirst ? [holder, holder + ANSWERED] : [holder];

const callOf = (holder: string) => (holder.endsWith(ANSWERED) ? holder.slice(0, -ANSWERED.length) : holder);

/** One holder for each call. */
export const callsHolding = ({ holders }: KeyedGrant): string[] => [...new Set(holders.map(callOf))];

export const holdersBesides = ({ holders }: KeyedGrant, holder: string): string[] =>
  holders.filter((each) => callOf(each) !== holder);

/** A call that was marked as its key's first holds it, so it stands even as a duplicate. */
export const isMarkedFirst = ({ holders }: KeyedGrant): boolean => holders.some((each) => each.endsWith(ANSWERED));

/** The holders of the calls that carried this as their call id or origin id. */
export const holdersWithId = (record: KeyedGrant, id: string): string[] =>
  callsHolding(record).filter((holder) => holder.startsWith(hashCallId(id)) || holder.endsWith(originPart(id)));
