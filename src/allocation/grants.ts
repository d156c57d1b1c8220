import { applyActions, reverseEffects, type Effects, type SkippedAction } from './actions.js';
import { LAST_ALLOCATED, type GameServer, merged } from './game-server.js';
import { quickHash } from './hash.js';
import { storable } from './ledger-format.js';
import {
  endGrantsThrough,
  KEYS_REMEMBERED,
  ledgerOf,
  mayFollow,
  VALUES_REMEMBERED,
  type KeyedGrant,
  type Ledger,
  type WriteId,
} from './ledger.js';
import type { Actions, AllocationRequest } from './request.js';

/** A holder that never lets go. It stands for every holder beyond the few that a grant lists. */
export const PERMANENT_HOLDER = '*';
const HOLDERS_LISTED = 6;
/** In place of a value's hash in `touched`, it marks a grant that was undone. Older replicas keep such rows. */
const UNDONE = 0;

export interface Write extends WriteId {
  /** The value for last-allocated; no two writes share one. */
  readonly stamp: string;
}

/** One call's share in one grant: all that is needed to give it back. */
export interface Hold {
  readonly origin: string;
  readonly serial: number;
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
}

export interface Granted {
  readonly server: GameServer;
  readonly hold: Hold;
  readonly skipped: readonly SkippedAction[];
}

const valueHash = (list: string, value: string): number => quickHash(value, quickHash(list));

function touch(ledger: Ledger, actions: Actions, serial: number): Ledger['touched'] {
  if (actions.lists.size === 0) return ledger.touched;
  const hashes = new Set<number>();
  for (const [list, { add, remove }] of actions.lists) {
    for (const value of [...add, ...remove]) hashes.add(valueHash(list, value));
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

  let { keyed } = ledger;
  if (claim) {
    const { keyHash, requestHash, holder } = claim;
    const record = { serial, keyHash, requestHash, holders: [holder], effects: storable(effects) };
    keyed = [...keyed.slice(1 - KEYS_REMEMBERED), record];
  }
  return {
    server: {
      ...server,
      state: 'Allocated',
      stateSetElsewhere: server.stateSetElsewhere && !fromReady,
      labels: merged(server.labels, request.metadata.labels),
      annotations: new Map(merged(server.annotations, request.metadata.annotations)).set(LAST_ALLOCATED, write.stamp),
      counters,
      lists,
      ledger: {
        ...ledger,
        serial,
        stamp: write.stamp,
        opened: ledger.opened || fromReady,
        soleGrants: fromReady ? 1 : ledger.soleGrants && ledger.soleGrants + 1,
        keyed,
        touched: touch(ledger, request.actions, serial),
      },
    },
    hold: { origin: ledger.origin, serial, holder: claim?.holder, effects, write },
    skipped,
  };
}

/** The server's ledger, if the grant has not ended. */
export const ledgerHolding = ({ ledger }: GameServer, hold: Pick<Hold, 'origin' | 'serial'>): Ledger | undefined =>
  ledger?.origin === hold.origin && hold.serial > ledger.ended ? ledger : undefined;

const withHolders = (ledger: Ledger, record: KeyedGrant, holders: readonly string[]): Ledger => ({
  ...ledger,
  keyed:
    holders.length === 0
      ? ledger.keyed.filter((each) => each !== record)
      : ledger.keyed.map((each) => (each === record ? { ...record, holders } : each)),
});

/** Adds a holder to a keyed grant, so that nobody else can give it back. Undefined if the grant is gone. */
export function pin(server: GameServer, hold: Hold & { holder: string }): GameServer | undefined {
  const ledger = ledgerHolding(server, hold);
  const record = ledger?.keyed.find(({ serial }) => serial === hold.serial);
  if (!ledger || !record) return undefined;
  const holder = record.holders.length < HOLDERS_LISTED ? hold.holder : PERMANENT_HOLDER;
  return { ...server, ledger: withHolders(ledger, record, [...new Set([...record.holders, holder])]) };
}

/** Lets go of a hold, and undoes the grant if it was the last. Undefined if there is nothing that may be changed. */
export function giveBack(server: GameServer, hold: Hold): GameServer | undefined {
  let ledger = ledgerHolding(server, hold);
  if (!ledger || server.deleting || (hold.write && !mayFollow(server, hold.write))) return undefined;

  if (hold.holder === undefined) {
    if (ledger.touched.some(([hash, serial]) => hash === UNDONE && serial === hold.serial)) return undefined;
    ledger = { ...ledger, touched: [...ledger.touched, [UNDONE, hold.serial] as const].slice(-VALUES_REMEMBERED) };
  } else {
    const record = ledger.keyed.find(({ serial }) => serial === hold.serial);
    if (!record?.holders.includes(hold.holder)) return undefined;
    const others = record.holders.filter((holder) => holder !== hold.holder);
    ledger = withHolders(ledger, record, others);
    if (others.length > 0) return { ...server, ledger };
  }

  if (ledger.soleGrants === 1) return { ...server, state: 'Shutdown', ledger: endGrantsThrough(ledger, ledger.serial) };
  ledger = { ...ledger, soleGrants: Math.max(0, ledger.soleGrants - 1) };
  if (!hold.effects || hold.serial <= ledger.doubted) return { ...server, ledger };

  // A later call that asked for the same value relies on it, even if asking changed nothing.
  const isNewest = ledger.serial === hold.serial;
  const touchedBy = new Map(ledger.touched);
  const mayReverse = (list: string, value: string) => isNewest || touchedBy.get(valueHash(list, value)) === hold.serial;
  return { ...server, ...reverseEffects(server, hold.effects, mayReverse), ledger };
}
