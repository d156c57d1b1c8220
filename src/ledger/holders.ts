// A holder names one call that has been, or is about to be, answered with a keyed grant.
import type { KeyedGrant } from '../model/ledger-types.js';
import type { CallOptions } from '../model/request.js';
import { MOST_REPLACED } from '../protocol/call-options.js';
import { hashCallId } from './hash.js';

/**
 * A key's first call is answered before anyone can know whether its grant is a duplicate. So it holds the grant twice,
 * the second time with this ending.
 */
const ANSWERED = '!';
/** Added by Confirm, beside the permanent holder that a look-up adds too. */
export const CONFIRMER = '+';
const SHORT_HASH_LENGTH = 6;
const REPLACED_PARTS = /~[^~@!]*/g;

const shortHash = (id: string) => hashCallId(id).slice(0, SHORT_HASH_LENGTH);
const originPart = (originId: string) => `@${shortHash(originId)}`;

/** `name` is unique among all replicas' holders. The ids let the caller withdraw the call. */
export function holderFor(name: string, { callId, originId, replaces = [] }: CallOptions): string {
  const replaced = replaces.slice(-MOST_REPLACED).map((id) => `~${shortHash(id)}`);
  return `${callId ? hashCallId(callId) : ''}${name}${replaced.join('')}${originId ? originPart(originId) : ''}`;
}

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

/** The grant's calls, and the hashes of the ids that they are withdrawing from other clusters. */
export const callsAndReplaced = (record: KeyedGrant) => ({
  calls: callsHolding(record).map((holder) => holder.replace(REPLACED_PARTS, '')),
  replaces: callsHolding(record).flatMap((holder) => holder.match(REPLACED_PARTS)?.map((part) => part.slice(1)) ?? []),
});

export const wasConfirmedByCall = ({ holders }: KeyedGrant): boolean => holders.includes(CONFIRMER);
