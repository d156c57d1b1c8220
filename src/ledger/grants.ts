import { merged } from '../base/collections.js';
import { applyActions, type SkippedAction } from '../model/actions.js';
import { filledPaths, LAST_ALLOCATED, type GameServer } from '../model/game-server.js';
import type { Effects, KeyedGrant, Ledger } from '../model/ledger-types.js';
import type { Actions, AllocationRequest, CallOptions } from '../model/request.js';
import { hasAmpleRoom } from './annotation-room.js';
import { UNTOUCHED } from './authorship.js';
import { hashValue } from './hash.js';
import { openingHolders } from './holders.js';
import { holdingsFrom } from './holdings.js';
import { alreadyListed, KEYS_REMEMBERED, withinLimits, yieldValues } from './keyed-records.js';
import { endGrantsThrough, ledgerOf, PERMANENT_HOLDER, VALUES_REMEMBERED, withRecord, type WriteId } from './ledger.js';
import { storable } from './ledger-format.js';
import { newMatch, withEnding } from './match.js';
import { confirmRuleFor } from './pending.js';

const HOLDERS_LISTED = 6;
const CLIENT_LENGTH_KEPT = 128;

export interface Write extends WriteId {
  /** The value for last-allocated; no two writes share one. */
  readonly stamp: string;
}

/** Names one grant among its server's. */
export interface GrantId {
  readonly origin: string;
  readonly serial: number;
}

/** One call's share in one grant: all that is needed to give it back. */
export interface Hold extends GrantId {
  /** Set for a keyed grant, which several calls may hold. */
  readonly holder: string | undefined;
  readonly effects: Effects | undefined;
  /** The write that made the grant, if known. After a restore, its serial can name another grant. */
  readonly write?: WriteId;
}

export interface KeyClaim {
  readonly keyHash: string;
  readonly requestHash: string;
  readonly holder: string;
  /** The call is answered as soon as the grant is stored. */
  readonly isFirst?: boolean;
  readonly client?: string | undefined;
  readonly options?: CallOptions;
}

export interface Granted {
  readonly server: GameServer;
  readonly hold: Hold;
  readonly skipped: readonly SkippedAction[];
}

function touch(ledger: Ledger, actions: Actions, serial: number): Ledger['touched'] {
  if (actions.lists.size === 0) return ledger.touched;
  const hashes = new Set<number>();
  for (const [list, { add, remove }] of actions.lists) {
    for (const value of [...add, ...remove]) hashes.add(hashValue(list, value));
  }
  const untouched = ledger.touched.filter(([hash]) => !hashes.has(hash));
  return [...untouched, ...[...hashes].map((hash) => [hash, serial] as const)].slice(-VALUES_REMEMBERED);
}

/** The server as `request` leaves it. */
export function grant(
  server: GameServer,
  request: AllocationRequest,
  write: Write,
  claim?: KeyClaim,
  caller = claim?.client,
): Granted {
  const [client, grantedAt] = [caller?.slice(0, CLIENT_LENGTH_KEPT), Date.parse(write.stamp) || undefined];
  const fromReady = server.state === 'Ready';
  let ledger = ledgerOf(server, write);
  if (!fromReady) ledger = withEnding(ledger, undefined);
  else {
    const filled = filledPaths(server);
    // What is there already may be the seats of an earlier match.
    const authorship = filled.length === 0 ? UNTOUCHED : { ...UNTOUCHED, changedByUsher: filled };
    const match = newMatch(filled.length === 0, 0, client && grantedAt ? { client, at: grantedAt } : undefined);
    ledger = { ...endGrantsThrough(ledger, ledger.serial), opened: true, match, keptFor: undefined, authorship };
  }
  const serial = ledger.serial + 1;
  const { counters, lists, effects, skipped } = applyActions(server, request.actions);

  const granted: GameServer = {
    ...server,
    state: 'Allocated',
    labels: merged(server.labels, request.metadata.labels),
    annotations: new Map(merged(server.annotations, request.metadata.annotations)).set(LAST_ALLOCATED, write.stamp),
    counters,
    lists,
  };

  const shared = claim || ledger.keyed.length > 0 ? alreadyListed(server, request.actions) : [];
  let keyed = yieldValues(ledger.keyed, effects, claim ? [] : shared);
  if (claim) {
    const { keyHash, requestHash, holder, isFirst = false, options = {} } = claim;
    // Marks are short however long the values are, which lets a large lobby keep all its keys.
    const isCrowded = keyed.length >= KEYS_REMEMBERED && effects.lists.length > 0;
    const stored = storable(effects);
    const pending = confirmRuleFor(granted, request.actions, options);
    const needsHoldings = !stored || isCrowded || shared.length > 0 || options.confirmList !== undefined;
    const holdings = needsHoldings ? holdingsFrom(effects, shared, options.confirmList) : undefined;
    const record: KeyedGrant = {
      serial,
      keyHash,
      requestHash,
      holders: openingHolders(holder, isFirst),
      effects: holdings && !holdings.hasDeleted ? undefined : stored,
      grantedAt,
      client,
      holdings,
      pending,
    };
    keyed = [...keyed, record];
  }
  return {
    server: {
      ...granted,
      ledger: {
        ...ledger,
        serial,
        stamp: write.stamp,
        keyed: keyed === ledger.keyed ? keyed : withinLimits(keyed, granted),
        touched: touch(ledger, request.actions, serial),
      },
    },
    hold: { origin: ledger.origin, serial, holder: claim?.holder, effects, write },
    skipped,
  };
}

/** The server's ledger, if the grant has not ended. */
export const ledgerHolding = ({ ledger }: GameServer, hold: GrantId): Ledger | undefined =>
  ledger?.origin === hold.origin && hold.serial > ledger.ended ? ledger : undefined;

/** A keyed grant's record, if it still stands. */
export const recordOf = (server: GameServer, id: GrantId): KeyedGrant | undefined =>
  ledgerHolding(server, id)?.keyed.find(({ serial }) => serial === id.serial);

/** Adds a holder to a keyed grant, so that nobody else can give it back. Undefined if the grant is gone. */
export function pin(server: GameServer, hold: Hold & { holder: string }, holdsReply = false): GameServer | undefined {
  const { ledger } = server;
  const record = recordOf(server, hold);
  if (!ledger || !record) return undefined;
  const hasRoom =
    record.holders.length < HOLDERS_LISTED && ledger.keyed.length <= KEYS_REMEMBERED && hasAmpleRoom(server);
  const holder = hasRoom ? hold.holder : PERMANENT_HOLDER;
  const holders = [...new Set([...record.holders, holder])];
  const pending = record.pending && { ...record.pending, holdsReply: holdsReply && record.pending.holdsReply === true };
  return { ...server, ledger: withRecord(ledger, { ...record, holders, pending }) };
}
