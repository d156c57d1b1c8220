import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { annotationsOf, ledgerIn } from '../../dist/ledger/annotations.js';
import { emptinessOf } from '../../dist/ledger/emptiness.js';
import { giveBack } from '../../dist/ledger/give-back.js';
import { pin, recordOf } from '../../dist/ledger/grants.js';
import { interpret } from '../../dist/ledger/interpret.js';
import { MATCH_ANNOTATION } from '../../dist/ledger/match-format.js';
import { lapse, markAnswered, release } from '../../dist/ledger/release.js';
import { endingRuleOf } from '../../dist/model/ending-rule.js';
import { LAST_ALLOCATED } from '../../dist/model/game-server.js';
import { requirement } from '../../dist/model/labels.js';
import { seats } from '../support/fleet.js';
import { Lobby } from '../support/lobby.js';
import { holds } from '../support/properties.js';

const PENDING = { confirmWithinMs: 5000 };
const BY_LABEL = { ...PENDING, confirmLabels: [requirement('loaded', 'In', ['true'])] };
const BARE = { counters: {}, lists: {} };
const list = (...values) => ({ values, capacity: 1000 });
const adding = (amount) => ({ counters: { players: { action: 'Increment', amount } } });
const verdictOf = ({ keptBecause, server }) => keptBecause ?? (server.state === 'Shutdown' ? 'at once' : 'later');

function counting(counts, players) {
  const counters = Object.fromEntries(Object.entries(counts).map(([name, count]) => [name, { count, capacity: 1000 }]));
  return new Lobby('Ready', { counters, lists: {}, annotations: players && { 'usher.dev/players': players } });
}

/** The ledger as release 7095244 writes it back. */
function withoutNewFields(lobby) {
  const annotations = annotationsOf(lobby.server.ledger);
  const dropped = { generation: undefined, uid: undefined, authorship: undefined };
  const rest = { ...JSON.parse(annotations['usher.dev/grants']), ...dropped };
  const ledger = ledgerIn({ ...annotations, 'usher.dev/grants': JSON.stringify(rest) });
  lobby.server = interpret({ ...lobby.server, ledger }, undefined, true);
}

describe.each(Object.entries({ release, lapse, giveBack }))('the guard on Shutdown, after a %s', (_name, rule) => {
  const undo = (meanwhile, lobby = new Lobby()) => {
    lobby.join('last', ['ann'], PENDING);
    meanwhile?.(lobby);
    return verdictOf(lobby.end(rule, 'last'));
  };

  it('ends a server that only Usher has changed, whatever it began with', () => {
    expect(undo()).toBe('at once');
    const lobby = new Lobby('Ready', { ...seats(9, 2), lists: { players: list('bot-1', 'bot-2'), expected: list() } });
    expect(undo(() => lobby.change({ labels: new Map([['map', 'x']]) }), lobby)).toBe('at once');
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
      (lobby) => (lobby.take('earlier', {}), lobby.end(release, 'earlier', { keepServer: true })),
    ],
    ['not_counted', 'a count that the game set too low', (lobby) => lobby.drop('players', 'nobody', 1n)],
    ['not_counted', 'a write by release 7095244', withoutNewFields],
  ])('says %s after %s', (reason, _event, meanwhile) => {
    expect(undo(meanwhile)).toBe(reason);
  });

  it.each([
    ['its true count, which the seats make too', 10, [1, 6, 10], 'not_counted'],
    ['a friend who stays when the host has left', 1, [2, 1], 'not_counted'],
    ['fewer players than seats', 10, [3], 'not_counted'],
    ['that all have left', 10, [3, 0], 'at once'],
  ])('heeds a game that has written %s', (_what, amount, counts, verdict) => {
    for (const players of [undefined, 'players']) {
      const lobby = counting({ players: 0 }, players);
      lobby.take('last', adding(amount), PENDING);
      for (const count of counts) lobby.count({ players: count });
      expect(verdictOf(lobby.end(rule, 'last'))).toBe(verdict);
    }
  });

  it.each([
    [undefined, 0, 'in_use'],
    ['connected', 0, 'at once'],
    [' connected , players', 0, 'at once'],
    ['connected', 2, 'in_use'],
    ['conected', 0, 'bad_annotation'],
    [' ', 0, 'bad_annotation'],
  ])('with a round counter, usher.dev/players %j and %i connected says %s', (players, connected, verdict) => {
    const lobby = counting({ players: 0, connected: 0, round: 0 }, players);
    lobby.take('last', {}, PENDING);
    lobby.count({ round: 1, connected });
    expect(verdictOf(lobby.end(rule, 'last'))).toBe(verdict);
  });

  it('does not take free rooms that have run out for an empty server', () => {
    const lobby = counting({ rooms: 3 });
    lobby.take('last', {}, PENDING);
    lobby.count({ rooms: 0 });
    expect(verdictOf(lobby.end(rule, 'last'))).toBe('opening_unknown');
  });

  it('keeps players who were there at Ready, if the annotation names their counter', () => {
    const lobby = counting({ players: 3 }, 'players');
    lobby.take('last', adding(1), PENDING);
    expect(verdictOf(lobby.end(rule, 'last'))).toBe('in_use');
  });

  it('keeps a server that Usher did not take from Ready', () => {
    expect(undo(undefined, new Lobby('Allocated'))).toBe('not_opened');
  });

  it('ends a server without an owner only if the caller asks', () => {
    expect(undo(undefined, new Lobby('Ready', { ownerless: true }))).toBe(rule === release ? 'at once' : 'no_owner');
  });

  it('keeps a server whose record of the match was removed', () => {
    const strip = (lobby) => {
      const annotations = { ...annotationsOf(lobby.server.ledger), [MATCH_ANNOTATION]: undefined };
      lobby.server = { ...lobby.server, ledger: ledgerIn(annotations) };
    };
    expect(undo(strip)).toBe('not_opened');
  });
});

