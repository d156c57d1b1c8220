import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { encodeDetails, withDetails } from '../../dist/ledger/details-format.js';
import { giveBack } from '../../dist/ledger/give-back.js';
import { recordOf } from '../../dist/ledger/grants.js';
import { interpret } from '../../dist/ledger/interpret.js';
import { decodeLedger, encodeLedger } from '../../dist/ledger/ledger-format.js';
import { isPending } from '../../dist/ledger/pending.js';
import { confirm, lapse, release } from '../../dist/ledger/release.js';
import { requirement } from '../../dist/model/labels.js';
import { Lobby, stored } from '../support/lobby.js';
import { times } from '../support/processes.js';
import { holds } from '../support/properties.js';

const LOADED = [requirement('loaded', 'In', ['true'])];
const BY_LIST = { confirmWithinMs: 5000, confirmList: 'expected' };

describe('a release', () => {
  it('shuts a server down only with its last grant, and only once', () => {
    const lobby = new Lobby();
    lobby.join('one', ['ann', 'bo']);
    lobby.join('two', ['cy']);
    expect([lobby.end(release, 'one').outcome, lobby.summary]).toEqual(['returned', ['Allocated', 1, 'cy', '']]);
    expect(lobby.end(release, 'one')).toBeUndefined();
    expect([lobby.end(release, 'two').outcome, lobby.summary]).toEqual(['shutdown', ['Shutdown', 0, '', '']]);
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
      [expect.stringContaining('keeps "ann"'), expect.stringContaining('other_grants')],
      ['Allocated', 1, 'ann', ''],
    ]);
    lobby.end(release, 'two', { keepServer: true });
    expect(lobby.summary).toEqual(['Allocated', 0, '', '']);
  });

  it('undoes a party of 100 values of 64 characters', () => {
    const lobby = new Lobby();
    lobby.join('host', ['ann']);
    lobby.join(
      'party',
      times(100, (index) => `${index}`.padEnd(64, 'x')),
    );
    expect([lobby.end(release, 'party').kept, lobby.summary]).toEqual([
      [expect.stringContaining('other_grants')],
      ['Allocated', 1, 'ann', ''],
    ]);
  });

  it('takes back the list values, but no bare count, of a grant that may be from an earlier match', () => {
    const lobby = new Lobby('Allocated');
    lobby.join('listed', ['ann']);
    lobby.take('counted', { counters: { players: { action: 'Increment', amount: 5 } } });
    lobby.server = interpret(
      { ...lobby.server, annotations: new Map(), generation: lobby.server.generation + 2 },
      undefined,
      true,
    );
    lobby.end(release, 'listed');
    expect([lobby.end(release, 'counted').kept[0], lobby.summary]).toEqual([
      expect.stringContaining('earlier match'),
      ['Allocated', 5, '', ''],
    ]);
  });
});

describe('a server with more keys than it remembers', () => {
  it.each([
    ['short', 8, 300],
    ['long', 300, 250],
  ])('forgets first the parties that have left, with %s names', (_names, length, parties) => {
    const lobby = new Lobby();
    const party = (name) => times(length > 200 ? 20 : 1, (index) => `${name}.${index}`.padEnd(length, '-'));
    lobby.join('resident', party('resident'));
    const { lists, counters } = lobby.server;
    for (let index = 0; index < parties; index++) {
      lobby.join(`key-${index}`, party(index));
      lobby.change({ lists, counters });
    }
    lobby.end(release, 'resident');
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
    expect(recordOf(lobby.server, lobby.grants.party)).toMatchObject({
      pending: undefined,
      lapsed: { count: 2, values: ['ann', 'cy'] },
    });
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
    for (const index of order)
      lobby.server = stored(giveBack(lobby.server, { ...copies[index], effects: undefined }).server);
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
    expect(encodeDetails(ledger)).toBe(DETAILS.replace('"undone":[0,1],', ''));
    expect(withDetails(format1, DETAILS).keyed).toEqual(ledger.keyed);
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
