import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { unavailable } from '../../dist/protocol/errors.js';
import { requirement } from '../../dist/model/labels.js';
import { MemoryStore } from '../../dist/store/memory/memory-store.js';
import { seatRequest, seats } from '../support/fleet.js';
import { grantCallOf, QUIET, startAllocator } from '../support/in-memory.js';
import { times } from '../support/processes.js';
import { finished, fleet, outcomes, stage, statesIn, tick } from '../support/scripted-store.js';

const pending = (idempotencyKey, more) => ({ idempotencyKey, confirmWithinMs: 5000, ...more });
const WHEN_LOADED = {
  confirmLabels: [requirement('loaded', 'In', ['true'])],
  replyWhen: 'confirmed',
  timeoutMs: 60_000,
};
const node = (ready) => ({ name: 'node-0', labels: new Map(), ready, cordoned: false });

/** Nothing lapses in a replica's first 10 s. */
async function watchedStage(...args) {
  const parts = await stage(...args);
  await tick(11_000);
  return parts;
}

beforeEach(() => vi.useFakeTimers({ now: 1e12 }));
afterEach(() => vi.useRealTimers());

describe('a lapse', () => {
  it('comes 2 s after the deadline, in one write for any number of replicas', async () => {
    const { cluster, allocate } = await stage(fleet(1));
    await Promise.all(times(4, () => startAllocator(cluster)));
    await tick(11_000);
    await finished([allocate({}, pending('match'))], 6900);
    const version = Number(cluster.version);
    expect(statesIn(cluster)).toEqual({ Allocated: 1 });
    await tick(400);
    expect(statesIn(cluster)).toEqual({ Shutdown: 1 });
    await tick(60_000);
    expect(Number(cluster.version)).toBe(version + 1);
  });

  it.each([
    ['ends the server', 1000, 'Shutdown'],
    ['keeps the server if the grant was overdue, as in a backup', 60_000, 'Allocated'],
  ])('is carried out after 2 minutes by a replica that starts later, which %s', async (_case, laterMs, state) => {
    const { cluster, allocator, allocate } = await watchedStage(fleet(1));
    await finished([allocate({}, pending('match'))], 100);
    allocator.close();
    await tick(laterMs);
    const later = await startAllocator(cluster);
    await tick(119_900);
    expect([statesIn(cluster), later.gauges.pendingGrants]).toEqual([{ Allocated: 1 }, 1]);
    await tick(6000);
    expect([statesIn(cluster), later.gauges.pendingGrants]).toEqual([{ [state]: 1 }, 0]);
  });

  /** Resolves to the seconds from now until the server is shut down. */
  async function secondsToShutdown(cluster) {
    let seconds = 0;
    for (; seconds < 300 && !statesIn(cluster).Shutdown; seconds++) await tick(1000);
    return seconds;
  }

  const BREAKS = {
    watch: ({ store }, isBroken) =>
      store.watcher.failing(isBroken ? { kind: 'unreachable', cause: 'down' } : undefined),
    Node: ({ cluster }, isBroken) => cluster.putNode(node(!isBroken)),
  };
  it.each(
    Object.keys(BREAKS).flatMap((what) => [
      [what, 4, 23],
      [what, 30, 101],
      [what, 600, 121],
    ]),
  )(
    'waits for a %s that was away for %i s, and then for sidecars to follow',
    async (what, awaySeconds, waitSeconds) => {
      const parts = await watchedStage(fleet(1));
      await finished([parts.allocate({}, pending('match'))], 100);
      BREAKS[what](parts, true);
      await tick(awaySeconds * 1000);
      BREAKS[what](parts, false);
      expect(await secondsToShutdown(parts.cluster)).toBe(waitSeconds);
    },
  );

  it('counts a silent watch as broken since its last word', async () => {
    const { cluster, store, allocate } = await watchedStage(fleet(1));
    await finished([allocate({}, pending('match'))], 100);
    store.watcher.silentFor(20_000);
    store.watcher.failing(undefined);
    expect(await secondsToShutdown(cluster)).toBe(71);
  });

  it('waits after writes to other servers have failed, even for a grant that is made afterwards', async () => {
    const { cluster, store, allocate } = await watchedStage(fleet(2));
    store.otherwise = () => ({ kind: 'rejected', error: unavailable('a webhook says no') });
    for (let second = 0; second <= 10; second++) await finished([allocate({})], 1000);
    store.otherwise = (real) => real();
    await finished([allocate({}, pending('match'))], 100);
    expect(await secondsToShutdown(cluster)).toBe(41);
  });

  it('sends no write into an outage that the watch has not noticed', async () => {
    const { store, allocate } = await watchedStage(fleet(1));
    await finished([allocate({}, pending('match'))], 100);
    store.read = () => Promise.resolve({ kind: 'failed' });
    store.otherwise = () => ({ kind: 'unknown', cause: 'no answer' });
    await tick(45_000);
    expect(store.writes.filter(({ after }) => after.state === 'Shutdown')).toEqual([]);
  });

  it.each([
    ['is renewed after the deadline', 12, 1],
    ['has missed three renewals', 40, 101],
  ])("waits until the Node's Lease %s", async (_case, silentSeconds, waitSeconds) => {
    const { cluster, allocate } = await watchedStage(fleet(1));
    const renew = () =>
      cluster.leases.record('node-0', {
        type: 'changed',
        item: { nodeName: 'node-0', renewal: String(Date.now()), renewedEveryMs: 10_000 },
      });
    renew();
    await finished([allocate({}, pending('match'))], silentSeconds * 1000);
    expect(statesIn(cluster)).toEqual({ Allocated: 1 });
    renew();
    setInterval(renew, 10_000);
    expect(await secondsToShutdown(cluster)).toBe(waitSeconds);
  });

  it("goes by the store's clock on a replica whose own is ahead", async () => {
    const { cluster, allocator, allocate } = await watchedStage(fleet(1));
    await finished([allocate({}, pending('match', { confirmWithinMs: 200_000 }))], 100);
    allocator.close();
    vi.setSystemTime(Date.now() + 3_600_000);
    await startAllocator(cluster, {}, Object.assign(new MemoryStore(cluster), { now: () => Date.now() - 3_600_000 }));
    expect(await secondsToShutdown(cluster)).toSatisfy((seconds) => seconds >= 202 && seconds <= 210);
  });

  it('is given up, and reported, if no write is ever stored', async () => {
    const lapsed = vi.fn();
    const { store, allocator, allocate } = await watchedStage(fleet(1), { report: { ...QUIET, lapsed } });
    await finished([allocate({}, pending('match'))], 100);
    store.otherwise = () => ({ kind: 'rejected', error: unavailable('a webhook says no') });
    await tick(3 * 3_600_000);
    expect([lapsed.mock.calls.map((call) => call[2]), allocator.gauges.pendingGrants]).toEqual([['failed'], 0]);
    expect(store.writes.length).toBeLessThanOrEqual(201);
  });
});

