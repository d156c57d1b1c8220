import { describe, expect, it } from 'vitest';
import { useSimulatedTime } from './clock.js';
import { sleep } from './faulty-store.js';
import { LaunchNight } from './launch-night.js';
import { seedsFor } from './plans.js';

const slowsTo = (perSecond, afterMs) => (night) =>
  sleep(afterMs).then(() => (night.cluster.writeLimit.perSecond = perSecond));

const joins = (afterMs) => (night) => sleep(afterMs).then(() => night.addReplica());
const distantAfter = (afterMs, roundTripMs) => (night) =>
  sleep(afterMs).then(() => Object.assign(night.link, { roundTripMs }));

/** `possible` is the most grants a second, if that is not the API server's limit. */
const OVERLOADS = {
  '1.2 times the limit': { load: 1.2 },
  '3 times the limit': {},
  '10 times the limit': { load: 10, limit: 50 },
  'one replica that writes two at a time': {
    replicas: 1,
    maxConcurrent: 2,
    roundTripMs: 190,
    possible: 9.5,
    load: 0.3,
  },
  'an API server that takes 10 writes a second': { limit: 10, seconds: 60 },
  'the same at 1.2 times': { limit: 10, load: 1.2, seconds: 60 },
  'forty namespaces': { namespaces: 40 },
  'ten namespaces on a slow API server': { namespaces: 10, limit: 30, seconds: 40 },
  'ten replicas': { replicas: 10 },
  'a limit of API_SERVER_QPS': { replicas: 1, rate: { perSecond: 20, burst: 20 }, possible: 20, load: 0.6 },
  'keys, on a cache that is 400 ms late': { kind: 'keyed', lagMs: 400, roundTripMs: 30 },
  'seats that share no write': { kind: 'seat', replicas: 1, roundTripMs: 90, possible: 9.5, load: 0.3 },
  'deadlines of 500 ms': { patienceMs: 500 },
  'callers who send no deadline': { isDeadlineHidden: true, seconds: 40 },
  'the same on a slow API server': { isDeadlineHidden: true, limit: 10, seconds: 120, replicas: 1 },
  'a replica that joins': { episodes: [joins(8000), joins(16_000)], seconds: 40 },
  'every write turns 700 ms slower': { episodes: [distantAfter(5000, 700)], seconds: 60, load: 0.6, possible: 55 },
  'an API server that slows to a third': { episodes: [slowsTo(33, 10_000)], possible: 50, seconds: 40, load: 1 },
};

describe('on launch night', () => {
  useSimulatedTime();
  async function* nights(plan) {
    for (const seed of seedsFor({ weight: 30 })) yield (await new LaunchNight(seed, plan).run()).figures;
  }

  it.each(Object.entries(OVERLOADS))('%s: the full rate is granted, and little is wasted', async (_name, plan) => {
    for await (const { perSecond, wastedShare, medianRefusalMs, outcomes } of nights(plan)) {
      const told = JSON.stringify(outcomes);
      expect(perSecond, told).toBeGreaterThan(0.8 * (plan.possible ?? plan.limit ?? 100));
      expect(wastedShare, told).toBeLessThan(0.02);
      expect(medianRefusalMs, told).toBe(0);
    }
  });

  it.each(
    Object.entries({
      '80% of the limit': { load: 0.8 },
      'a distant API server': { load: 0.8, roundTripMs: 200 },
      'one that is a second away, with patient callers': { load: 0.4, roundTripMs: 1000, patienceMs: 30_000 },
      'a burst on an API server that is 100 ms away': {
        limit: 1000,
        load: 30,
        seconds: 0.01,
        roundTripMs: 100,
        servers: 600,
      },
      'a burst that fits its deadline': { load: 50, seconds: 0.01 },
      'a burst of ten seconds of work': { load: 100, seconds: 0.1, patienceMs: 30_000, servers: 1500 },
    }),
  )('%s: no call is refused', async (_name, plan) => {
    for await (const { outcomes, wastedShare } of nights(plan))
      expect([Object.keys(outcomes), wastedShare], JSON.stringify(outcomes)).toEqual([['granted'], 0]);
  });

  it.each([
    [100, 20],
    [20, 60],
  ])('Confirm and Release get through, at %i writes a second for %i s', async (limit, seconds) => {
    for await (const { laterOutcomes, wastedShare } of nights({ limit, seconds, kind: 'first', finished: 0.5 })) {
      expect(Object.keys(laterOutcomes).sort()).toEqual(['confirm OK', 'release OK']);
      expect(wastedShare).toBeLessThan(0.02);
    }
  });
});
