// Where matches go in a set, and what waiting for one costs.
import { describe, expect, it } from 'vitest';
import { times } from '../../support/processes.js';
import { useSimulatedTime } from '../clock.js';
import { sleep } from '../faulty-store.js';
import { block, cutOff } from './episodes.js';
import { keyed, play, whereOf, WHOLE, withRoom } from './scene.js';

/** Machines and cloud in Europe, and cloud in America. */
const settings = {
  eu: { CLUSTER_REGION: 'Europe', CLUSTER_PRIORITY: 2 },
  ap: { CLUSTER_REGION: 'europe', CLUSTER_PRIORITY: 0 },
  us: { CLUSTER_PRIORITY: 1 },
};
const PLAYERS = [
  { europe: 20, us: 90 },
  { europe: 35.5, us: 110 },
];
const PINGS = 'Europe = 20, us=90; europe=35.5, US=110, mars=1';

function countQuestions({ network }) {
  const paths = [];
  network.onRequest = (from, _pod, _headers, path) =>
    from.startsWith('pod-') && !path.includes('Health') && paths.push(path);
  return paths;
}

describe.each(['set', 'client'])('matches that the %s places', (via) => {
  useSimulatedTime();

  const allocate = (world, request, { idempotencyKey, pings, maxPingMs, waitMs }) =>
    via === 'client'
      ? world.client
          .allocate(request, { idempotencyKey, pings: pings && PLAYERS, maxPingMs, waitMs })
          .catch((error) => error)
      : world.call(
          world.eu.pods[0],
          'Allocate',
          request,
          {
            ...(idempotencyKey && keyed(idempotencyKey)),
            ...(pings && { 'usher-pings': PINGS }),
            ...(maxPingMs && { 'usher-max-ping': String(maxPingMs) }),
            ...(waitMs && { 'usher-wait': `${waitMs}ms` }),
          },
          60_000,
        );

  it.each([
    ['by priority', {}, 'ap ap us us eu eu NO_CAPACITY'],
    ['by ping, and then priority', { pings: true }, 'ap ap eu eu us us NO_CAPACITY'],
    ['by priority, within the most ping', { pings: true, maxPingMs: 110 }, 'ap ap us us eu eu NO_CAPACITY'],
    ['nowhere beyond that', { pings: true, maxPingMs: 100 }, 'ap ap eu eu NO_CAPACITY NO_CAPACITY NO_CAPACITY'],
  ])('go %s, with a key or without', async (_name, options, expected) => {
    const story = async (world) => {
      for (const cluster of world.clusters) cluster.add(2);
      const replies = [];
      for (let index = 0; index < 7; index++) {
        await sleep(500);
        replies.push(
          await allocate(world, WHOLE, { ...options, idempotencyKey: index % 2 ? `match-${index}` : undefined }),
        );
      }
      return replies;
    };
    const replies = await play(story, { via, settings });
    expect(replies.map(whereOf).join(' ')).toBe(expected);
    expect(replies.at(-1).message.includes('usher-max-ping')).toBe(options.maxPingMs === 100);
  });

  it('are found by their key beyond the most ping', async () => {
    const story = async (world) => {
      world.us.add(1);
      await sleep(500);
      await allocate(world, WHOLE, { idempotencyKey: 'match' });
      return allocate(world, WHOLE, { idempotencyKey: 'match', pings: true, maxPingMs: 10 });
    };
    expect(whereOf(await play(story, { via, settings }))).toBe('us');
  });

  it("join a friend's room at any rank, but open a better cluster's server before they take any seat", async () => {
    const anySeat = { ...WHOLE, gameServerSelectors: [{ gameServerState: 'ALLOCATED' }, {}] };
    const story = async (world) => {
      world.eu.add(1, { state: 'Allocated', labels: { room: 'a' } });
      world.ap.add(2);
      await sleep(500);
      return [await allocate(world, withRoom('a'), {}), await allocate(world, anySeat, {})];
    };
    expect((await play(story, { via, settings })).map(whereOf)).toEqual(['eu', 'ap']);
  });

  it('wait out a blip of the best cluster, and pass it by once it is out of reach', async () => {
    const story = async (world) => {
      for (const cluster of world.clusters) cluster.add(2);
      await sleep(500);
      const blip = block(world, 3000, cutOff(world.ap));
      const [during] = await Promise.all([allocate(world, WHOLE, {}), blip]);
      await sleep(3000);
      void block(world, 20_000, cutOff(world.ap));
      return [during, await allocate(world, WHOLE, {})];
    };
    expect((await play(story, { via, settings })).map(whereOf)).toEqual(['ap', 'us']);
  });

  it('do not wait in a cluster whose writes hang, while another gets a server', async () => {
    const story = async (world) => {
      world.ap.add(20);
      world.ap.plane.webhooks.set('default', 'hangs');
      await sleep(500);
      const [begun, call] = [performance.now(), allocate(world, WHOLE, { waitMs: 30_000 })];
      await sleep(1000);
      world.us.add(1);
      return [whereOf(await call), performance.now() - begun < 10_000];
    };
    expect(await play(story, { via })).toEqual(['us', true]);
  });

  it('keep friends who come together on one server', async () => {
    const story = async (world) => {
      for (const cluster of world.clusters) cluster.add(30);
      const sizes = [];
      for (let room = 0; room < 8; room++) {
        await sleep(500);
        const join = (friend) =>
          allocate(world, withRoom(`r${room}`), { idempotencyKey: friend ? `${room}-${friend}` : undefined });
        sizes.push(
          new Set((await Promise.all(times(4, join))).map(({ gameServerName }) => gameServerName ?? Math.random()))
            .size,
        );
      }
      return sizes;
    };
    expect(await play(story, { via })).toEqual(times(8, () => 1));
  });

  it('cost no more questions for many waiting parties than for one, and come as soon as a server does', async () => {
    const story = async (world) => {
      const served = [];
      const party = (room, request = withRoom(room)) =>
        allocate(world, request, { idempotencyKey: room, waitMs: 20_000 }).then(
          ({ code }) => code ?? served.push(room),
        );
      let questions = 0;
      const quietly = async () => {
        await sleep(4000);
        questions = 0;
        await sleep(3000);
        return questions;
      };
      world.network.onRequest = (from, _pod, _headers, path) =>
        from !== 'stock' && !path.includes('Health') && questions++;
      // The world's two clients have a queue each.
      Object.defineProperty(world, 'client', { value: via === 'client' && world.client });
      const calls = [party('first')];
      const forOne = await quietly();
      calls.push(...times(40, (index) => party(`r${index}`)));
      calls.push(
        party('last', {
          ...WHOLE,
          gameServerSelectors: [
            { matchLabels: { mode: 'rare' } },
            { gameServerState: 'ALLOCATED', matchLabels: { mode: 'rare' } },
          ],
        }),
      );
      const forMany = await quietly();
      world.us.add(1);
      await sleep(1500);
      world.ap.add(1, { state: 'Allocated', labels: { mode: 'rare' } });
      await sleep(1500);
      const soon = [...served];
      await Promise.all(calls);
      return [forMany - forOne, soon];
    };
    const [more, served] = await play(story, { via });
    expect(more).toBeLessThan(5);
    expect(served).toEqual(['first', 'last']);
  });
});

