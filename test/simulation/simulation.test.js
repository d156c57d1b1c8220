import { describe, expect, it } from 'vitest';
import { useSimulatedTime } from './clock.js';
import { PLANS, seedsFor } from './plans.js';
import { World } from './world.js';

describe('allocators in a seeded simulation', () => {
  useSimulatedTime();

  it.each(Object.entries(PLANS))('keep their promises under %s', { timeout: 0 }, async (_name, plan) => {
    const seeds = seedsFor(plan);
    let granted = 0;
    for (const seed of seeds) {
      const world = await new World(seed, plan).run();
      expect(world.breaches().slice(0, 5), `seed ${seed}`).toEqual([]);
      granted += world.matches.callersTold;
    }
    // A run in which little is granted would prove little.
    expect(granted / seeds.length).toBeGreaterThan(plan.grants ?? 8);
  });
});
