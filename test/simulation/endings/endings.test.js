import { describe, expect, it } from 'vitest';
import { useSimulatedTime } from '../clock.js';
import { ENDING_PLANS, seedsFor } from '../plans.js';
import { EndingsWorld } from './world.js';

describe('servers in a seeded simulation', () => {
  useSimulatedTime();

  it.each(Object.entries(ENDING_PLANS))(
    'end only when empty, and in time, with %s',
    { timeout: 0 },
    async (name, plan) => {
      const seen = { matches: 0, leaked: 0 };
      for (const seed of seedsFor({ weight: 5, ...plan })) {
        const { breaches, oracle } = await new EndingsWorld(seed, plan).run();
        expect(breaches.slice(0, 5), `seed ${seed}`).toEqual([]);
        const counts = { ...oracle.seen, matches: oracle.matches, leaked: oracle.leaked.length };
        for (const [what, count] of Object.entries(counts)) seen[what] = (seen[what] ?? 0) + count;
      }
      if (process.env.SIMULATION_FIGURES) console.log(name, seen);
      // A plan that never reaches an ending proves nothing about it.
      const causes = ['release', 'lapse', ...(plan.isAnnotated ? ['empty_for'] : [])];
      expect(causes.filter((cause) => !seen[`reclaimed: ${cause}`])).toEqual([]);
    },
  );
});
