// What a set does when a cluster is briefly silent, cut off, or gone. Each story is one way to a second server.
import { describe, expect, it } from 'vitest';
import { times } from '../../support/processes.js';
import { useSimulatedTime } from '../clock.js';
import { sleep } from '../faulty-store.js';
import { block, cutOff } from './episodes.js';
import { grantOf, keyed, play, whereOf, WHOLE, withRoom } from './scene.js';

const KEYS = times(6, (index) => `match-${index}`);
const isFromPod = (from) => from.startsWith('pod-');
const partition = (world, cluster, ms) =>
  block(world, ms, (from, pod) => isFromPod(from) && cutOff(cluster)(from, pod));
const repeat = (world, pod, headers, timeoutMs) =>
  Promise.all(KEYS.map((key) => world.call(pod, 'Allocate', WHOLE, keyed(key, headers), timeoutMs)));
const outcomesOf = (replies) => [...new Set(replies.map(whereOf))];

/** Every key gets a match in `home`, and then every cluster has room. */
async function startMatches(world, home) {
  home.add(KEYS.length);
  await sleep(500);
  await repeat(world, world.eu.pods[0]);
  for (const cluster of world.clusters) cluster.add(KEYS.length);
  await sleep(1000);
}

/** A call reaches `us`, whose reply is lost for good, and is answered from `eu`. */
async function moveOn(world, entry, headers) {
  const { us, eu, network } = world;
  for (const cluster of [us, eu]) cluster.add(1);
  await sleep(500);
  const isCut = (from, pod) => isFromPod(from) && cutOff(us)(from, pod);
  network.onRequest = (_from, pod, _headers, path) =>
    pod.cluster === us && path.endsWith('/Allocate') && network.blocks.add(isCut);
  const told = await world.call(entry, 'Allocate', WHOLE, { ...headers, 'usher-clusters': 'us,eu' });
  network.onRequest = () => {};
  expect([whereOf(told), us.allocated().length]).toEqual(['eu', 1]);
  return () => network.blocks.delete(isCut);
}

const BLIPS = {
  'its own API server is away': [
    'eu',
    async ({ eu }) => (eu.plane.setDown(true), await sleep(2500), eu.plane.setDown(false)),
  ],
  "another's API server is away": [
    'us',
    async ({ us }) => (us.plane.setDown(true), await sleep(2500), us.plane.setDown(false)),
  ],
  'a peer pauses': ['us', (world) => partition(world, world.us, 2500)],
};

describe('a blip', () => {
  useSimulatedTime();

  describe.each(Object.entries(BLIPS))('in which %s', (_name, [home, blip]) => {
    it.each([
      [10_000, home],
      [1000, 'UNAVAILABLE'],
    ])('gives a repeat with %i ms no second server, but %s', async (timeoutMs, outcome) => {
      const replies = await play(async (world) => {
        await startMatches(world, world[home]);
        void blip(world);
        await sleep(200);
        return repeat(world, world.eu.pods[0], {}, timeoutMs);
      });
      expect(outcomesOf(replies)).toEqual([outcome]);
    });
  });

  it('that another follows at once gives no second server either', async () => {
    const replies = await play(async (world) => {
      await startMatches(world, world.us);
      const calls = times(14, (index) => sleep(index * 500).then(() => repeat(world, world.eu.pods[index % 2])));
      for (const [isDown, ms] of [
        [true, 3500],
        [false, 300],
        [true, 3500],
        [false, 0],
      ]) {
        world.us.plane.setDown(isDown);
        await sleep(ms);
      }
      return (await Promise.all(calls)).flat().filter(({ code }) => code !== 'UNAVAILABLE');
    });
    expect(outcomesOf(replies)).toEqual(['us']);
  });

  it("in one Pod's watch does not hide its cluster, however long it lasts", async () => {
    const replies = await play(async (world) => {
      await startMatches(world, world.eu);
      const [pod] = world.eu.pods;
      pod.store.watcher.failing({ kind: 'unreachable', cause: 'refused' });
      return [...(await repeat(world, pod)), ...(await sleep(6000), await repeat(world, pod))];
    });
    expect(outcomesOf(replies)).toEqual(['eu']);
  });

  it('does not split a party whose room is there, and does not hold up a call that any cluster can serve', async () => {
    const replies = await play(async (world) => {
      const [pod] = world.eu.pods;
      world.us.add(1, { state: 'Allocated', labels: { room: 'a' } });
      world.ap.add(5);
      await sleep(500);
      void partition(world, world.us, 3000);
      return Promise.all([withRoom('a'), WHOLE].map((request) => world.call(pod, 'Allocate', request, {}, 4000)));
    });
    expect(replies.map(whereOf)).toEqual(['us', 'ap']);
  });

  it('that lasts delays only the calls of its first 5 s', async () => {
    const replies = await play(async (world) => {
      world.eu.add(KEYS.length);
      world.us.plane.setDown(true);
      void partition(world, world.ap, 10_000);
      await sleep(5100);
      return repeat(world, world.eu.pods[0], {}, 1000);
    });
    expect(outcomesOf(replies)).toEqual(['eu']);
  });
});