describe('an empty server ends', () => {
  const HELD = { ...BY_LABEL, replyWhen: 'confirmed' };
  const afterAnother = (lobby) => (lobby.take('other', {}), lobby.end(release, 'other'));
  const repeated = (holdsReply) => (lobby) =>
    (lobby.server = pin(lobby.server, { ...lobby.grants.last, holder: 'repeat' }, holdsReply));

  it.each([
    ['at once', 'a give-back', giveBack, {}, {}],
    ['later', 'a give-back, where another caller was told', giveBack, BARE, {}, afterAnother],
    ['at once', 'a release with nothing to hear', release, BARE, {}],
    ['at once', 'a lapse with nothing to hear', lapse, BARE, PENDING],
    ['later', 'a release', release, {}, {}],
    ['later', 'a lapse', lapse, {}, PENDING],
    ['later', 'a lapse that awaited a label', lapse, BARE, BY_LABEL],
    ['later', 'a release that awaited a label', release, BARE, BY_LABEL],
    ['at once', 'a lapse whose reply was held', lapse, {}, HELD],
    ['at once', 'such a lapse, with a repeat that waited too', lapse, {}, HELD, repeated(true)],
    ['later', 'such a lapse, with a repeat that did not', lapse, {}, HELD, repeated(false)],
    ['later', 'such a lapse, after a look-up', lapse, {}, HELD, (lobby) => lobby.end(markAnswered, 'last')],
  ])('%s after %s', (verdict, _what, rule, server, options, meanwhile = () => {}) => {
    const lobby = new Lobby('Ready', server);
    lobby.take('last', {}, options);
    meanwhile(lobby);
    expect(verdictOf(lobby.end(rule, 'last', { hasNoQuietTime: false }))).toBe(verdict);
  });

  it('later while its Fleet is not known, whose annotation may say more', () => {
    const lobby = new Lobby();
    lobby.take('last', {});
    expect(verdictOf(lobby.end(giveBack, 'last', { fleet: 'unknown' }))).toBe('later');
  });
});

