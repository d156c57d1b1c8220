import { applyActions, reverseEffects, type Effects, type SkippedAction } from './actions.js';
import { LAST_ALLOCATED, type GameServer, merged } from './game-server.js';
import { hashValue } from './hash.js';
import { holdingsFrom } from './holdings.js';
import { alreadyListed, handOverValues, holdingsOf, withinLimits, yieldValues } from './keyed-records.js';
import { storable } from './ledger-format.js';
import {
  endGrantsThrough,
  ledgerOf,
  mayFollow,
  PERMANENT_HOLDER,
  VALUES_REMEMBERED,
  withRecord,
  type KeyedGrant,
  type Ledger,
  type WriteId,
} from './ledger.js';
import { hasArrivals, termsFor } from './pending.js';
import type { Actions, AllocationRequest, CallOptions } from './request.js';
import { undoUnused } from './undo.js';

const HOLDERS_LISTED = 6;
const CLIENT_LENGTH_KEPT = 128;
/** In place of a value's hash in `touched`, it marks a grant that was undone. Older replicas keep such rows. */
const UNDONE = 0;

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
export function grant(server: GameServer, request: AllocationRequest, write: Write, claim?: KeyClaim): Granted {
  const fromReady = server.state === 'Ready';
  let ledger = ledgerOf(server, write);
  if (fromReady) ledger = endGrantsThrough(ledger, ledger.serial);
  const serial = ledger.serial + 1;
  const { counters, lists, effects, skipped } = applyActions(server, request.actions);

  const granted: GameServer = {
    ...server,
    state: 'Allocated',
    stateSetElsewhere: server.stateSetElsewhere && !fromReady,
    labels: merged(server.labels, request.metadata.labels),
    annotations: new Map(merged(server.annotations, request.metadata.annotations)).set(LAST_ALLOCATED, write.stamp),
    counters,
    lists,
  };

  const shared = claim || ledger.keyed.length > 0 ? alreadyListed(server, request.actions) : [];
  let keyed = yieldValues(ledger.keyed, effects, claim ? [] : shared);
  if (claim) {
    const { keyHash, requestHash, holder, client, options = {} } = claim;
    const stored = storable(effects);
    const pending = termsFor(granted, request.actions, options);
    const needsHoldings = !stored || shared.length > 0 || options.confirmList !== undefined;
    const record: KeyedGrant = {
      serial,
      keyHash,
      requestHash,
      holders: [holder],
      effects: stored,
      grantedAt: Date.parse(write.stamp) || undefined,
      client: client?.slice(0, CLIENT_LENGTH_KEPT),
      holdings: needsHoldings ? holdingsFrom(effects, shared, options.confirmList) : undefined,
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
        opened: ledger.opened || fromReady,
        soleGrants: fromReady ? 1 : ledger.soleGrants && ledger.soleGrants + 1,
        keyed: keyed === ledger.keyed ? keyed : withinLimits(keyed),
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

const withHolders = (ledger: Ledger, record: KeyedGrant, holders: readonly string[]): Ledger =>
  holders.length === 0
    ? { ...ledger, keyed: ledger.keyed.filter((each) => each !== record) }
    : withRecord(ledger, { ...record, holders });

/** Adds a holder to a keyed grant, so that nobody else can give it back. Undefined if the grant is gone. */
export function pin(server: GameServer, hold: Hold & { holder: string }): GameServer | undefined {
  const { ledger } = server;
  const record = recordOf(server, hold);
  if (!ledger || !record) return undefined;
  const holder = record.holders.length < HOLDERS_LISTED ? hold.holder : PERMANENT_HOLDER;
  return { ...server, ledger: withHolders(ledger, record, [...new Set([...record.holders, holder])]) };
}

/** Lets go of a hold, and undoes the grant if it was the last. Undefined if there is nothing that may be changed. */
export function giveBack(server: GameServer, hold: Hold): GameServer | undefined {
  let ledger = ledgerHolding(server, hold);
  if (!ledger || server.deleting || (hold.write && !mayFollow(server, hold.write))) return undefined;

  const record = hold.holder === undefined ? undefined : recordOf(server, hold);
  if (hold.holder === undefined) {
    if (ledger.touched.some(([hash, serial]) => hash === UNDONE && serial === hold.serial)) return undefined;
    ledger = { ...ledger, touched: [...ledger.touched, [UNDONE, hold.serial] as const].slice(-VALUES_REMEMBERED) };
  } else {
    // If players have arrived, someone found out about the grant after all.
    if (!record?.holders.includes(hold.holder) || hasArrivals(server, record)) return undefined;
    const others = record.holders.filter((holder) => holder !== hold.holder);
    ledger = withHolders(ledger, record, others);
    if (others.length > 0) return { ...server, ledger };
  }

  if (ledger.soleGrants === 1) return { ...server, state: 'Shutdown', ledger: endGrantsThrough(ledger, ledger.serial) };
  const touchedBy = new Map(ledger.touched);
  ledger = {
    ...ledger,
    soleGrants: Math.max(0, ledger.soleGrants - 1),
    undone: ledger.undone && ledger.undone + 1,
    touched: ledger.touched.filter(([hash, serial]) => hash === UNDONE || serial !== hold.serial),
  };
  if (hold.serial <= ledger.doubted) return { ...server, ledger };
  const holdings = record && holdingsOf(record);
  if (holdings) return undoUnused(server, ledger, { ...record, effects: hold.effects ?? record.effects }, holdings);
  if (!hold.effects) return { ...server, ledger };

  // A later call that asked for the same value relies on it, even if asking changed nothing.
  const isNewest = ledger.serial === hold.serial;
  const mayReverse = (list: string, value: string) => isNewest || touchedBy.get(hashValue(list, value)) === hold.serial;
  const keyed = handOverValues(ledger.keyed, hold.effects);
  return { ...server, ...reverseEffects(server, hold.effects, mayReverse), ledger: { ...ledger, keyed } };
}
