import { authorshipIn } from '../../ledger/authorship.js';
import { callsAndReplaced, wasConfirmedByCall } from '../../ledger/holders.js';
import { isPending } from '../../ledger/pending.js';
import type { HeldGrant } from '../../routing/leading-grant.js';
import type { Inventory } from '../inventory/inventory.js';
import type { KeyIndex } from '../keys/key-index.js';

/** What another cluster needs to choose between the key's grant here and one elsewhere. Null unless the watch shows one. */
export function heldGrantOf(key: string, keys: KeyIndex, inventory: Inventory): HeldGrant | null {
  const watched = keys.winnerOf(key) ?? keys.grantsOf(key)[0];
  const server = watched && inventory.get(watched.serverId)?.observed;
  if (!watched || !server?.ledger) return null;
  const { record } = watched;
  return {
    gameServerName: server.name,
    grantedAt: new Date(record.grantedAt ?? 0).toJSON(),
    used: wasConfirmedByCall(record) || authorshipIn(server, server.ledger).hasGameWritten,
    pending: isPending(record),
    ...callsAndReplaced(record),
  };
}
