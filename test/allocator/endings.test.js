// The quiet time, and the reclaiming of empty servers.
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { unavailable } from '../../dist/protocol/errors.js';
import { LAST_ALLOCATED } from '../../dist/model/game-server.js';
import { requirement } from '../../dist/model/labels.js';
import { decodeFleet } from '../../dist/store/kubernetes/fleet-json.js';
import { grantCallOf, QUIET, startAllocator } from '../support/in-memory.js';
import { times } from '../support/processes.js';
import { finished, fleet, stage, tick } from '../support/scripted-store.js';

const [PLAYERS, EMPTY_FOR] = ['usher.dev/players', 'usher.dev/empty-for'];
const RECLAIMED = { [PLAYERS]: 'connected', [EMPTY_FOR]: '10m' };
const counters = (connected = 0) => ({
  connected: { count: connected, capacity: 10 },
  round: { count: 0, capacity: 1e6 },
});
const node = (ready) => ({ name: 'node-0', labels: new Map(), ready, cordoned: false });

async function scene(servers) {
  const report = { ...QUIET, reclaimed: vi.fn(), couldNotReclaim: vi.fn(), badAnnotation: vi.fn() };
  const parts = await stage(servers, { report });
  const { cluster, allocator } = parts;
  const events = [];
  cluster.eventListeners.add(({ name }, { reason }) => events.push(`${name} ${reason}`));
  await tick(11_000);
  return {
    ...parts,
    report,
    events,
    factsOf: (name = 'gs-0') => allocator.endingOf(cluster.get(name)),
    release: async (key, keepServer = false) =>
      (await finished([allocator.release(grantCallOf(key), keepServer)], 1100))[0],
    count(counts, name = 'gs-0') {
      const set = Object.entries(counts).map(([key, count]) => [key, { count: BigInt(count), capacity: 1_000_000n }]);
      cluster.put({ ...cluster.get(name), counters: new Map([...cluster.get(name).counters, ...set]) });
    },
    annotateFleet(annotations) {
      const item = decodeFleet({ metadata: { namespace: 'default', name: 'arena', annotations } });
      cluster.fleets.record('default/arena', { type: 'changed', item });
    },
    /** To the next 5 s. Infinity if it is still there after an hour. */
    async secondsToEnd(name = 'gs-0') {
      for (let seconds = 0; seconds <= 3600; seconds += 5) {
        if (cluster.get(name).state === 'Shutdown') return seconds;
        await tick(5000);
      }
      return Infinity;
    },
  };
}

const about = (seconds) => expect.toSatisfy((each) => each >= seconds && each <= seconds + 5, `about ${seconds}`);

beforeEach(() => vi.useFakeTimers({ now: 1e12 }));
afterEach(() => vi.useRealTimers());