describe('a key with two grants', () => {
  useSimulatedTime();

  /** Where repeats and GetGrant lead at every Pod, once `meanwhile` has run in a partition that gave each key a second server. */
  const afterPartition = (meanwhile) =>
    play(async (world) => {
      await startMatches(world, world.us);
      const healed = partition(world, world.us, 15_000);
      await repeat(world, world.eu.pods[0], { 'usher-retry': 'true', 'usher-clusters': 'eu' });
      expect(world.eu.allocated().length).toBe(KEYS.length);
      await meanwhile(world, (name) =>
        Promise.all(KEYS.map((key) => world.call(world.eu.pods[0], name, grantOf(key)))),
      );
      await healed;
      await sleep(3000);
      const asked = world.clusters.map(({ pods: [, pod] }) => [
        repeat(world, pod),
        world.call(pod, 'GetGrant', grantOf(KEYS[0])),
      ]);
      return outcomesOf((await Promise.all(asked.flat())).flat());
    });

  function gamesWrite({ eu }) {
    const counters = new Map([['players', { count: 1n, capacity: 4n }]]);
    for (const server of eu.allocated())
      eu.plane.write(server, { ...server, counters, generation: server.generation + 1 });
  }

  it.each([
    ['the earlier', () => {}, 'us'],
    ['the earlier, though the later was looked up', (_world, ask) => ask('GetGrant'), 'us'],
    ['the one that was confirmed', (_world, ask) => ask('Confirm'), 'eu'],
    ['the one whose game has written', gamesWrite, 'eu'],
  ])('leads to %s', async (_name, meanwhile, cluster) => {
    expect(await afterPartition(meanwhile)).toEqual([cluster]);
  });

  it('leads to the later at any Pod, while the earlier has yet to be withdrawn', async () => {
    const replies = await play(async (world) => {
      const [entry] = world.eu.pods;
      const heal = await moveOn(world, entry, keyed('match'));
      void block(world, 20_000, (from, pod) => from.startsWith(`${entry.name}.`) && pod.cluster === world.us);
      heal();
      await sleep(6000);
      const ask = ({ pods: [, pod] }) => [
        world.call(pod, 'Allocate', WHOLE, keyed('match')),
        world.call(pod, 'Confirm', grantOf('match')),
      ];
      return Promise.all(world.clusters.flatMap(ask));
    });
    expect(outcomesOf(replies)).toEqual(['eu']);
  });

  it.each([
    ['Confirm', 2000, ['UNAVAILABLE', 1]],
    ['Allocate', 2000, ['UNAVAILABLE', 1]],
    ['Confirm', 10_000, ['eu', 1]],
    ['Release', 10_000, ['RETURNED', 0]],
  ])('does not lead %s with %i ms to the wrong one, in a blip of the right one', async (name, timeoutMs, expected) => {
    const story = async (world) => {
      const [{ eu, us, ap }, [entry]] = [world, world.eu.pods];
      const heal = await moveOn(world, entry, keyed('match'));
      void block(world, 60_000, (from, pod) => from.startsWith(`${entry.name}.`) && pod.cluster === us);
      heal();
      await sleep(6000);
      void block(world, 2800, (from, pod) => pod.cluster === eu && isFromPod(from));
      const call = name === 'Allocate' ? [WHOLE, keyed('match')] : [grantOf('match'), {}];
      const reply = await world.call(ap.pods[0], name, ...call, timeoutMs);
      return [reply.outcome ?? whereOf(reply), eu.allocated().flatMap(({ ledger }) => ledger.keyed).length];
    };
    expect(await play(story)).toEqual(expected);
  });

  it('does not come of a first call that a mesh repeats', async () => {
    const replies = await play(async (world) => {
      for (const cluster of world.clusters) cluster.add(KEYS.length);
      await sleep(500);
      const marks = { 'usher-first': 'true', 'usher-near': 'true' };
      await repeat(world, world.eu.pods[0], marks);
      return repeat(world, world.us.pods[0], { ...marks, 'x-envoy-attempt-count': '2' });
    });
    expect(outcomesOf(replies)).toEqual(['eu']);
  });
});

