import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { annotationsOf, ledgerIn } from '../../dist/ledger/annotations.js';
import { giveBack } from '../../dist/ledger/give-back.js';
import { recordOf } from '../../dist/ledger/grants.js';
import { MATCH_ANNOTATION } from '../../dist/ledger/match-format.js';
import { lapse, markAnswered, release } from '../../dist/ledger/release.js';
import { LAST_ALLOCATED } from '../../dist/model/game-server.js';
import { seats } from '../support/fleet.js';
import { Lobby } from '../support/lobby.js';
import { holds } from '../support/properties.js';

const PENDING = { confirmWithinMs: 5000 };
const list = (...values) => ({ values, capacity: 1000 });
const verdictOf = ({ keptBecause, server }) => keptBecause ?? server.state;

/** The ledger as a replica from before the guard leaves a match that it has opened. */
function asOpenedByEarlierRelease(lobby) {
  const { 'usher.dev/grants': grants, 'usher.dev/grant-details': details } = annotationsOf(lobby.server.ledger);
  const annotations = {
    'usher.dev/grants': grants.replace('"soleGrants":0', '"soleGrants":1'),
    'usher.dev/grant-details': details,
  };
  lobby.server = { ...lobby.server, ledger: ledgerIn(annotations) };
}

describe.each(Object.entries({ release, lapse, giveBack }))('the guard on Shutdown, after a %s', (_name, rule) => {
  const undo = (meanwhile, lobby = new Lobby()) => {
    lobby.join('last', ['ann'], PENDING);
    meanwhile?.(lobby);
    return verdictOf(lobby.end(rule, 'last'));
  };

  it('ends a server that is back where it stood, in any order and at any capacity', () => {
    expect(undo()).toBe('Shutdown');
    const lobby = new Lobby('Ready', { ...seats(9, 2), lists: { players: list('bot-1', 'bot-2'), expected: list() } });
    const reorder = () => {
      lobby.drop('players', 'bot-1');
      lobby.add('players', 'bot-1');
    };
    expect(undo(reorder, lobby)).toBe('Shutdown');
  });

  it.each([
    ['other_grants', 'a grant without a key', (lobby) => lobby.take(undefined, {})],
    [
      'allocated_elsewhere',
      'sdk.Allocate()',
      (lobby) => lobby.change({ annotations: new Map([[LAST_ALLOCATED, 'sdk']]) }),
    ],
    ['in_use', 'a player whom the game counted', (lobby) => lobby.drop('players', 'nobody', -1n)],
    ['in_use', 'a value on a list that the grant never touched', (lobby) => lobby.add('expected', 'spectator')],
    [
      'keep_server',
      'an earlier keepServer',
      (lobby) => (lobby.take('earlier', {}), lobby.end(release, 'earlier', { keepFor: 'keep_server' })),
    ],
    ['clipped', 'a count that was too low', (lobby) => lobby.drop('players', 'nobody', 1n)],
  ])('says %s after %s', (reason, _event, meanwhile) => {
    expect(undo(meanwhile)).toBe(reason);
  });

  it('keeps a server that Usher did not take from Ready', () => {
    expect(undo(undefined, new Lobby('Allocated'))).toBe('not_opened');
  });

  it('remembers a clipped reversal for the rest of the match', () => {
    const lobby = new Lobby();
    lobby.take('earlier', { counters: { players: { action: 'Increment', amount: 2 } } });
    lobby.drop('players', 'nobody', 1n);
    lobby.take('stays', {});
    lobby.end(release, 'earlier');
    expect(undo(() => lobby.end(release, 'stays'), lobby)).toBe('clipped');
  });

  it('takes a counter that is empty, but opened full, for use', () => {
    const lobby = new Lobby('Ready', {
      counters: { players: { count: 0, capacity: 9 }, rooms: { count: 3, capacity: 3 } },
    });
    const useRooms = () =>
      lobby.change({ counters: new Map(lobby.server.counters).set('rooms', { count: 0n, capacity: 3n }) });
    expect(undo(useRooms, lobby)).toBe('in_use');
  });

  it('ends a server without an owner only if the caller asks', () => {
    expect(undo(undefined, new Lobby('Ready', { ownerless: true }))).toBe(rule === release ? 'Shutdown' : 'no_owner');
  });

  it('lets no give-back end a match in which a grant was answered', () => {
    const releaseAnother = (lobby) => (lobby.join('earlier', ['bo']), lobby.end(release, 'earlier'));
    expect(undo(releaseAnother)).toBe(rule === giveBack ? 'answered' : 'Shutdown');
  });

  it("trusts only what the grant raised, in an earlier release's match", () => {
    const plain = () => new Lobby('Ready', { lists: { players: list() } });
    const withFriend = (lobby) => (asOpenedByEarlierRelease(lobby), lobby.add('players', 'friend', 1n));
    expect([
      undo(asOpenedByEarlierRelease, plain()),
      undo(withFriend, plain()),
      undo(asOpenedByEarlierRelease),
    ]).toEqual(['Shutdown', 'in_use', 'opening_unknown']);
  });

  it('keeps a server whose record of the match was removed', () => {
    const strip = (lobby) => {
      const annotations = { ...annotationsOf(lobby.server.ledger), [MATCH_ANNOTATION]: undefined };
      lobby.server = { ...lobby.server, ledger: ledgerIn(annotations) };
    };
    expect(undo(strip)).toBe('not_opened');
  });
});

