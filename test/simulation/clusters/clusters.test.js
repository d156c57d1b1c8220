import { describe, expect, it } from 'vitest';
import { useSimulatedTime } from '../clock.js';
import { seedsFor } from '../plans.js';
import { EPISODES } from './episodes.js';
import { World } from './world.js';

const {
  slowness,
  blip,
  apiServerBlip,
  pause,
  partition,
  hangingWrites,
  outOfDns,
  newPodsWhileOutOfDns,
  rollout,
  crash,
  join,
  clientRestart,
} = EPISODES;

/** With `mayLeak`, a reply can be lost after it was sent, or a Pod dies with the withdrawals that it owes. */
const PLANS = {
  'a set, in calm': { via: 'set' },
  'a set, through blips, a rollout and a join': { via: 'set', episodes: [slowness, blip, rollout, join] },
  'a set, through blips with short deadlines': {
    via: 'set',
    episodes: [slowness, apiServerBlip, blip],
    timeoutMs: 1500,
    mayLeak: true,
  },
  'a set, through a partition and hanging writes': { via: 'set', episodes: [partition, hangingWrites] },
  'a set, through a pause, a crash and a gap in DNS': {
    via: 'set',
    episodes: [pause, crash, newPodsWhileOutOfDns],
    mayLeak: true,
  },
  'the client over a set': { via: 'client and set', episodes: [slowness, pause, rollout] },
  'the client alone, through blips, restarts and a join': {
    via: 'client',
    episodes: [slowness, blip, clientRestart, join],
  },
  'the client alone, through outages': { via: 'client', episodes: [pause, hangingWrites, crash, outOfDns] },
  'policies, through slowness and a partition': { via: 'policies', episodes: [slowness, partition] },
};

describe('several clusters in a seeded simulation', () => {
  useSimulatedTime();

  it('are each asked once by a client whose call follows their policies, when all are sold out', async () => {
    const paths = [];
    let error;
    async function call(world) {
      world.network.onRequest = (_from, _pod, _headers, path) => paths.push(path);
      error = await world.client
        .allocate({ namespace: 'default', multiClusterSetting: { enabled: true } })
        .catch((each) => each);
    }
    await new World(1, { via: 'client and policies', matches: 0, servers: 0, episodes: [call] }).run();
    expect([error.code, paths.filter((path) => path.endsWith('/Allocate')).length]).toEqual(['NO_CAPACITY', 3]);
  });

  it.each(Object.entries(PLANS))('keep their promises for %s', { timeout: 0 }, async (_name, plan) => {
    const seen = new Set();
    for (const seed of seedsFor({ weight: 10 })) {
      const { oracle } = await new World(seed, plan).run();
      const { ended, leaked } = oracle.finalCount();
      const breaches = [
        ...oracle.verdicts,
        ...ended.map((grant) => `${grant} was ended`),
        ...(plan.mayLeak ? [] : leaked.map((grant) => `${grant} has leaked`)),
      ];
      expect(breaches.slice(0, 5), `seed ${seed}`).toEqual([]);
      for (const outcome of Object.keys(oracle.seen)) seen.add(outcome);
    }
    // A plan that never reaches an outcome proves nothing about it.
    const hasOutages = plan.episodes?.some((episode) => [pause, partition].includes(episode));
    const outcomes = ['granted', 'repeat', 'confirm OK', hasOutages ? 'UNAVAILABLE' : 'NO_CAPACITY'];
    if (!process.env.SEED) expect([...seen]).toEqual(expect.arrayContaining(outcomes));
  });
});
