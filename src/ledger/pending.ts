import type { GameServer, List } from '../model/game-server.js';
import { matchesLabels, type Requirement } from '../model/labels.js';
import type { Marked, ConfirmRule, KeyedGrant } from '../model/ledger-types.js';
import type { Actions, CallOptions } from '../model/request.js';
import { markOf } from './hash.js';
import { counterBytes, holdingsBytes, markedBytes, textBytes } from './holdings.js';

/** A lapse comes no sooner than this after its deadline, because the Agones sidecar writes late. */
export const LAPSE_GRACE_MS = 2000;
export const MOST_PENDING = 256;
/** For the holdings and confirm rules of a server's grants, but for confirmed ones whose values are listed. */
export const MAX_DETAIL_BYTES = 48 * 1024;
/** In `awaited`, a player who has arrived, and whom a later grant has put on the list again. */
export const ARRIVED = '';

export const isPending = ({ pending }: KeyedGrant): boolean => pending !== undefined && !pending.isMet;

export const awaitedLabels = (record: KeyedGrant): ConfirmRule['labels'] =>
  isPending(record) ? record.pending?.labels : undefined;

/** In milliseconds since the epoch. */
export const deadlineOf = ({ pending, grantedAt = 0 }: KeyedGrant): number => grantedAt + (pending?.withinMs ?? 0);

const marksByList = new WeakMap<List, ReadonlySet<string>>();

const NO_MARKS: ReadonlySet<string> = new Set();

export function marksIn(list: List | undefined): ReadonlySet<string> {
  if (!list) return NO_MARKS;
  let marks = marksByList.get(list);
  if (!marks) marksByList.set(list, (marks = new Set(list.values.map(markOf))));
  return marks;
}

/** The awaited values that the game has not deleted yet. */
export function absentees({ lists }: GameServer, awaited: Marked): string[] {
  const marks = marksIn(lists.get(awaited.list));
  return awaited.marks.filter((mark) => marks.has(mark));
}

export function hasArrivals(server: GameServer, { pending, keyHash, serial }: KeyedGrant): boolean {
  if (!pending?.awaited || absentees(server, pending.awaited).length === pending.awaited.marks.length) return false;
  // A duplicate awaits the same players as the key's first grant, which is the one that they came for.
  return !server.ledger?.keyed.some((other) => other.keyHash === keyHash && other.serial < serial);
}

export const isConfirmedByGame = (server: GameServer, { labels, awaited }: ConfirmRule): boolean =>
  (labels !== undefined && matchesLabels(labels, server.labels)) ||
  (awaited !== undefined && absentees(server, awaited).length === 0);

/** The confirm rule of a call's grant, if it is pending on `granted`, the server as that grant leaves it. */
export function confirmRuleFor(granted: GameServer, { lists }: Actions, options: CallOptions): ConfirmRule | undefined {
  const { confirmWithinMs: withinMs, confirmLabels: labels, confirmList: list } = options;
  if (withinMs === undefined) return undefined;
  const asked = list === undefined ? undefined : { list, marks: [...new Set(lists.get(list)?.add)].map(markOf) };
  const awaited = asked && { ...asked, marks: absentees(granted, asked) };
  const rule = { withinMs: Math.ceil(withinMs), labels, awaited, holdsReply: options.replyWhen !== undefined };
  return isConfirmedByGame(granted, rule) ? undefined : rule;
}

function ruleBytes(labels: readonly Requirement[] = [], list = '', values = 0): number {
  let bytes = 24 + markedBytes(list, values);
  for (const each of labels) bytes += textBytes(each.key) + textBytes([each.operator, ...each.values].join('   ')) + 6;
  return bytes;
}

export const detailBytes = ({ holdings, pending }: KeyedGrant): number =>
  (holdings ? holdingsBytes(holdings) : 0) +
  (pending ? ruleBytes(pending.labels, pending.awaited?.list, pending.awaited?.marks.length) : 0);

/** The most that `detailBytes` can be for a call's new grant. */
export function detailBytesAtMost({ counters, lists }: Actions, { confirmLabels, confirmList }: CallOptions): number {
  let bytes = 20 + ruleBytes(confirmLabels, confirmList, lists.get(confirmList ?? '')?.add.length);
  for (const counter of counters.keys()) bytes += counterBytes(counter) + textBytes(counter) * lists.size;
  for (const [list, { add }] of lists) bytes += markedBytes(list, add.length) + markedBytes(list, 0);
  return bytes;
}

/** Pending grants are never forgotten, so a server takes only so many. */
export function hasRoomForPending({ ledger }: GameServer, bytes: number): boolean {
  const pending = ledger?.keyed.filter(isPending) ?? [];
  const used = pending.reduce((sum, each) => sum + detailBytes(each), 0);
  return pending.length < MOST_PENDING && used + bytes <= MAX_DETAIL_BYTES;
}
