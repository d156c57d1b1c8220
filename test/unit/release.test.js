import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { encodeDetails, withDetails } from '../../dist/allocation/details-format.js';
import { LAST_ALLOCATED } from '../../dist/allocation/game-server.js';
import { giveBack, grant, recordOf } from '../../dist/allocation/grants.js';
import { hashKey } from '../../dist/allocation/hash.js';
import { requirement } from '../../dist/allocation/labels.js';
import { decodeLedger, encodeLedger } from '../../dist/allocation/ledger-format.js';
import { interpret, signed } from '../../dist/allocation/ledger.js';
import { isPending } from '../../dist/allocation/pending.js';
import { confirm, lapse, release } from '../../dist/allocation/release.js';
import { request, seats, server } from '../support/fleet.js';
import { times } from '../support/processes.js';
import { holds } from '../support/properties.js';

const LOADED = [requirement('loaded', 'In', ['true'])];
const BY_LIST = { confirmWithinMs: 5000, confirmList: 'expected' };

const stored = ({ ledger, ...rest }) => ({
  ...rest,
  ledger: withDetails(decodeLedger(encodeLedger(ledger)), encodeDetails(ledger)),
});

/** One server. Every step goes through the stored form, and `grants` has each key's newest hold. */
class Lobby {
  grants = {};
  #writes = 0;

