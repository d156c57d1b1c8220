import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { contest } from '../../bench/demand/scenarios.js';
import { CallRate } from '../../dist/demand/call-rate.js';
import { reasonFor, sizeFor } from '../../dist/demand/sizing.js';
import { holds } from '../support/properties.js';

const QUIET = {
  replicas: 0,
  inUse: 0,
  waiting: 0,
  demandPerSecond: 0,
  usualShare: 1,
  startUpSeconds: 20,
  syncSeconds: 5,
  mayShrink: true,
  minReplicas: 0,
  maxReplicas: 1000,
};

describe('the sizing rule', () => {
  it.each([
    ['demand', { waiting: 5, minReplicas: 5, maxReplicas: 5 }],
    ['maximum', { waiting: 6, maxReplicas: 5 }],
    ['minimum', { waiting: 4, minReplicas: 5 }],
    ['shrinking', { replicas: 50 }],
    ['held', { replicas: 50, mayShrink: false }],
  ])('says when a size is set by "%s"', (reason, inputs) => {
    expect(reasonFor({ ...QUIET, ...inputs })).toBe(reason);
  });

  it.each([
    ['nothing for no demand', {}, 0],
    ['the servers in use, and the calls that wait', { inUse: 7, waiting: 2.5 }, 10],
    ['the calls expected while a server starts, and a margin', { demandPerSecond: 4 }, 100 + 40 + 3],
    ['a smaller margin for seats', { demandPerSecond: 0.16, usualShare: 0.01 }, 5],
    ['a part of the way down', { replicas: 100 }, 84],
    ['all the way down in the end', { replicas: 1 }, 0],
  ])('gives %s', (_name, inputs, size) => {
    expect(sizeFor({ ...QUIET, ...inputs })).toBe(size);
  });

  it('keeps within the limits, covers what is known, and shrinks only if it may', () => {
    const count = fc.nat(300);
    const amount = fc.double({ min: 0, max: 50, noNaN: true });
    const anyInputs = fc.record({
      ...Object.fromEntries(['replicas', 'inUse', 'minReplicas', 'maxReplicas'].map((name) => [name, count])),
      ...Object.fromEntries(
        ['waiting', 'demandPerSecond', 'startUpSeconds', 'syncSeconds'].map((name) => [name, amount]),
      ),
      mayShrink: fc.boolean(),
    });
    holds(anyInputs, (given) => {
      const inputs = { ...QUIET, ...given };
      const { replicas, inUse, waiting, mayShrink, minReplicas, maxReplicas } = inputs;
      const size = sizeFor(inputs);
      expect(Number.isInteger(size) && size <= maxReplicas).toBe(true);
      const least = Math.max(minReplicas, Math.floor(inUse + waiting), mayShrink ? 0 : replicas);
      expect(size).toBeGreaterThanOrEqual(Math.min(maxReplicas, least));
    });
  });
});

describe('the rate of calls', () => {
  function rateAfter(...phases) {
    const rate = new CallRate();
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

it.each([20, 120])(
  'fails a third as many calls as the best Buffer in a spike, with %i s to start',
  (startUpSeconds) => {
    const { usher, buffer } = contest({ scenario: 'spike', startUpSeconds, replicas: 3, seed: 7 });
    expect(buffer.serverHours).toBeGreaterThan(0.98 * usher.serverHours);
    expect(usher.failed).toBeLessThan(buffer.failed / 3);
  },
);
