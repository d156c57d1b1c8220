// What a replica of an earlier release does to a server. It knows only the ledger's format 1.
import { annotationsOf, ledgerIn } from '../../dist/ledger/annotations.js';
import { giveBack } from '../../dist/ledger/give-back.js';
import { grant, recordOf } from '../../dist/ledger/grants.js';
import { hashKey } from '../../dist/ledger/hash.js';
import { interpret, signed, withRecord } from '../../dist/ledger/ledger.js';
import { decodeLedger, encodeLedger, LEDGER_ANNOTATION } from '../../dist/ledger/ledger-format.js';
import { idOf } from '../../dist/model/game-server.js';
import { request } from '../support/fleet.js';
import { sleep } from './faulty-store.js';

export class OldReplica {
  /** Servers from which it removed a duplicate. It never shuts down one that a later release opened. */
  emptied = new Set();
  #writes = 0;

  constructor(cluster, landed) {
    Object.assign(this, { cluster, landed });
  }

  /** Returns the hold, if it was stored. */
  grant(id, key, json) {
    const claim = { keyHash: hashKey(key), requestHash: 'old', holder: key };
    return this.#write(id, (server, write) => grant(server, request(json), write, claim))?.hold;
  }

  giveBack(id, hold) {
    this.#write(id, (server) => giveBack(server, hold));
  }

  /** It knows nothing of marks, and takes the first holder off every grant that arrives while its key has another. */
  removeDuplicates(random) {
    const { servers } = this.cluster;
    const seen = new Set();
    const recordsOn = ({ state, ledger }) => (state === 'Allocated' && ledger?.keyed) || [];
    servers.listeners.add(({ item }) => {
      for (const { serial, keyHash, holders } of recordsOn(item)) {
        const hold = { origin: item.ledger.origin, serial, holder: holders[0] };
        if (seen.size === seen.add(`${idOf(item)} ${hold.origin} ${serial}`).size) continue;
        const rivals = [...servers.items.values()].flatMap(recordsOn).filter((each) => each.keyHash === keyHash);
        if (rivals.length > 1) sleep(2000 * (1 + random())).then(() => this.#takeOff(idOf(item), hold));
      }
    });
  }

  #takeOff(id, hold) {
    this.#write(id, (server) => {
      const record = recordOf(server, hold);
      if (!record?.holders.includes(hold.holder)) return undefined;
      const holders = record.holders.filter((holder) => holder !== hold.holder);
      if (holders.length > 0)
        return { server: { ...server, ledger: withRecord(server.ledger, { ...record, holders }) } };
      this.emptied.add(id);
      return giveBack(server, hold);
    });
  }

  #write(id, change) {
    const current = this.cluster.servers.items.get(id);
    if (this.cluster.isDown || !current) return undefined;
    const others = current.ledger ? annotationsOf(current.ledger) : {};
    const number = ++this.#writes;
    const write = { replica: 'old.000000', number, stamp: `${new Date().toISOString()} ${number}` };
    const known = { ...current, ledger: decodeLedger(others[LEDGER_ANNOTATION]) };
    const result = change(interpret(known, undefined, false), write);
    if (!result) return undefined;
    const written = JSON.parse(encodeLedger(signed(result.server, write).ledger));
    const soleGrants = current.state === 'Ready' ? 1 : 0;
    const ledger = ledgerIn({ ...others, [LEDGER_ANNOTATION]: JSON.stringify({ ...written, soleGrants }) });
    this.landed(current, this.cluster.write(current, { ...result.server, ledger }).stored);
    return result;
  }
}
