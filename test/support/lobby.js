import { annotationsOf, ledgerIn } from '../../dist/ledger/annotations.js';
import { grant } from '../../dist/ledger/grants.js';
import { hashKey } from '../../dist/ledger/hash.js';
import { interpret } from '../../dist/ledger/interpret.js';
import { signed } from '../../dist/ledger/ledger.js';
import { generationAfter } from '../../dist/model/game-server.js';
import { request, seats, server } from './fleet.js';

export const stored = ({ ledger, ...rest }) => ({ ...rest, ledger: ledgerIn(annotationsOf(ledger)) });

/** One server. Every step goes through the stored form, and `grants` has each key's newest hold. */
export class Lobby {
  grants = {};
  #writes = 0;

  constructor(state = 'Ready', more = {}) {
    const list = { values: [], capacity: 1000 };
    this.server = server({ name: 'a', state, ...seats(1000), lists: { players: list, expected: list }, ...more });
  }

  get summary() {
    const { state, counters, lists } = this.server;
    return [
      state,
      Number(counters.get('players').count),
      ...['players', 'expected'].map((name) => lists.get(name).values.join()),
    ];
  }

  take(key, json, options) {
    const write = this.#nextWrite();
    const claim = key && {
      keyHash: hashKey(key),
      requestHash: 'request1',
      holder: `call${this.#writes}`,
      client: 'matchmaker',
      options,
    };
    const granted = grant(this.server, request(json), write, claim);
    this.server = stored(signed(this.server, granted.server, write));
    return (this.grants[key] = granted.hold);
  }

  join(key, addValues, options) {
    const lists = { players: { addValues }, ...(options?.confirmList && { expected: { addValues } }) };
    return this.take(key, { counters: { players: { action: 'Increment', amount: addValues.length } }, lists }, options);
  }

  /** As the game or another allocator would. */
  change(changes) {
    const changed = { ...this.server, ...changes };
    this.server = interpret({ ...changed, generation: generationAfter(this.server, changed) }, this.server, false);
  }

  /** The game sets counters to these counts. */
  count(counts) {
    const counters = Object.entries(counts).map(([name, count]) => [name, { count: BigInt(count), capacity: 1000n }]);
    this.change({ counters: new Map([...this.server.counters, ...counters]) });
  }

  drop(list, value, count = 0n) {
    const { lists, counters } = this.server;
    const values = lists.get(list).values.filter((each) => each !== value);
    const players = { capacity: 1000n, count: counters.get('players').count - count };
    this.change({
      lists: new Map(lists).set(list, { capacity: 1000, values }),
      counters: new Map(counters).set('players', players),
    });
  }

  add(list, value, count = 0n) {
    const { lists, counters } = this.server;
    const players = { capacity: 1000n, count: counters.get('players').count + count };
    this.change({
      lists: new Map(lists).set(list, { capacity: 1000, values: [...lists.get(list).values, value] }),
      counters: new Map(counters).set('players', players),
    });
  }

  /** With no quiet time, unless `more` says otherwise. */
  end(rule, key, more = {}) {
    const result = rule(
      this.server,
      this.grants[key],
      typeof more === 'object' ? { hasNoQuietTime: true, ...more } : more,
    );
    if (result) this.server = stored(signed(this.server, result.server ?? result, this.#nextWrite()));
    return result;
  }

  #nextWrite() {
    return { replica: 'usher-0.abcdef', number: ++this.#writes, stamp: new Date(this.#writes * 1000).toISOString() };
  }
}
