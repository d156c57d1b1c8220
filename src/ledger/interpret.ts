// Other writers never update the ledger. This adds what their changes mean for it.
import { hasCountersOrLists, stampOf, type GameServer } from '../model/game-server.js';
import type { Ledger } from '../model/ledger-types.js';
import { authorshipIn } from './authorship.js';
import { hasValuesListed } from './keyed-records.js';
import { endGrantsThrough, inUse, mayFollow } from './ledger.js';
import { asRestored } from './match.js';
import { hasArrivals, isConfirmedByGame, isPending } from './pending.js';

/** Out of Allocated, and back. */
const WRITES_TO_REUSE = 2;

/** Marks the pending grants that the game confirms in this version, or that were confirmed in an earlier one. */
function noteConfirmations(server: GameServer, ledger: Ledger, known: Ledger | undefined): Ledger {
  if (!ledger.keyed.some(isPending)) return ledger;
  const confirmed = new Set(known?.keyed.filter((record) => !isPending(record)).map(({ serial }) => serial));
  const keyed = ledger.keyed.map((record) => {
    const { pending, serial } = record;
    const isMet = pending && (confirmed.has(serial) || isConfirmedByGame(server, pending));
    if (!isMet) return record;
    // Labels show that a map has loaded, but not that anyone was told of the server.
    return { ...(hasArrivals(server, record) ? inUse(record) : record), pending: { ...pending, isMet } };
  });
  return { ...ledger, keyed };
}

/** Whether the server may have been Ready, and been allocated by someone else, since `previous` and since Usher's write. */
export function mayHideReuse(server: GameServer, previous: GameServer | undefined): boolean {
  const { ledger, generation } = server;
  if (!ledger) return false;
  const stamp = stampOf(server);
  const since = Math.max(previous?.generation ?? -Infinity, ledger.generation ?? -Infinity);
  const isStampNew = stamp !== ledger.stamp && !(previous && stamp === stampOf(previous));
  // Without counters and lists, there is little else to change than the state.
  const isBare = !hasCountersOrLists(server) && ledger.generation !== undefined;
  return (isStampNew || isBare) && generation - since >= WRITES_TO_REUSE;
}

/**
 * Of a server that may have been reused. A key that outlives its match leads to a stranger's, so the grants end unless
 * something speaks for them: their players are still listed, or this match was known to have other allocators.
 */
const seemsReused = (server: GameServer, { opened, overtaken, ended, keyed }: Ledger): boolean =>
  !hasCountersOrLists(server) ||
  (opened && overtaken <= ended && !keyed.some((record) => hasValuesListed(server, record)));

/** Whether the ledger lacks a write that an earlier version's had. */
export function hasGoneBack(server: GameServer, previous: Ledger | undefined): boolean {
  const [replica = '', number = 0] = previous?.writers[0] ?? [];
  return number > 0 && previous?.origin === server.ledger?.origin && !mayFollow(server, { replica, number });
}

/**
 * In place of an old copy that someone else has written back. The counters and lists may have gone back with it, so
 * what was known stands, but nothing lapses and the server is kept. If nothing was known, the copy's grants have ended.
 */
function insteadOfCopy(copy: Ledger, previous: Ledger | undefined): Ledger {
  if (previous?.origin !== copy.origin) return endGrantsThrough(copy, copy.serial);
  const keyed = previous.keyed.map((record) => ({ ...inUse(record), pending: undefined }));
  return { ...previous, keyed, doubted: previous.serial };
}

/** `afterGap` says that versions between `previous`, which was interpreted, and `server` may have gone unseen. */
export function interpret(server: GameServer, previous: GameServer | undefined, afterGap: boolean): GameServer {
  let { ledger } = server;
  if (!ledger) return server;
  const earlier = previous?.ledger;
  const isOldCopy = hasGoneBack(server, earlier) || (server.hasCopiedLedger && (afterGap || !earlier));
  if (isOldCopy) ledger = insteadOfCopy(ledger, afterGap ? undefined : earlier);

  // What was known of a later ledger says nothing about the grants that follow an earlier one.
  const known = earlier?.origin === ledger.origin && earlier.serial <= ledger.serial ? earlier : undefined;
  const mayBeReused = afterGap && mayHideReuse(server, previous);
  const overtaken = Math.max(ledger.overtaken, known?.overtaken ?? 0);
  const hasLeft = server.state !== 'Allocated' || (mayBeReused && seemsReused(server, { ...ledger, overtaken }));
  ledger = endGrantsThrough(ledger, hasLeft ? ledger.serial : (known?.ended ?? 0));
  if (ledger.stamp !== stampOf(server)) ledger = { ...ledger, overtaken: ledger.serial };
  const doubted = Math.max(known?.doubted ?? 0, mayBeReused ? ledger.serial : 0);
  if (doubted > ledger.doubted) ledger = { ...ledger, doubted };
  const authorship = authorshipIn(server, ledger);
  if (authorship !== ledger.authorship) ledger = { ...ledger, authorship };
  ledger = noteConfirmations(server, isOldCopy ? asRestored(ledger) : ledger, known);
  return ledger === server.ledger
    ? server
    : { ...server, ledger, hasCopiedLedger: server.hasCopiedLedger || isOldCopy };
}

/** Whether the watch has shown something that a replica could not tell from a later version alone, or that puts the ledger at risk. */
export function needsCorrecting(server: GameServer, stored: Ledger | undefined): boolean {
  const { state, ledger, hasCopiedLedger, tracking } = server;
  if (state !== 'Allocated' || !ledger || !stored) return false;
  const isNewlyShared = ledger.opened && ledger.overtaken > ledger.ended && stored.overtaken <= stored.ended;
  const isAnotherMatch = ledger.ended > stored.ended && (stored.keptFor ?? stored.match?.ending) !== undefined;
  return (
    hasCopiedLedger ||
    tracking === 'resume' ||
    isAnotherMatch ||
    ledger.keyed.length !== stored.keyed.length ||
    (isNewlyShared && ledger.keyed.length > 0) ||
    ledger.authorship.zeroed.length < stored.authorship.zeroed.length
  );
}
