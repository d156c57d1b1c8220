// Races, pinned as short scripts that print each state and its effects.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import * as keys from '../../dist/allocator/keys/key-state.js';
import * as writes from '../../dist/allocator/write/write-state.js';
import { unavailable } from '../../dist/protocol/errors.js';
import { times } from '../support/processes.js';
import { holds } from '../support/properties.js';

const answered = (kind, more) => ({ type: 'answered', outcome: { kind, ...more } });
const EVENTS = {
  submit: { type: 'submitted', isStale: false, turnInMs: 0 },
  submitStale: { type: 'submitted', isStale: true, turnInMs: 0 },
  submitYielding: { type: 'submitted', isStale: true, turnInMs: 50 },
  permit: { type: 'permitted', isWanted: true },
  permitUnwanted: { type: 'permitted', isWanted: false },
  conflict: answered('conflict'),
  unknown: answered('unknown', { cause: 'reset' }),
  unsent: answered('unsent', { cause: 'refused' }),
  rejected: answered('rejected', { error: unavailable('401') }),
  throttled: answered('throttled', { retryInMs: 1000 }),
  readFailed: { type: 'readEnded', isUnchanged: false },
  readSame: { type: 'readEnded', isUnchanged: true },
  timeUp: { type: 'timeUp' },
  newer: { type: 'newerVersion' },
  deleted: { type: 'deleted' },
};

function play(script) {
  let state = writes.IDLE;
  return script.split(' ').map((name) => {
    const step = writes.step(state, EVENTS[name]);
    ({ state } = step);
    return [`${name}: ${state.name}`, ...step.effects.map(({ type }) => type)].join(' ');
  });
}

describe('the write protocol', () => {
  it('reads the server after a conflict', () => {
    expect(play('submit permit conflict newer')).toEqual([
      'submit: queued askPermit',
      'permit: sending send',
      'conflict: awaitingVersion read setTimer',
      'newer: idle settle',
    ]);
  });

  it('reads a contended server first, and keeps its changes', () => {
    expect(play('submitStale newer readFailed')).toEqual([
      'submitStale: refreshing read',
      'newer: refreshing',
      'readFailed: queued askPermit',
    ]);
  });

  it('reads it only after the other replicas have had their turn', () => {
    expect(play('submitYielding newer timeUp readFailed')).toEqual([
      'submitYielding: refreshing setTimer',
      'newer: refreshing',
      'timeUp: refreshing read',
      'readFailed: queued askPermit',
    ]);
  });

  it('lets callers move on from a conflict whose version never comes', () => {
    expect(play('submit permit conflict readFailed timeUp timeUp').slice(3)).toEqual([
      'readFailed: awaitingVersion',
      'timeUp: outdated reconnect loseAll setTimer',
      'timeUp: idle',
    ]);
  });

  it('does not, if that version may be its own', () => {
    expect(play('submit permit unknown permit conflict timeUp').slice(2)).toEqual([
      'unknown: inDoubt askPermit',
      'permit: sending send',
      'conflict: awaitingVersion read setTimer',
      'timeUp: inDoubt reconnect setTimer',
    ]);
  });

  it('writes for callers that have left only to shut out a doubtful attempt', () => {
    expect(play('submit permit unsent permitUnwanted').at(-1)).toBe('permitUnwanted: idle settle');
    expect(play('submit permit unknown permitUnwanted').at(-1)).toBe('permitUnwanted: sending send');
  });

  it('gives up on a conflict that a webhook made up', () => {
    const round = 'permit conflict readSame';
    expect(play(`submit ${round} ${round} timeUp ${round}`).at(-1)).toBe('readSame: idle fail');
  });

  it('leaves doubt only for a newer version or a deletion', () => {
    const others = Object.keys(EVENTS).filter((name) => name !== 'newer' && name !== 'deleted');
    holds(fc.array(fc.constantFrom(...others), { minLength: 1, maxLength: 40, size: 'max' }), (names) => {
      const lines = play(`submit permit unknown ${names.join(' ')}`).slice(2);
      expect(
        lines.filter((line) => /: (?:idle|outdated|queued|backingOff)| (?:fail|settle|loseAll)/.test(line)),
      ).toEqual([]);
    });
  });

  it('stops writing in the end, and does not claim to know the outcome', () => {
    const rounds = times(writes.MOST_SENDS, () => 'permit unknown timeUp').join(' ');
    expect(play(`submit ${rounds} permit`).at(-1)).toBe('permit: idle abandon');
  });
});

describe('the key protocol', () => {
  function follow(...moments) {
    let state = keys.LOOKING;
    return moments.map((facts) => {
      const step = keys.step(state, { now: 0, watch: 'current', winner: 'none', own: 'none', ...facts });
      ({ state } = step);
      return `${state.name} ${step.effect.error?.code ?? step.effect.type}`;
    });
  }

  it('answers with its own grant once that is seen to be first', () => {
    expect(follow({}, { own: 'unseen' }, { own: 'first' })).toEqual([
      'looking grant',
      'awaitingWatch wait',
      'awaitingWatch answer',
    ]);
  });

  it('answers a first call as soon as its grant is stored, whatever the watch does', () => {
    const first = { isFirst: true, watch: { failing: unavailable('down') } };
    expect(follow(first, { ...first, own: 'unseen' })).toEqual(['looking grant', 'looking answer']);
  });

  it('ignores a mark that it can see to be false', () => {
    const moments = [{ winner: 'unseen' }, { winner: 'sameRequest' }, { winner: 'sameRequest', own: 'unseen' }];
    expect(moments.flatMap((facts) => follow({ ...facts, isFirst: true }))).toEqual([
      'looking wait',
      'looking pin',
      'awaitingWatch wait',
    ]);
  });

  it('pins an earlier grant, for the same request only', () => {
    expect(follow({ own: 'passed', winner: 'sameRequest' }, { winner: 'otherRequest' })).toEqual([
      'outranked pin',
      'outranked refuseIfHeld',
    ]);
  });

  it('steps back from a tie, and does not wait for ever', () => {
    const tied = { winner: 'tied' };
    expect(follow({ ...tied, own: 'passed' }, { ...tied, now: 100 }, { ...tied, now: 4000 })).toEqual([
      'tied dropOwn',
      'tied wait',
      'tied UNAVAILABLE',
    ]);
  });

  it('writes a grant only with none of its own, no winner and a watch that keeps up', () => {
    const granting = ['current', 'late', 'listing', { failing: unavailable('down') }]
      .flatMap((watch) =>
        ['none', 'unseen', 'tied', 'sameRequest', 'otherRequest'].map((winner) => ({ watch, winner })),
      )
      .flatMap((facts) =>
        ['none', 'unrecorded', 'unseen', 'first', 'passed', 'ended'].map((own) => ({ ...facts, own })),
      )
      .filter((facts) => follow(facts)[0].endsWith('grant'));
    expect(granting).toEqual([{ watch: 'current', winner: 'none', own: 'none' }]);
  });
});