describe('pending grants', () => {
  it('make a server with 256 of them no match for another, until one is confirmed', async () => {
    const { allocator, allocate } = await watchedStage(fleet(1, seats(1000)));
    const seat = (key, more) => allocate(seatRequest(), pending(key, { confirmWithinMs: 3_600_000, ...more }));
    expect(new Set(await outcomes(times(256, (index) => seat(`key-${index}`))))).toEqual(new Set(['gs-0']));
    const [refused, plain] = await finished([seat('more'), seat('plain', { confirmWithinMs: undefined })]);
    expect([refused.message, plain.name]).toEqual([expect.stringContaining('pending grants'), 'gs-0']);
    await finished([allocator.confirm(grantCallOf('key-0'))]);
    expect(await outcomes([seat('more')])).toEqual(['gs-0']);
  });

  it('share one timer, and cost no write while they wait', async () => {
    const { store, allocator, allocate } = await watchedStage(fleet(500));
    const idleTimers = vi.getTimerCount();
    await finished(
      times(500, (index) => allocate({}, pending(`key-${index}`, { confirmWithinMs: 3_600_000 }))),
      600_000,
    );
    expect([allocator.gauges.pendingGrants, store.writes.length, vi.getTimerCount() - idleTimers]).toEqual([
      500, 500, 1,
    ]);
  });
});

describe('a call that is answered when its game confirms', () => {
  const load = (cluster, name) => cluster.put({ ...cluster.get(name), labels: new Map([['loaded', 'true']]) });

  it('gets another server if the first hangs', async () => {
    const { cluster, allocate } = await watchedStage(fleet(3));
    const call = allocate({}, pending('match', WHEN_LOADED));
    await tick(8000);
    load(cluster, 'gs-1');
    expect([await outcomes([call]), statesIn(cluster)]).toEqual([['gs-1'], { Shutdown: 1, Allocated: 1, Ready: 1 }]);
  });

  it('uses up three servers at most, and says what became of each', async () => {
    const { cluster, allocate } = await watchedStage(fleet(5));
    const [error] = await finished([allocate({}, pending('match', WHEN_LOADED))], 40_000);
    expect([error.code, error.message.match(/gs-\d lapsed/g).length]).toEqual(['ABORTED', 3]);
    expect(statesIn(cluster)).toEqual({ Shutdown: 3, Ready: 2 });
  });

  it('ends when its match is cancelled, and takes no other server', async () => {
    const { cluster, allocator, allocate } = await watchedStage(fleet(2));
    const call = allocate({}, pending('match', WHEN_LOADED));
    await tick(1000);
    void allocator.release(grantCallOf('match'), false);
    expect([await outcomes([call], 125_000), statesIn(cluster)]).toEqual([['ABORTED'], { Shutdown: 1, Ready: 1 }]);
  });
});

it('a lapse follows the clock that it is given, and no other', async () => {
  let now = 0;
  const timers = new Set();
  const clock = {
    now: () => now,
    after(ms, action) {
      const timer = { at: now + ms, action };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  async function advance(ms) {
    now += ms;
    for (const timer of [...timers]) if (timer.at <= now && timers.delete(timer)) timer.action();
    await tick(100);
  }
  const { cluster, allocate } = await stage(fleet(1), { clock });
  await advance(11_000);
  await finished([allocate({}, pending('match'))], 3_600_000);
  await advance(6900);
  expect(statesIn(cluster)).toEqual({ Allocated: 1 });
  await advance(400);
  expect(statesIn(cluster)).toEqual({ Shutdown: 1 });
});