describe('a grant that a look-up has shown', () => {
  it('is not touched by a give-back', () => {
    const lobby = new Lobby();
    lobby.join('party', ['ann']);
    lobby.end(markAnswered, 'party');
    expect(lobby.end(giveBack, 'party')).toBeUndefined();
  });
});

describe("an old copy of Usher's annotations", () => {
  function applyCopy(isWatched) {
    const lobby = new Lobby();
    lobby.join('released', ['bo']);
    lobby.join('party', ['ann'], PENDING);
    const { ledger } = lobby.server;
    lobby.end(release, 'released');
    if (!isWatched) lobby.server = { ...lobby.server, ledger: undefined };
    lobby.change({ ledger, ledgerSetElsewhere: true });
    return lobby;
  }

  it('brings back no released key and no terms, and the server is kept', () => {
    const lobby = applyCopy(true);
    expect([lobby.end(release, 'released'), lobby.end(lapse, 'party')]).toEqual([undefined, undefined]);
    expect([verdictOf(lobby.end(release, 'party')), lobby.summary]).toEqual(['restored', ['Allocated', 0, '', '']]);
  });

  it('holds no grant for a replica that did not see what it replaced', () => {
    expect(applyCopy(false).server.ledger).toMatchObject({ keyed: [], match: undefined });
  });
});

describe('the stored match', () => {
  const MATCH =
    '{"v":1,"origin":"abcdef1","ended":0,"opening":"G_fAxVOG8Liv","undone":1,"answered":true,"keptFor":"keep_server",' +
    '"lapsed":[[2,1,["bo"]]]}';
  const lobby = new Lobby('Ready', { ...seats(9, 1) });
  lobby.take('gone', {});
  lobby.join('party', ['ann', 'bo'], { ...PENDING, confirmList: 'expected' });
  lobby.end(release, 'gone', { keepFor: 'keep_server' });
  lobby.drop('expected', 'ann');
  lobby.end(lapse, 'party');
  const annotations = annotationsOf(lobby.server.ledger);

  it('keeps its format', () => {
    expect(annotations[MATCH_ANNOTATION]).toBe(MATCH);
    expect(ledgerIn(annotations)).toEqual(lobby.server.ledger);
  });

  it('costs no key if it is damaged', () => {
    holds(fc.nat(MATCH.length), fc.nat(12), fc.constantFrom('', 'null', '"x"', '-1', '{}', '[]'), (at, cut, insert) => {
      const ledger = ledgerIn({
        ...annotations,
        [MATCH_ANNOTATION]: MATCH.slice(0, at) + insert + MATCH.slice(at + cut),
      });
      expect(recordOf({ ledger }, lobby.grants.party).keyHash).toBe(lobby.server.ledger.keyed[0].keyHash);
    });
  });

  it("counts as none if it is another match's", () => {
    expect(
      ledgerIn({ ...annotations, [MATCH_ANNOTATION]: MATCH.replace('"ended":0', '"ended":1') }).match,
    ).toBeUndefined();
  });
});