describe('after a release, the quiet time', () => {
  async function released(more) {
    const parts = await scene(fleet(1, { counters: counters(), ...more }));
    await finished([parts.allocate({}, { idempotencyKey: 'match' })], 100);
    return { ...parts, answer: await parts.release('match') };
  }

  it('is two minutes, which the answer says, and one of several replicas then writes once', async () => {
    const { cluster, answer, secondsToEnd, events } = await released();
    expect(answer).toMatchObject({ outcome: 'RETURNED', kept: [], endsAt: expect.closeTo(Date.now() + 120_000, -3) });
    await Promise.all(times(4, () => startAllocator(cluster)));
    const version = Number(cluster.version);
    expect([await secondsToEnd(), Number(cluster.version) - version]).toEqual([about(120), 1]);
    expect(events.filter((each) => each.includes('Reclaimed'))).toEqual(['gs-0 Reclaimed']);
  });

  it('is not begun for a server that stays, and the list of servers says why', async () => {
    const { allocate, release, factsOf } = await scene(fleet(1, { counters: counters() }));
    await finished([allocate({}, { idempotencyKey: 'match' })], 100);
    expect([factsOf(), (await release('match', true)).endsAt]).toEqual([{}, undefined]);
    expect(factsOf()).toEqual({ keptBecause: 'keep_server' });
  });

  it('is watched in full by a replica that starts later', async () => {
    const { cluster, allocator, secondsToEnd } = await released();
    allocator.close();
    await tick(600_000);
    await startAllocator(cluster);
    expect(await secondsToEnd()).toEqual(about(120));
  });

  it('keeps the server for a player who shows, also for a replica that did not see the player', async () => {
    const { cluster, allocator, count, secondsToEnd } = await released();
    await tick(110_000);
    count({ connected: 1 });
    count({ connected: 0 });
    await tick(5000);
    allocator.close();
    await startAllocator(cluster);
    expect(await secondsToEnd()).toBe(Infinity);
  });

  it('keeps the server for the awaited label, though it is changed again', async () => {
    const { cluster, allocate, secondsToEnd } = await scene(fleet(1));
    const confirmLabels = [requirement('loaded', 'In', ['true'])];
    await finished([allocate({}, { idempotencyKey: 'match', confirmWithinMs: 5000, confirmLabels })], 60_000);
    for (const value of ['true', 'playing'])
      cluster.put({ ...cluster.get('gs-0'), labels: new Map([['loaded', value]]) });
    expect([cluster.get('gs-0').ledger.keyed, await secondsToEnd()]).toEqual([[], Infinity]);
  });

  it('starts again after a new grant, which can use the server meanwhile', async () => {
    const { allocate, release, secondsToEnd } = await released();
    await tick(100_000);
    await finished([
      allocate({ gameServerSelectors: [{ gameServerState: 'ALLOCATED' }] }, { idempotencyKey: 'match' }),
    ]);
    expect(await secondsToEnd()).toBe(Infinity);
    await release('match');
    expect(await secondsToEnd()).toEqual(about(120));
  });

  const BREAKS = {
    watch: ({ store }, isBroken) =>
      store.watcher.failing(isBroken ? { kind: 'unreachable', cause: 'down' } : undefined),
    Node: ({ cluster }, isBroken) => cluster.putNode(node(!isBroken)),
    reads: ({ store }, isBroken) => (isBroken ? (store.read = async () => ({ kind: 'failed' })) : delete store.read),
  };
  it.each(Object.keys(BREAKS))('starts again after a break in the %s', async (what) => {
    const parts = await released();
    await tick(115_000);
    BREAKS[what](parts, true);
    await tick(8000);
    BREAKS[what](parts, false);
    expect(await parts.secondsToEnd()).toSatisfy((seconds) => seconds >= 115 && seconds <= 125);
  });

  it('starts again after failed writes, once one of its own has been stored', async () => {
    const { store, secondsToEnd } = await released();
    store.otherwise = () => ({ kind: 'unknown', cause: 'a webhook hangs' });
    await tick(200_000);
    store.otherwise = (real) => real();
    expect(await secondsToEnd()).toSatisfy((seconds) => seconds >= 120 && seconds <= 170);
  });

  it("does not end while the Node's Lease is not renewed", async () => {
    const { cluster, secondsToEnd } = await released();
    const renew = () =>
      cluster.leases.record('node-0', {
        type: 'changed',
        item: { nodeName: 'node-0', renewal: String(Date.now()), renewedEveryMs: 10_000 },
      });
    const kubelet = setInterval(renew, 10_000);
    await tick(111_000);
    clearInterval(kubelet);
    expect(await secondsToEnd()).toBe(Infinity);
    renew();
    setInterval(renew, 10_000);
    expect(await secondsToEnd()).toSatisfy((seconds) => seconds >= 120 && seconds <= 135);
  });

  it('waits for a late watch, in which a player may have come and gone', async () => {
    const { store, count, secondsToEnd } = await released();
    await tick(115_000);
    const catchUp = store.stallWatch();
    count({ connected: 1 });
    count({ connected: 0 });
    setTimeout(catchUp, 20_000);
    expect(await secondsToEnd()).toBe(Infinity);
  });

  it('goes on after writes were refused for an hour', async () => {
    const { store, secondsToEnd } = await released();
    store.otherwise = () => ({ kind: 'rejected', error: unavailable('a webhook says no') });
    await tick(3_600_000);
    store.otherwise = (real) => real();
    expect(await secondsToEnd()).toBeLessThan(600);
  });

  it('is given up after a day, and reported, if no write is ever stored', async () => {
    const { store, report, factsOf } = await released();
    store.otherwise = () => ({ kind: 'rejected', error: unavailable('a webhook says no') });
    await tick(48 * 3_600_000);
    expect([report.couldNotReclaim.mock.calls.length, store.writes.length, factsOf().endsAt]).toEqual([
      1,
      302,
      undefined,
    ]);
  });
});