describe('a rollout', () => {
  useSimulatedTime();

  async function rollOut(world, cluster) {
    const old = [...cluster.pods];
    times(old.length, () => world.addPod(cluster));
    await sleep(8000);
    for (const pod of old) (pod.drain(), world.removeFromDns(pod));
    await sleep(2000);
    await Promise.all(old.map((pod) => pod.running.finish().then(() => pod.kill())));
    await sleep(4000);
  }

  it.each([
    ['with a key', keyed('match')],
    ['without one', {}],
  ])('loses no withdrawal of a call %s, even twice over', async (_name, headers) => {
    const left = await play(async (world) => {
      const heal = await moveOn(world, world.eu.pods[0], headers);
      await rollOut(world, world.eu);
      await rollOut(world, world.eu);
      heal();
      await sleep(10_000);
      return world.clusters.map((cluster) => cluster.allocated().length);
    });
    expect(left).toEqual([1, 0, 0]);
  });

  it('stops at a Pod that cannot reach a cluster which its siblings do, and not at one that none reaches', async () => {
    const healths = await play(async (world) => {
      const blocked = world.addPod(world.eu);
      const mended = block(
        world,
        20_000,
        (from, pod) => from.startsWith(`${blocked.name}.`) && pod.cluster === world.us,
      );
      const seen = new Set();
      void sleep(8000).then(async () => {
        for (const pod of world.us.pods) pod.dropConnections();
        await sleep(1500);
        for (const pod of world.us.pods) pod.isListening = true;
      });
      for (let tick = 0; tick < 95; tick++) seen.add((await sleep(200), blocked.health));
      await mended;
      await sleep(6000);
      void partition(world, world.ap, 20_000);
      await sleep(6000);
      const later = world.addPod(world.eu);
      await sleep(6000);
      return [...seen, blocked.health, later.health];
    });
    expect(healths).toEqual(['NOT_SERVING', 'SERVING', 'SERVING']);
  });

  it.each([
    ['with a match', {}, 1, ['UNAVAILABLE', 'UNAVAILABLE', ['us']]],
    ['draining, with a match', { DRAIN: true }, 1, ['UNAVAILABLE', 'UNAVAILABLE', ['us']]],
    ['draining, with none', { DRAIN: true }, 0, ['UNAVAILABLE', 'NOT_FOUND', []]],
  ])('does not change what is known of a cluster that left DNS %s', async (_name, us, matches, expected) => {
    const story = async (world) => {
      const call = (...rest) => world.call(world.eu.pods[0], ...rest);
      for (const pod of world.ap.pods) (pod.kill(), world.removeFromDns(pod));
      world.us.add(matches, { state: 'Allocated' });
      await sleep(3000);
      world.us.isInDns = false;
      for (const pod of world.us.pods) pod.kill();
      await sleep(100_000);
      await rollOut(world, world.eu);
      const early = await call('Allocate', WHOLE);
      await sleep(240_000);
      for (const headers of [{}, { 'usher-clusters': matches ? 'us,eu' : 'eu' }])
        expect((await call('Allocate', WHOLE, headers)).code).toBe('NO_CAPACITY');
      const [grant, { unanswered }] = [await call('GetGrant', grantOf('match')), await call('GetCapacity', {})];
      return [early.code, grant.code, unanswered.map(({ cluster }) => cluster)];
    };
    expect(await play(story, { settings: { us, eu: { CLUSTER_SET_REMOVED: ['ap'] } } })).toEqual(expected);
  });
});