describe('the verdict on an empty server', () => {
  const answerOf = (server) => emptinessOf(server, endingRuleOf(server, undefined)).answer;

  it("stays unknown after Usher's own zero, until the game has counted again", () => {
    const lobby = counting({ players: 0, round: 0 }, 'players');
    lobby.take('party', adding(4));
    lobby.count({ players: 3 });
    lobby.end(release, 'party');
    const answers = [answerOf(lobby.server)];
    for (const counts of [{ round: 1 }, { players: 2 }, { players: 0 }]) {
      lobby.count(counts);
      answers.push(answerOf(lobby.server));
    }
    expect(answers).toEqual(['unknown', 'unknown', 'occupied', 'empty']);
  });

  it('is empty again after a no-show on a server that the game had left empty', () => {
    const lobby = counting({ players: 0 }, 'players');
    lobby.take(undefined, adding(2));
    lobby.count({ players: 0 });
    lobby.take('no-show', adding(2), PENDING);
    lobby.end(lapse, 'no-show');
    expect(answerOf(lobby.server)).toBe('empty');
  });

  it('is never "empty" while the last count that a game wrote is above zero, on any replica', () => {
    const step = fc.oneof(
      fc.record({ seats: fc.nat(3) }),
      fc.record({ release: fc.nat(5) }),
      fc.record({ count: fc.nat(4) }),
    );
    holds(fc.array(step, { maxLength: 12 }), fc.constantFrom(undefined, 'players'), (steps, players) => {
      const lobby = counting({ players: 0 }, players);
      lobby.take('key-0', adding(1));
      let [written, stored] = [0, lobby.server.ledger];
      for (const [index, step] of [...steps.entries()].slice(1)) {
        if (lobby.server.state !== 'Allocated') return;
        const { generation } = lobby.server;
        if ('seats' in step) lobby.take(`key-${index}`, adding(step.seats));
        else if ('release' in step) lobby.grants[`key-${step.release}`] && lobby.end(release, `key-${step.release}`);
        else lobby.count({ players: step.count });
        if ('count' in step && lobby.server.generation > generation) written = step.count;
        if (lobby.server.ledger.writers[0][1] !== stored.writers[0][1]) stored = lobby.server.ledger;
        const fresh = interpret({ ...lobby.server, ledger: stored }, undefined, true);
        if (written > 0) expect([answerOf(lobby.server), answerOf(fresh)]).not.toContain('empty');
      }
    });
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
  function applyCopy({ isWatched, hasCopiedLedger }) {
    const lobby = new Lobby();
    lobby.join('released', ['bo']);
    lobby.join('party', ['ann'], PENDING);
    const { ledger } = lobby.server;
    lobby.end(release, 'released');
    if (!isWatched) lobby.server = { ...lobby.server, ledger: undefined };
    lobby.change({ ledger, hasCopiedLedger });
    return lobby;
  }

  it.each([true, false])('brings back no released key and no terms, if kubectl marked it: %s', (hasCopiedLedger) => {
    const lobby = applyCopy({ isWatched: true, hasCopiedLedger });
    expect([lobby.end(release, 'released'), lobby.end(lapse, 'party')]).toEqual([undefined, undefined]);
    expect([verdictOf(lobby.end(release, 'party')), lobby.summary]).toEqual(['restored', ['Allocated', 0, '', '']]);
  });

  it('holds no grant for a replica that did not see what it replaced', () => {
    const { ledger } = applyCopy({ isWatched: false, hasCopiedLedger: true }).server;
    expect(ledger).toMatchObject({ keyed: [], match: undefined });
  });
});

describe('a server that someone else allocated while no replica was watching', () => {
  function keysAfter(writes, lobby, changes) {
    const annotations = new Map([[LAST_ALLOCATED, 'theirs']]);
    const stored = { ...lobby.server, ...changes, annotations, generation: lobby.server.generation + writes };
    return interpret(stored, undefined, true).ledger.keyed.length;
  }

  it('keeps its keys if it cannot have been Ready meanwhile, or still lists their players', () => {
    const [bare, lobby] = [new Lobby('Ready', BARE), new Lobby()];
    bare.take('match', {});
    lobby.join('party', ['ann']);
    const emptied = { lists: new Map([['players', list()]]) };
    expect([keysAfter(0, bare), keysAfter(2, bare)]).toEqual([1, 0]);
    expect([keysAfter(1, lobby, emptied), keysAfter(5, lobby), keysAfter(2, lobby, emptied)]).toEqual([1, 1, 0]);
  });
});

describe('the stored match', () => {
  const MATCH =
    '{"v":1,"origin":"abcdef1","ended":0,"opening":"filled","opener":["matchmaker",1000],"undone":1,"answered":true,' +
    '"keptFor":"keep_server","lapsed":[[2,1,["bo"]]]}';
  const lobby = new Lobby('Ready', { ...seats(9, 1) });
  lobby.take('gone', {});
  lobby.join('party', ['ann', 'bo'], { ...PENDING, confirmList: 'expected' });
  lobby.end(release, 'gone', { keepServer: true });
  lobby.drop('expected', 'ann');
  lobby.end(lapse, 'party');
  const annotations = annotationsOf(lobby.server.ledger);

  it('keeps its format', () => {
    expect(annotations[MATCH_ANNOTATION]).toBe(MATCH);
    expect(ledgerIn(annotations)).toEqual(lobby.server.ledger);
  });

  it('carries the fields of a later release through a write, as the other two annotations do', () => {
    const later = Object.entries(annotations).map(([key, text]) => [key, text.replace(/}$/, ',"later":[1]}')]);
    const copy = Object.assign(new Lobby(), {
      server: { ...lobby.server, ledger: ledgerIn(Object.fromEntries(later)) },
    });
    copy.join('next', ['cy']);
    const written = Object.values(annotationsOf(copy.server.ledger));
    expect(written.map((text) => JSON.parse(text).later)).toEqual([[1], [1], [1]]);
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
