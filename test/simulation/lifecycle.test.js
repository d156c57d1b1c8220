import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { LifecycleWorld } from './lifecycle-world.js';
import { LIFECYCLE_PLANS, seedsFor } from './plans.js';

const ENDINGS = [
  'lapse: shutdown',
  'lapse: returned',
  'lapse: partial',
  'confirm: found',
  'confirm: not found',
  'release: SHUT_DOWN',
  'release: RETURNED',
  'replied when confirmed',
];

describe('grants in a seeded simulation', () => {
  beforeEach(() => vi.useFakeTimers({ now: 0 }));
  afterEach(() => vi.useRealTimers());

  it.each(Object.entries(LIFECYCLE_PLANS))(
    'are confirmed, released and lapse safely under %s',
    { timeout: 0 },
    async (_name, plan) => {
      const seeds = seedsFor({ weight: 2, ...plan });
      const seen = new Set();
      for (const seed of seeds) {
        const { oracle } = await new LifecycleWorld(seed, plan).run();
        expect(oracle.finalBreaches().slice(0, 5), `seed ${seed}`).toEqual([]);
        for (const ending of Object.keys(oracle.seen)) seen.add(ending);
      }
      // A plan that never reaches an ending proves nothing about it.
      if (seeds.length >= 10) expect(ENDINGS.filter((ending) => !seen.has(ending))).toEqual([]);
    },
  );
});
