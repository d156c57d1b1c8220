// What Usher records on a GameServer. The rules that change it, and its stored form, are in src/ledger.
import type { Requirement } from './labels.js';

/** What a call really changed, which is what giving it back reverses. */
export interface Effects {
  readonly counts: readonly (readonly [counter: string, change: bigint])[];
  readonly lists: readonly (readonly [list: string, added: readonly string[], removed: readonly string[]])[];
}

/** Values of one list, each by its mark. */
export interface Marked {
  readonly list: string;
  readonly marks: readonly string[];
}

export interface AddedValues extends Marked {
  /** Each of these counters falls by one for each value that is really removed. */
  readonly tied: readonly string[];
}

/** What a release undoes. Unlike a grant's effects, it changes as other grants come and go. */
export interface Holdings {
  /** Changes to counters that are tied to no list. */
  readonly counts: Effects['counts'];
  readonly added: readonly AddedValues[];
  /** Values that it asked for and found there. It takes them over if the grant that added them is released first. */
  readonly shared: readonly Marked[];
  /** Values that it added, and that a later call without a key asked for. They stay. */
  readonly handedOver: readonly Marked[];
  /** It deleted values too. Only its effects name them. */
  readonly hasDeleted: boolean;
}

/** What keeps a grant from lapsing. */
export interface ConfirmRule {
  readonly withinMs: number;
  readonly labels?: readonly Requirement[] | undefined;
  readonly awaited?: Marked | undefined;
  /** The game has been seen to confirm it. The next write stores that, by leaving the rule out. */
  readonly isMet?: boolean;
}

/** A grant that was made under an idempotency key. */
export interface KeyedGrant {
  readonly serial: number;
  readonly keyHash: string;
  readonly requestHash: string;
  /** The calls that have been, or are about to be, answered with it. It is given back when the last one lets go. */
  readonly holders: readonly string[];
  /** Absent if they were too large to store. */
  readonly effects: Effects | undefined;
  /** In milliseconds since the epoch. An older replica's grant has neither this nor `client`. */
  readonly grantedAt?: number | undefined;
  readonly client?: string | undefined;
  /** Absent where `effects` say the same. */
  readonly holdings?: Holdings | undefined;
  /** Absent once its confirmation is stored. */
  readonly pending?: ConfirmRule | undefined;
  /** The players who never arrived, where others did. `values` is empty if there was no room for them. */
  readonly lapsed?: { readonly count: number; readonly values: readonly string[] } | undefined;
}

/** Each of these keeps a server for the rest of its match. */
export const LASTING_REASONS = ['keep_server', 'clipped', 'restored'] as const;

export type LastingReason = (typeof LASTING_REASONS)[number];

/** One stay in Allocated that Usher began, by taking the server from Ready. */
export interface Match {
  /** `occupancyOf` the server at that moment. Undefined if an earlier release took it. */
  readonly opening: string | undefined;
  /** How many of its grants no longer stand. One that an earlier release undid is not counted, and so seems to stand. */
  readonly undone: number;
  /** One of those had been answered, or may have been. */
  readonly wasAnswered: boolean;
  readonly keptFor: LastingReason | undefined;
}

/** Usher's record on a GameServer, written in the same patch as each change. See docs/ledger.md. */
export interface Ledger {
  /** Tells this ledger from an earlier one that was lost, whose serials would otherwise be mistaken for its own. */
  readonly origin: string;
  /** Each recent replica's newest write, newest first. A replica has one write in doubt on a server at most. */
  readonly writers: readonly (readonly [replica: string, write: number])[];
  /** Grants are numbered from 1; this is the newest. */
  readonly serial: number;
  /** Grants up to this serial ended when the server left Allocated. */
  readonly ended: number;
  /** Usher took the server from Ready, and it has not been seen to leave Allocated since. */
  readonly opened: boolean;
  /** Someone else allocated the server after the grants up to this serial. */
  readonly overtaken: number;
  /** Grants up to this serial may belong to an earlier match, so undoing one never ends the server. */
  readonly doubted: number;
  /** The last-allocated value of Usher's newest grant. */
  readonly stamp: string;
  /** Undefined unless Usher took the server from Ready, and has kept count since. */
  readonly match: Match | undefined;
  readonly keyed: readonly KeyedGrant[];
  /** The newest grant that asked to add or delete each list value, by its hash; and grants undone. Oldest first. */
  readonly touched: readonly (readonly [valueHash: number, serial: number])[];
}
