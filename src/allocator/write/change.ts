import type { StringMap } from '../../base/collections.js';
import type { UsherError } from '../../protocol/errors.js';
import type { Write } from '../../ledger/grants.js';
import type { GameServer } from '../../model/game-server.js';
import type { Metadata } from '../../model/request.js';
import type { Forecast } from '../overload/admission.js';
import type { Phase } from '../stopwatch.js';

export interface Applied {
  readonly server: GameServer;
}

/** The order in which writes get their turns: those that keep a match from being lost, those that are owed, new grants. */
export const URGENCIES = ['saves', 'tidies', 'opens'] as const;
export type Urgency = (typeof URGENCIES)[number];

/** Something to do to one server: a grant, a pin, a confirmation or a release. Several may share a write. */
export interface Change<T extends Applied = Applied> {
  /** Pure, and run again for each attempt. Undefined if the change does not apply to this server. */
  apply(server: GameServer, write: Write): T | undefined;
  readonly metadata?: Metadata;
  readonly alone?: boolean;
  readonly urgency: Urgency;
  /** Absent if the change is always wanted. */
  readonly requester?: Requester;
}

/** Whoever wants a change, such as a call. */
interface Requester {
  /** Asked before each attempt. */
  isLive(): boolean;
  /** The time that it allows in all. */
  readonly allowsMs?: number;
  /** Told what lies ahead, only while nothing of the change can have been stored. The requester may stop wanting it. */
  expect?(forecast: Forecast, cause?: string): void;
  /** The write will not land before `until`. The requester may stop wanting it. */
  delayed?(error: UsherError, until: number): void;
  enter?(phase: Phase): void;
}

export type ChangeResult<T extends Applied = Applied> =
  /** Stored, at `version` or before. `isRecorded` is false if the ledger was not stored with it. */
  | { readonly kind: 'written'; readonly applied: T; readonly version: string; readonly isRecorded: boolean }
  /** It may have been stored, and nothing can tell any more. */
  | { readonly kind: 'untraceable' }
  /** Not stored, because it does not apply to the server. */
  | { readonly kind: 'void' }
  /** Not stored, because the server changed first. */
  | { readonly kind: 'lost' }
  | { readonly kind: 'failed'; readonly error: UsherError; readonly shared: boolean };

export const MAX_CHANGES_PER_WRITE = 128;

function agrees(seen: Map<string, string>, wanted: StringMap | undefined): boolean {
  for (const [key, value] of wanted ?? []) {
    if ((seen.get(key) ?? value) !== value) return false;
    seen.set(key, value);
  }
  return true;
}

/** How many of the first changes can share a write. The game must get to see every metadata value. */
export function countSharing(changes: readonly { readonly change: Change }[]): number {
  const labels = new Map<string, string>();
  const annotations = new Map<string, string>();
  let count = 0;
  for (const { change } of changes) {
    if (change.alone) return Math.max(count, 1);
    if (!agrees(labels, change.metadata?.labels) || !agrees(annotations, change.metadata?.annotations)) break;
    if (++count === MAX_CHANGES_PER_WRITE) break;
  }
  return count;
}