  constructor(state = 'Ready') {
    const list = { values: [], capacity: 1000 };
    this.server = server({ name: 'a', state, ...seats(1000), lists: { players: list, expected: list } });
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
    const write = {
      replica: 'usher-0.abcdef',
      number: ++this.#writes,
      stamp: new Date(this.#writes * 1000).toISOString(),
    };
    const claim = key && {
      keyHash: hashKey(key),
      requestHash: 'request1',
      holder: `call${this.#writes}`,
      client: 'matchmaker',
      options,
    };
    const granted = grant(this.server, request(json), write, claim);
    this.server = stored(signed(granted.server, write));
    return (this.grants[key] = granted.hold);
  }

  join(key, addValues, options) {
    const lists = { players: { addValues }, ...(options?.confirmList && { expected: { addValues } }) };
    return this.take(key, { counters: { players: { action: 'Increment', amount: addValues.length } }, lists }, options);
  }

  /** As the game or another allocator would. */
  change(changes) {
    this.server = interpret({ ...this.server, ...changes }, this.server.ledger, false);
  }

  drop(list, value, count = 0n) {
    const { lists, counters } = this.server;
    const values = lists.get(list).values.filter((each) => each !== value);
    const players = { capacity: 1000n, count: counters.get('players').count - count };
    this.change({
      lists: new Map(lists).set(list, { capacity: 1000, values }),
      counters: new Map([['players', players]]),
    });
  }

  end(rule, key, ...args) {
    const result = rule(this.server, this.grants[key], ...args);
    if (result) this.server = stored(result.server ?? result);
    return result;
  }
}

describe('a release', () => {
  it('shuts a server down only with its last grant, and only once', () => {
    const lobby = new Lobby();
    lobby.join('one', ['ann', 'bo']);
    lobby.join('two', ['cy']);
    expect([lobby.end(release, 'one').outcome, lobby.summary]).toEqual(['returned', ['Allocated', 1, 'cy', '']]);
    expect(lobby.end(release, 'one')).toBeUndefined();
    expect([lobby.end(release, 'two').outcome, lobby.summary]).toEqual(['shutdown', ['Shutdown', 0, '', '']]);
  });

  it.each([
    ['is asked to keep it', () => {}, true],
    ['finds a grant without a key', (lobby) => lobby.take(undefined, {})],
    [
      'finds that someone else has allocated it',
      (lobby) => lobby.change({ annotations: new Map([[LAST_ALLOCATED, 'theirs']]) }),
    ],
    ['finds a player whom the game has counted', (lobby) => lobby.drop('players', 'nobody', -1n)],
  ])('keeps the server if it %s', (_case, meanwhile, keepServer) => {
    const lobby = new Lobby();
    lobby.join('one', ['ann']);
    meanwhile(lobby);
    expect([lobby.end(release, 'one', keepServer).outcome, lobby.server.state]).toEqual(['returned', 'Allocated']);
  });

  it('keeps a server that Usher did not take from Ready', () => {
    const lobby = new Lobby('Allocated');
    lobby.join('one', ['ann']);
    expect(lobby.end(release, 'one').outcome).toBe('returned');
  });

  it('does not count a player twice who has left already', () => {
    const lobby = new Lobby();
    lobby.join('one', ['ann', 'bo']);
    lobby.join('two', ['cy']);
    lobby.drop('players', 'ann', 1n);
    lobby.end(release, 'one');
    expect(lobby.summary).toEqual(['Allocated', 1, 'cy', '']);
  });

  it('leaves the seat of a player who has left and joined again under another key', () => {
    const lobby = new Lobby();
    lobby.join('one', ['ann', 'bo']);
    lobby.drop('players', 'ann', 1n);
    lobby.join('two', ['ann']);
    lobby.end(release, 'one');
    expect(lobby.summary).toEqual(['Allocated', 1, 'ann', '']);
  });

  it('hands a value to a later grant that asked for it too, and says so', () => {
    const lobby = new Lobby();
    lobby.join('one', ['ann', 'bo']);
    lobby.take('two', { lists: { players: { addValues: ['ann'] } } });
    expect([lobby.end(release, 'one').kept, lobby.summary]).toEqual([
      [expect.stringContaining('keeps "ann"')],
      ['Allocated', 1, 'ann', ''],
    ]);
    lobby.end(release, 'two', true);
    expect(lobby.summary).toEqual(['Allocated', 0, '', '']);
  });

  it('undoes a party of 100 values of 64 characters', () => {
    const lobby = new Lobby();
    lobby.join('host', ['ann']);
    lobby.join(
      'party',
      times(100, (index) => `${index}`.padEnd(64, 'x')),
    );
    expect([lobby.end(release, 'party').kept, lobby.summary]).toEqual([[], ['Allocated', 1, 'ann', '']]);
  });

  it('leaves no give-back the power to end the match', () => {
    const lobby = new Lobby();
    lobby.join('one', ['ann']);
    lobby.end(release, 'one', true);
    lobby.join('unanswered', ['bo']);
    lobby.end(giveBack, 'unanswered');
    expect(lobby.summary).toEqual(['Allocated', 0, '', '']);
  });
});

describe('a pending grant', () => {
  const isStillPending = (lobby, key) => isPending(recordOf(lobby.server, lobby.grants[key]));

  it('never lapses once a call or its label has confirmed it, also if the label changes back', () => {
    const lobby = new Lobby();
    lobby.take('by call', {}, { confirmWithinMs: 5000 });
    lobby.take('by label', {}, { confirmWithinMs: 5000, confirmLabels: LOADED });
    expect([isStillPending(lobby, 'by call'), isStillPending(lobby, 'by label')]).toEqual([true, true]);
    lobby.end(confirm, 'by call', 'call');
    const { ledger } = lobby.server;
    lobby.change({ labels: new Map([['loaded', 'true']]) });
    lobby.change({ labels: new Map(), ledger });
    expect([lobby.end(lapse, 'by call'), lobby.end(lapse, 'by label')]).toEqual([undefined, undefined]);
  });

  it('loses only the players who never arrived', () => {
    const lobby = new Lobby();
    lobby.join('party', ['ann', 'bo', 'cy'], BY_LIST);
    lobby.drop('expected', 'bo');
    expect([lobby.end(lapse, 'party').outcome, lobby.summary]).toEqual(['partial', ['Allocated', 1, 'bo', '']]);
    expect(isStillPending(lobby, 'party')).toBe(false);
  });

  it('is not given back once a player has arrived, though its duplicate is', () => {
    const lobby = new Lobby();
    const first = lobby.join('party', ['ann', 'bo'], BY_LIST);
    lobby.join('party', ['ann', 'bo'], BY_LIST);
    lobby.drop('expected', 'ann');
    expect(giveBack(lobby.server, first)).toBeUndefined();
    lobby.end(giveBack, 'party');
    expect(lobby.summary).toEqual(['Allocated', 2, 'ann,bo', 'bo']);
  });

  it.each([
    [0, 1],
    [1, 0],
  ])('and its duplicate leave nothing behind if they are given back in the order %i, %i', (...order) => {
    const lobby = new Lobby();
    lobby.join('host', ['ann']);
    const copies = times(2, () => lobby.join('party', ['bo'.padEnd(300, 'o')], BY_LIST));
    lobby.join('later', ['cy']);
    // Another replica knows only what is stored.
    for (const index of order) lobby.server = stored(giveBack(lobby.server, { ...copies[index], effects: undefined }));
    expect(lobby.summary).toEqual(['Allocated', 2, 'ann,cy', '']);
  });

  it('is not forgotten to make room', () => {
    const lobby = new Lobby();
    lobby.join('party', ['ann'], BY_LIST);
    times(300, (index) => lobby.take(`key-${index}`, {}));
    expect([lobby.server.ledger.keyed.length, lobby.end(lapse, 'party').outcome]).toEqual([257, 'returned']);
  });
});

describe('the stored details', () => {
  const DETAILS =
    '{"v":1,"origin":"abcdef1","undone":[0,1],"clients":["matchmaker"],"grants":[[2,2000,0,' +
    '[[],[["expected",["lLTlAAfc","8md4k1ED"],[]],["players",["lLTlAAfc","8md4k1ED"],["players"]]],[],[],0],' +
    '[5000,[["loaded","In",["true"]]],["expected",["lLTlAAfc","8md4k1ED"]]]]]}';
  const lobby = new Lobby();
  lobby.join('gone', ['cy']);
  lobby.join('party', ['ann', 'bo'], { ...BY_LIST, confirmLabels: LOADED });
  lobby.end(release, 'gone');
  const { ledger } = lobby.server;
  const format1 = decodeLedger(encodeLedger(ledger));

  it('keep their format', () => {
    expect(encodeDetails(ledger)).toBe(DETAILS);
    expect(withDetails(format1, DETAILS)).toEqual(ledger);
  });

  it('count as none if they are damaged, or belong to another ledger', () => {
    holds(
      fc.nat(DETAILS.length),
      fc.nat(12),
      fc.constantFrom('', 'null', '"x"', '-1', '{}', '[]'),
      (at, cut, insert) => {
        const read = withDetails(format1, DETAILS.slice(0, at) + insert + DETAILS.slice(at + cut));
        expect(encodeLedger(read)).toBe(encodeLedger(format1));
        expect(release({ ...lobby.server, ledger: read }, lobby.grants.party)).toBeDefined();
      },
    );
    expect(withDetails({ ...format1, origin: 'other' }, DETAILS).keyed.some(isPending)).toBe(false);
  });
});
