import { describe, expect, it } from 'vitest';
import { useSimulatedTime } from './clock.js';
import { LifecycleWorld } from './lifecycle-world.js';
import { LIFECYCLE_PLANS, seedsFor } from './plans.js';

/** The share of matches whose server may stay Allocated with nobody on it. */
const LEAKS = { underFaults: 0.02, otherwise: 0.005 };
const ENDINGS = [
  'lapse: shutdown',
  'lapse: returned',
  'lapse: partial',
  'confirm: found',
  'confirm: not found',
  'release: SHUT_DOWN',
  'release: RETURNED',
  'replied when confirmed',
  'told by a look-up',
  'kept: in_use',
  'reclaimed: release',
  'reclaimed: lapse',
];

describe('grants in a seeded simulation', () => {
  useSimulatedTime();

  it.each(Object.entries(LIFECYCLE_PLANS))(
    'are confirmed, released and lapse safely under %s',
    { timeout: 0 },
    async (_name, plan) => {
      const seeds = seedsFor({ weight: 2, ...plan });
      const seen = new Set();
      let [matches, leaked] = [0, 0];
      for (const seed of seeds) {
        const { oracle } = await new LifecycleWorld(seed, plan).run();
        expect(oracle.finalBreaches().slice(0, 5), `seed ${seed}`).toEqual([]);
        for (const ending of Object.keys(oracle.seen)) seen.add(ending);
        matches += oracle.matches;
        leaked += oracle.leaked.length;
      }
      expect(leaked, `servers leaked in ${matches} matches`).toBeLessThanOrEqual(
        Math.ceil(matches * (plan.faults || plan.falselyMarked ? LEAKS.underFaults : LEAKS.otherwise)),
      );
      // A plan that never reaches an ending proves nothing about it.
      const expected = seeds.length >= 10 ? ENDINGS : ENDINGS.filter((ending) => ending.startsWith('lapse'));
      const isPossible = (ending) => plan.released !== 0 || !ending.includes('release');
      if (seeds.length > 1) expect(expected.filter((ending) => isPossible(ending) && !seen.has(ending))).toEqual([]);
    },
  );
});
