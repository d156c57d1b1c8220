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
  /** No call is answered with the grant until it is confirmed. */
  readonly holdsReply?: boolean;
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
  /** Absent if they were too large to store, or `holdings` say all that is needed. */
  readonly effects: Effects | undefined;
  /** In milliseconds since the epoch. A grant without stored details has neither this nor `client`. */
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
export const LASTING_REASONS = ['keep_server', 'restored'] as const;

export type LastingReason = (typeof LASTING_REASONS)[number];

/** The ways to undo a grant. A withdrawal and the removal of a duplicate are give-backs. */
export const UNDOINGS = ['release', 'lapse', 'give_back'] as const;

export type Undoing = (typeof UNDOINGS)[number];

/** One stay in Allocated that Usher began, by taking the server from Ready. */
export interface Match {
  /** The client of that call, and its time in milliseconds since the epoch. It is only shown. */
  readonly opener?: { readonly client: string; readonly at: number } | undefined;
  /** All its counters and lists were at zero then. */
  readonly openedEmpty: boolean;
  /** How many of its grants no longer stand. */
  readonly undone: number;
  /** One of those had been answered, or may have been. */
  readonly wasAnswered: boolean;
  /** The labels that the last such grant was waiting for. The game may yet show them. */
  readonly awaitedLabels: readonly Requirement[] | undefined;
  /** What left the server empty. It ends after the quiet time, unless its game objects. */
  readonly ending: Undoing | undefined;
}

/** Who has changed the counters and lists in this match. Each is named by its path under `status`. */
export interface Authorship {
  /** Someone other than Usher has changed the status, or may have. */
  readonly hasGameWritten: boolean;
  /** Also those that were not at zero when Usher took the server. */
  readonly changedByUsher: readonly string[];
  /** Not at zero when someone else last wrote, and not since. */
  readonly shown: readonly string[];
  /** Those that were shown, and that Usher then brought to zero. Players may still be there. */
  readonly zeroed: readonly string[];
  /** The status may come from a backup or a saved copy, and the game has not written since. */
  readonly isUnheard: boolean;
}

/** Top-level fields of each annotation that a later release wrote. They are written back as they are. */
export type UnknownFields = Readonly<Partial<Record<'grants' | 'details' | 'match', object | undefined>>>;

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
  /** The server's last-allocated value at Usher's newest write. */
  readonly stamp: string;
  /** Undefined unless Usher took the server from Ready, and has kept count since. */
  readonly match: Match | undefined;
  readonly keptFor: LastingReason | undefined;
  /** The server's generation as Usher's newest write left it. Undefined if that write did not record it. */
  readonly generation: number | undefined;
  /** A hash of its server's uid. */
  readonly uid: string | undefined;
  readonly authorship: Authorship;
  readonly unknown: UnknownFields;
  readonly keyed: readonly KeyedGrant[];
  /** The newest grant that asked to add or delete each list value, by its hash; and grants undone. Oldest first. */
  readonly touched: readonly (readonly [valueHash: number, serial: number])[];
}
