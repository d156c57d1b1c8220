// What a replica of an earlier release does to a server. It knows only the ledger's format 1.
import { annotationsOf, ledgerIn } from '../../dist/ledger/annotations.js';
import { giveBack } from '../../dist/ledger/give-back.js';
import { grant } from '../../dist/ledger/grants.js';
import { hashKey } from '../../dist/ledger/hash.js';
import { interpret, signed } from '../../dist/ledger/ledger.js';
import { decodeLedger, encodeLedger, LEDGER_ANNOTATION } from '../../dist/ledger/ledger-format.js';
import { request } from '../support/fleet.js';

export class OldReplica {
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