describe('usher.dev/empty-for', () => {
  /** `gs-0` is Allocated and empty, and `playing` shows that its build counts. */
  async function forgotten(annotations = RECLAIMED, more = {}) {
    const server = (name, connected) => ({ name, state: 'Allocated', counters: counters(connected), ...more });
    const parts = await scene([server('gs-0', 0), server('playing', 3)]);
    parts.annotateFleet(annotations);
    await tick();
    return parts;
  }

  it('on a Fleet ends a server that Usher never touched, and not the match beside it', async () => {
    const { count, factsOf, secondsToEnd, report, events } = await forgotten();
    let round = 0;
    setInterval(() => count({ round: ++round }), 700);
    expect(factsOf()).toEqual({ emptySince: Date.now(), endsAt: Date.now() + 600_000 });
    expect([await secondsToEnd(), await secondsToEnd('playing')]).toEqual([about(600), Infinity]);
    expect([report.reclaimed.mock.calls.map((call) => call[1]), events]).toEqual([['empty_for'], ['gs-0 Reclaimed']]);
  });

  it("is at least the quiet time, and the server's own wins", async () => {
    const { secondsToEnd } = await forgotten(RECLAIMED, { annotations: { [EMPTY_FOR]: '3s' } });
    expect(await secondsToEnd()).toEqual(about(120));
  });

  it('is off again when it is removed, and usher.dev/players alone only reports', async () => {
    const { annotateFleet, allocator, factsOf, secondsToEnd } = await forgotten();
    const since = Date.now();
    await tick(590_000);
    annotateFleet({ [PLAYERS]: 'connected' });
    expect([await secondsToEnd(), factsOf(), allocator.endingCensus.empty().length]).toEqual([
      Infinity,
      { emptySince: since, keptBecause: 'only_reported' },
      1,
    ]);
  });

  it.each([
    ['a player', ({ count }) => [1, 0].forEach((connected) => count({ connected }))],
    ['a grant', ({ allocate }) => allocate({ gameServerSelectors: [{ gameServerState: 'ALLOCATED' }] })],
    [
      'an allocation by Agones',
      ({ cluster }) => cluster.put({ ...cluster.get('gs-0'), annotations: new Map([[LAST_ALLOCATED, 'now']]) }),
    ],
  ])('starts again after %s', async (_what, event) => {
    const parts = await forgotten();
    await tick(590_000);
    event(parts);
    expect(await parts.secondsToEnd()).toEqual(about(600));
  });

  it('waits for a pending grant, and for the quiet time after its lapse', async () => {
    const { allocate, secondsToEnd } = await forgotten();
    allocate(
      { gameServerSelectors: [{ gameServerState: 'ALLOCATED' }] },
      { idempotencyKey: 'a', confirmWithinMs: 900_000 },
    );
    expect(await secondsToEnd()).toEqual(about(1025));
  });

  it('leaves a server after keepServer, whoever opened it', async () => {
    const { allocate, release, factsOf, secondsToEnd } = await forgotten();
    await finished([allocate({ gameServerSelectors: [{ gameServerState: 'ALLOCATED' }] }, { idempotencyKey: 'a' })]);
    await release('a', true);
    expect([await secondsToEnd(), factsOf().keptBecause]).toEqual([Infinity, 'keep_server']);
  });

  it('leaves a server that no Fleet would replace', async () => {
    const { count, factsOf, secondsToEnd } = await forgotten(RECLAIMED, { ownerless: true });
    for (const connected of [1, 0]) count({ connected });
    expect([await secondsToEnd(), factsOf().keptBecause]).toEqual([Infinity, 'no_owner']);
  });

  it("takes no allocator's seats as proof that a build counts", async () => {
    const { annotateFleet, allocator, allocate, count, secondsToEnd } = await scene(fleet(2, { counters: counters() }));
    annotateFleet(RECLAIMED);
    await finished(times(2, () => allocate({ counters: { connected: { action: 'Increment', amount: 2 } } })));
    count({ connected: 0 });
    expect([await secondsToEnd(), allocator.endingCensus.neverCounting().length]).toEqual([Infinity, 1]);
    count({ connected: 3 }, 'gs-1');
    expect(await secondsToEnd()).toEqual(about(0));
  });

  const withSeats = (server, count) => ({
    ...server,
    counters: new Map(server.counters).set('connected', { count, capacity: 10n }),
  });
  it.each([
    [
      "Agones' seats, after a new list and a change to the Fleet",
      async ({ cluster, store, annotateFleet }) => {
        cluster.put({
          ...withSeats(cluster.get('gs-1'), 2n),
          state: 'Allocated',
          annotations: new Map([[LAST_ALLOCATED, 'now']]),
        });
        await tick();
        cluster.put(withSeats({ ...cluster.get('gs-1'), annotations: new Map([[LAST_ALLOCATED, 'later']]) }, 4n));
        store.watcher.listStarted();
        for (const server of cluster.servers.items.values()) store.watcher.listed(server);
        store.watcher.listEnded(cluster.version);
        annotateFleet({ ...RECLAIMED, [EMPTY_FOR]: '9m' });
      },
    ],
    [
      'a release by a replica that stores no generation',
      async ({ cluster, allocate }) => {
        await finished([allocate({ counters: { connected: { action: 'Increment', amount: 4 } } })]);
        const { ledger, ...server } = withSeats(cluster.get('gs-1'), 2n);
        cluster.put({
          ...server,
          ledger: { ...ledger, generation: undefined, writers: [['old', 1], ...ledger.writers] },
        });
      },
    ],
    [
      'seats that are left from an earlier match, after a restart',
      async ({ cluster, allocator, allocate }) => {
        cluster.put(withSeats(cluster.get('gs-1'), 2n));
        await finished([allocate({})]);
        allocator.close();
        await startAllocator(cluster);
      },
    ],
  ])('takes as no proof %s', async (_what, event) => {
    const parts = await scene([
      { name: 'gs-0', state: 'Allocated', counters: counters() },
      { name: 'gs-1', counters: counters() },
    ]);
    parts.annotateFleet(RECLAIMED);
    await tick();
    await event(parts);
    expect(await parts.secondsToEnd()).toBe(Infinity);
  });

  it('ends in time 40 servers whose games write more often than the watch is late', async () => {
    const servers = [...fleet(40, { counters: counters() }), { name: 'playing', counters: counters(1) }];
    const { cluster, store, annotateFleet, count, report } = await scene(
      servers.map((each) => ({ ...each, state: 'Allocated' })),
    );
    annotateFleet({ ...RECLAIMED, [EMPTY_FOR]: '2m' });
    await tick(110_000);
    const changed = store.watcher.changed.bind(store.watcher);
    store.watcher.changed = (server) => setTimeout(changed, 800, server);
    let round = 0;
    const running = () => [...cluster.servers.items.values()].filter(({ state }) => state === 'Allocated');
    setInterval(() => running().forEach(({ name }) => count({ round: ++round }, name)), 500);
    await tick(40_000);
    expect(report.reclaimed).toHaveBeenCalledTimes(40);
  });

  it.each([
    [{ ...RECLAIMED, [PLAYERS]: 'conected' }, PLAYERS, '"conected"'],
    [{ ...RECLAIMED, [PLAYERS]: '' }, PLAYERS, 'must name'],
    [{ ...RECLAIMED, [EMPTY_FOR]: '10' }, EMPTY_FOR, '"10"'],
    [{ ...RECLAIMED, [EMPTY_FOR]: '0' }, EMPTY_FOR, 'above 0'],
    [{ [EMPTY_FOR]: '10m' }, EMPTY_FOR, PLAYERS],
  ])('ends nothing with %j, and names the fault', async (annotations, annotation, cause) => {
    const { report, factsOf, secondsToEnd } = await forgotten(annotations);
    expect([await secondsToEnd(), factsOf().keptBecause, report.badAnnotation.mock.lastCall[1]]).toEqual([
      Infinity,
      'bad_annotation',
      { annotation, cause: expect.stringContaining(cause) },
    ]);
  });

  it('after a restore waits until the game writes again, also on a replica that starts later', async () => {
    const { cluster, store, allocator, count, secondsToEnd } = await forgotten();
    store.watcher.rewound();
    for (const server of cluster.servers.items.values()) store.watcher.listed(server);
    store.watcher.listEnded(cluster.version);
    await tick(5000);
    allocator.close();
    await startAllocator(cluster);
    expect(await secondsToEnd()).toBe(Infinity);
    count({ round: 1 });
    expect(await secondsToEnd()).toEqual(about(600));
  });

  it('costs one timer and no request while 500 servers wait, and then ends them all within 30 s', async () => {
    const servers = [...fleet(500, { counters: counters() }), { name: 'playing', counters: counters(1) }];
    const { annotateFleet, store, report } = await scene(servers.map((each) => ({ ...each, state: 'Allocated' })));
    const [timers, read] = [vi.getTimerCount(), vi.spyOn(store, 'read')];
    annotateFleet(RECLAIMED);
    await tick(599_000);
    expect([vi.getTimerCount() - timers, store.writes.length, read.mock.calls.length]).toEqual([1, 0, 0]);
    await tick(30_000);
    expect(report.reclaimed).toHaveBeenCalledTimes(500);
  });
});
