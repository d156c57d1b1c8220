// Undoes a grant that no caller was told about.
import type { GameServer } from '../model/game-server.js';
import type { KeyedGrant } from '../model/ledger-types.js';
import { ledgerHolding, recordOf, type Hold } from './grants.js';
import { holdersBesides } from './holders.js';
import { holdingsOf } from './keyed-records.js';
import { isInUse, mayFollow, VALUES_REMEMBERED, withRecord } from './ledger.js';
import { countUndone, type Recorded } from './match.js';
import { awaitedLabels, hasArrivals } from './pending.js';
import { afterUndoing, type Circumstances, type KeepReason } from './shutdown-guard.js';
import { undoEffects, undoUnused } from './undo.js';

/** In place of a value's hash in `touched`, it marks a grant that was undone. */
const UNDONE = 0;

export interface GivenBack {
  readonly server: GameServer;
  /** "left": no counter or list changed. */
  readonly outcome: 'shutdown' | 'reversed' | 'left';
  /** Set if the grant no longer stands, and its server stays for good. */
  readonly keptBecause?: KeepReason | undefined;
}

function undo(server: Recorded, hold: Hold, record: KeyedGrant | undefined, circumstances: Circumstances): GivenBack {
  const effects = hold.effects ?? record?.effects;
  const holdings = record && holdingsOf(record);
  let undone = server;
  if (hold.serial > server.ledger.doubted) {
    if (holdings) undone = undoUnused(server, { ...record, effects }, holdings);
    else if (effects) undone = undoEffects(server, hold.serial, effects);
  }
  const touched = undone.ledger.touched.filter(([hash, serial]) => hash === UNDONE || serial !== hold.serial);
  const ledger = countUndone({ ...undone.ledger, touched }, false, record && awaitedLabels(record));
  const verdict = afterUndoing({ ...undone, ledger }, 'give_back', circumstances);
  const hasChanged = undone.counters !== server.counters || undone.lists !== server.lists;
  return { ...verdict, outcome: verdict.server.state === 'Shutdown' ? 'shutdown' : hasChanged ? 'reversed' : 'left' };
}

/** Lets go of a hold, and undoes the grant if it was the last. Undefined if there is nothing that may be changed. */
export function giveBack(server: GameServer, hold: Hold, circumstances: Circumstances = {}): GivenBack | undefined {
  const ledger = ledgerHolding(server, hold);
  if (!ledger || server.deleting || (hold.write && !mayFollow(server, hold.write))) return undefined;

  if (hold.holder === undefined) {
    if (ledger.touched.some(([hash, serial]) => hash === UNDONE && serial === hold.serial)) return undefined;
    const touched = [...ledger.touched, [UNDONE, hold.serial] as const].slice(-VALUES_REMEMBERED);
    return undo({ ...server, ledger: { ...ledger, touched } }, hold, undefined, circumstances);
  }

  const record = recordOf(server, hold);
  // If players have arrived, someone found out about the grant after all.
  if (!record || isInUse(record) || hasArrivals(server, record)) return undefined;
  const holders = holdersBesides(record, hold.holder);
  if (holders.length === record.holders.length) return undefined;
  if (holders.length > 0)
    return { server: { ...server, ledger: withRecord(ledger, { ...record, holders }) }, outcome: 'left' };
  const keyed = ledger.keyed.filter((each) => each !== record);
  return undo({ ...server, ledger: { ...ledger, keyed } }, hold, record, circumstances);
}
