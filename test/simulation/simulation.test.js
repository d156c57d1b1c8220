import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { times } from '../support/processes.js';
import { World } from './world.js';

// SEED=7 SIMULATIONS=1 replays one run; a large SIMULATIONS searches further.
const SEEDS = times(Number(process.env.SIMULATIONS ?? 60), (index) => Number(process.env.SEED ?? 1) + index);
const NETWORK = {
  slow: 0.03,
  unsent: 0.03,
  throttled: 0.01,
  rejected: 0.01,
  lostRequest: 0.04,
  lateRequest: 0.04,
  lostReply: 0.08,
  silence: 0.003,
};

// Leaks are allowed only where docs/guarantees.md says that doubt leaves a server Allocated.
const PLANS = {
  'a bad network and other writers': { servers: 30, faults: NETWORK, outsiders: 6, matchEnds: 8, mayLeak: false },
  'a small fleet that sells out': { servers: 4, faults: NETWORK, outsiders: 2, matchEnds: 15, mayLeak: false },
  relists: { servers: 30, faults: { ...NETWORK, relist: 0.03 }, matchEnds: 8, mayLeak: false },
  'crashes, with callers that retry': {
    servers: 150,
    faults: NETWORK,
    crashes: 4,
    everyoneRetries: true,
    mayLeak: false,
  },
  'everything at once': {
    servers: 8,
    faults: { ...NETWORK, relist: 0.03 },
    outsiders: 12,
    matchEnds: 20,
    crashes: 3,
    mayLeak: true,
  },
};

describe('three allocators in a seeded simulation', () => {
  beforeEach(() => vi.useFakeTimers({ now: 0 }));
  afterEach(() => vi.useRealTimers());

  it.each(Object.entries(PLANS))('keep their promises under %s', { timeout: 0 }, async (_name, plan) => {
    let answered = 0;
    let givenBack = 0;
    for (const seed of SEEDS) {
      const world = await new World(seed, plan).run();
      expect([...world.unsafe(), ...(plan.mayLeak ? [] : world.leaks())], `seed ${seed}`).toEqual([]);
      answered += world.answers.size;
      givenBack += world.matches.filter(({ shutDownByUsher }) => shutDownByUsher).length;
    }
    // A run in which nothing is granted or given back would prove nothing.
    expect(answered / SEEDS.length).toBeGreaterThan(8);
    expect(givenBack).toBeGreaterThan(0);
  });
});
