import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Field } from '../../dist/base/parsing/field.js';
import { Rate } from '../../dist/demand/rate.js';
import { sizeFor, spareFor } from '../../dist/demand/sizing.js';
import { askedAgain, syncSecondsOf } from '../../dist/demand/syncs.js';
import { readFleetLimits } from '../../dist/input/read-fleet-limits.js';
import { holds } from '../support/properties.js';

const QUIET = {
  replicas: 0,
  inUse: 0,
  unserved: 0,
  expected: 0,
  returning: 0,
  nextRound: 0,
  recent: 0,
  lately: 0,
  doubtful: { now: 0, expected: 0 },
  taken: 0,
  shrinkSeconds: 5,
  minReplicas: 0,
  maxReplicas: 1000,
  risk: 0.0001,
};
const steady = (expected) => ({ expected, recent: expected, lately: 24 * expected });

describe('the sizing rule', () => {
  it.each([
    ['demand', { unserved: 5, minReplicas: 5, maxReplicas: 5 }],
    ['maximum', { unserved: 6, maxReplicas: 5 }],
    ['minimum', { unserved: 4, minReplicas: 5 }],
    ['shrinking', { replicas: 50 }],
    ['held', { replicas: 50, shrinkSeconds: 0 }],
  ])('says when a size is set by "%s"', (reason, inputs) => {
    expect(sizeFor({ ...QUIET, ...inputs })).toMatchObject({ reason, wanted: inputs.unserved ?? 0 });
  });

  it.each([
    ['nothing for no demand', {}, 0],
    ['the servers in use, and the callers who have none', { inUse: 7, unserved: 3 }, 10],
    ['the servers expected while one starts, and a margin', steady(100), 139],
    ['four spare for a call a minute', steady(25 / 60), 4],
    ['one for those, at a risk of 10%', { ...steady(25 / 60), risk: 0.1 }, 1],
    ['no more spare than the last lead time bears out', { expected: 600, recent: 100, lately: 100_000 }, 160],
    ['one spare after a quiet quarter of an hour', { expected: 0.2 }, 1],
    ['ten for any number of refusals without a key', { doubtful: { now: 500, expected: 9 }, lately: 50 }, 10],
    ['or as many as were taken', { doubtful: { now: 500, expected: 0 }, taken: 40 }, 40],
    ['a part of the way down', { replicas: 100 }, 84],
    ['all the way down in the end', { replicas: 1 }, 0],
  ])('gives %s', (_name, inputs, size) => {
    expect(sizeFor({ ...QUIET, ...inputs }).size).toBe(size);
  });

  // From tables of the Poisson distribution.
  it.each([
    [1, 0.05, 3],
    [10, 0.01, 18],
    [10, 0.5, 10],
    [0.00001, 0.0001, 0],
    [1_000_000, 0.5, 1_000_000],
  ])('covers %d expected, at a risk of %d, with %i', (expected, risk, spare) => {
    expect(spareFor(expected, risk)).toBe(spare);
  });

  it('keeps within the limits, covers what is known, buys little beyond that, and shrinks only if it may', () => {
    const count = fc.nat(300);
    const amount = fc.double({ min: 0, max: 5000, noNaN: true });
    const counts = ['replicas', 'inUse', 'unserved', 'recent', 'lately', 'minReplicas', 'maxReplicas'];
    const anyInputs = fc.record({
      ...Object.fromEntries(counts.map((name) => [name, count])),
      expected: amount,
      risk: fc.double({ min: 1e-8, max: 0.5, noNaN: true }),
      shrinkSeconds: fc.nat(30),
    });
    holds(anyInputs, (given) => {
      const { replicas, inUse, unserved, recent, shrinkSeconds, minReplicas, maxReplicas } = given;
      const { size, wanted } = sizeFor({ ...QUIET, ...given });
      expect(Number.isInteger(size) && size <= maxReplicas).toBe(true);
      const least = Math.max(minReplicas, inUse + unserved, shrinkSeconds > 0 ? 0 : replicas);
      expect(size).toBeGreaterThanOrEqual(Math.min(maxReplicas, least));
      expect(wanted - inUse - unserved).toBeLessThanOrEqual(1.5 * recent + 10);
    });
  });
});

describe('usher.dev/shortage-risk', () => {
  const read = (text) =>
    readFleetLimits(new Field({ 'usher.dev/max-replicas': '1', 'usher.dev/shortage-risk': text }, 'json')).risk;

  it('is a percentage', () => expect([undefined, ' 1 %', '.5%', '50%'].map(read)).toEqual([0.0001, 0.01, 0.005, 0.5]));
  it.each(['0.01', '0%', '51%', '', 'low'])('is not %j', (text) => expect(() => read(text)).toThrow('percent sign'));
});

it.each([
  ['10 s until it is known', [0, 30], 10],
  ['the usual gap', [0, 30, 60], 30],
  ["not the controller's repeats", [0, 30, 60, 60.2, 60.4, 60.6, 60.8, 61, 64, 90, 90.2, 93.2], 30],
  ['not one outage', [0, 5, 10, 200, 205], 5],
  ['a sync of one second, among repeats', [0, 1, 2, 2.2, 3, 4, 5], 1],
])('the time between syncs is %s', (_name, times, seconds) => {
  expect(syncSecondsOf(times.reduce((before, at) => askedAgain(before, at), undefined))).toBe(seconds);
});

describe('the rate', () => {
  function rateAfter(...phases) {
    const rate = new Rate();
    let now = 0;
    for (const [perSecond, seconds] of phases) {
      for (let call = 1; call <= perSecond * seconds; call++) rate.add(now + call / perSecond, 1);
      now += seconds;
    }
    return rate.perSecond(now);
  }
  const TRICKLE = [1 / 60, 7200];

  it('is not moved by two calls together, and follows a spike within seconds', () => {
    expect(rateAfter(TRICKLE, [2, 1])).toBeLessThan(1.1 / 60);
    expect(rateAfter(TRICKLE, [5, 20])).toBeGreaterThan(4);
  });

  it('falls slowly, and reaches zero', () => {
    expect(rateAfter([5, 3600], [0, 20])).toBeGreaterThan(4);
    expect(rateAfter([5, 3600], [0, 600])).toBeLessThan(0.1);
    expect(rateAfter([5, 3600], [0, 1801])).toBe(0);
  });
});