describe('rank', () => {
  useSimulatedTime();

  it('adds no round trip to a call that its first cluster can serve, and holds for a dry run', async () => {
    const story = async (world) => {
      for (const cluster of world.clusters) cluster.add(2);
      await sleep(500);
      const call = (name) => world.call(world.eu.pods[0], name, WHOLE, { 'usher-pings': 'us=10,europe=50' });
      const dry = await call('DryRun');
      const { clusters } = await world.call(world.eu.pods[0], 'GetCapacity', {});
      expect(clusters).toContainEqual({ name: 'ap', region: 'europe', priority: 0 });
      const paths = countQuestions(world);
      return [whereOf(dry), whereOf(await call('Allocate')), paths];
    };
    expect(await play(story, { settings })).toEqual(['us', 'us', ['/allocation.AllocationService/Allocate']]);
  });

  it("does not hold calls for the best cluster's last server, whose write hangs", async () => {
    const story = async (world) => {
      for (const cluster of world.clusters) cluster.add(cluster === world.ap ? 1 : 5);
      world.ap.plane.webhooks.set('default', 'hangs');
      const call = (timeoutMs) => sleep(500).then(() => world.call(world.ap.pods[0], 'Allocate', WHOLE, {}, timeoutMs));
      await call(20_000);
      const begun = performance.now();
      return [whereOf(await call(10_000)), performance.now() - begun < 1500];
    };
    expect(await play(story, { settings })).toEqual(['us', true]);
  });

  it('holds for policies, whose clusters are regions', async () => {
    const story = async (world) => {
      for (const cluster of world.clusters) cluster.add(1);
      const request = { ...WHOLE, multiClusterSetting: { enabled: true } };
      const headers = { 'usher-pings': 'eu=90,us=10,ap=200', 'usher-max-ping': '100' };
      const call = () => sleep(500).then(() => world.call(world.ap.pods[0], 'Allocate', request, headers));
      return [await call(), await call(), await call()];
    };
    expect((await play(story, { via: 'policies' })).map(whereOf)).toEqual(['us', 'eu', 'NO_CAPACITY']);
  });

  it('holds for a cluster that is in no set', async () => {
    const story = async (world) => {
      world.us.add(3);
      await sleep(500);
      const call = (key, ms) =>
        world.call(world.us.pods[0], 'Allocate', WHOLE, keyed(key, { 'usher-pings': 'us=90', 'usher-max-ping': ms }));
      return [await call('a', '50'), await call('a', '90'), await call('a', '50')];
    };
    expect((await play(story, { via: 'client' })).map(whereOf)).toEqual(['NO_CAPACITY', 'us', 'us']);
  });
});
