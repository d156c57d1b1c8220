// The allocator on a store that is slow, meddling or wrong.
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { unavailable, UsherError } from '../../dist/protocol/errors.js';
import { LAST_ALLOCATED } from '../../dist/model/game-server.js';
import { seatRequest, seats, server } from '../support/fleet.js';
import { callOf, QUIET } from '../support/in-memory.js';
import { countBy, times } from '../support/processes.js';
import { finished, fleet, outcomes, sleep, stage, statesIn, tick } from '../support/scripted-store.js';

const WEBHOOK_FAILS = { kind: 'unknown', cause: 'failed calling webhook (500)' };
const KEY = { idempotencyKey: 'k' };
const playersOn = (cluster, name) => Number(cluster.get(name).counters.get('players').count);

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

describe('one call takes one server', () => {
  it('if the ledger is stripped, and says that keys no longer hold', async () => {
    const report = { ...QUIET, lostLedger: vi.fn() };
    const { cluster, store, allocate } = await stage(fleet(50), { report });
    store.otherwise = (real, { after }) => real({ ...after, ledger: undefined });
    expect(await outcomes([allocate({}, KEY)])).toEqual(['gs-0']);
    expect([statesIn(cluster), report.lostLedger.mock.calls.length]).toEqual([{ Allocated: 1, Ready: 49 }, 1]);
  });

  it('if the watch is ahead of the store', async () => {
    const { cluster, store, allocate } = await stage(fleet(50));
    store.watcher.changed({ ...server({ name: 'lost', state: 'Starting' }), version: '9000' });
    store.stallWatch();
    store.noteRestore = vi.fn();
    expect(await outcomes([allocate({}, { ...KEY, timeoutMs: 4000 })])).toEqual(['UNAVAILABLE']);
    expect([statesIn(cluster).Ready, store.noteRestore.mock.calls.length > 0]).toEqual([49, true]);
  });

  it('or three at most, if a webhook ends every match at once', async () => {
    const { cluster, store, allocate } = await stage(fleet(50));
    store.otherwise = (real, { after }) => real({ ...after, state: 'Unhealthy' });
    expect(await outcomes([allocate(), allocate({}, KEY)])).toEqual(['UNAVAILABLE', 'UNAVAILABLE']);
    expect(statesIn(cluster)).toEqual({ Unhealthy: 6, Ready: 44 });
  });

  it('and one seat, though the server forgets its key before the watch shows it', async () => {
    const { cluster, store, allocate } = await stage(fleet(1, { state: 'Allocated', ...seats(1000) }));
    const resume = store.stallWatch();
    const calls = times(300, (index) => allocate(seatRequest(), { idempotencyKey: `k${index}` }));
    await tick(300);
    resume();
    expect([countBy(await outcomes(calls)), playersOn(cluster, 'gs-0')]).toEqual([{ 'gs-0': 300 }, 300]);
  });
});

describe('a give-back', () => {
  async function twoSeats() {
    const parts = await stage(fleet(1, seats(10)));
    const [unanswered] = await finished([parts.allocator.allocate(callOf(seatRequest()))]);
    await finished([parts.allocate(seatRequest())]);
    return { ...parts, unanswered, match: () => [parts.cluster.get('gs-0').state, playersOn(parts.cluster, 'gs-0')] };
  }

  it('stays in doubt for as long as nothing shows its outcome', async () => {
    const { store, unanswered, match } = await twoSeats();
    const resume = store.stallWatch();
    store.script = [async (real) => (await real(), { kind: 'unknown', cause: 'reset' })];
    store.otherwise = () => ({ kind: 'rejected', error: unavailable('401') });
    unanswered.giveBack();
    await tick(180_000);
    store.otherwise = (real) => real();
    resume();
    await tick(5000);
    expect(match()).toEqual(['Allocated', 1]);
  });

  it('does the same twice as once', async () => {
    const { unanswered, match } = await twoSeats();
    unanswered.giveBack();
    await tick(1000);
    unanswered.giveBack();
    await tick(1000);
    expect(match()).toEqual(['Allocated', 1]);
  });

  describe('that another cluster asks for', () => {
    async function withdrawal(description, meanwhile = () => {}) {
      const parts = await stage([{ name: 'gs-0', ...seats(10), ...description }]);
      await finished([parts.allocate(seatRequest(), { ...KEY, callId: 'call' })]);
      await meanwhile(parts);
      const asked = parts.allocator
        .withdraw({ namespace: 'default', idempotencyKey: 'k' }, 'call')
        .catch(({ code }) => code);
      return [...(await finished([asked], 10_000)), parts.cluster.get('gs-0').state, playersOn(parts.cluster, 'gs-0')];
    }

    it('is GIVEN_BACK if the server was shut down or its seat freed', async () => {
      expect(await withdrawal({})).toEqual(['GIVEN_BACK', 'Shutdown', 0]);
      expect(await withdrawal({ state: 'Allocated' })).toEqual(['GIVEN_BACK', 'Allocated', 0]);
    });

    it('is REFUSED if the server was left as it was', async () => {
      const isDeleted = ({ cluster }) => (cluster.put({ ...cluster.get('gs-0'), deleting: true }), tick(1));
      expect(await withdrawal({}, isDeleted)).toEqual(['REFUSED', 'Allocated', 1]);
    });

    it('fails if it could not be stored', async () => {
      const refusal = { kind: 'rejected', error: new UsherError('INVALID_ARGUMENT', 'a webhook said no') };
      expect(await withdrawal({}, ({ store }) => (store.otherwise = () => refusal))).toEqual([
        'UNAVAILABLE',
        'Allocated',
        1,
      ]);
    });
  });
});

describe('a webhook that keeps the old ledger', () => {
  it('does not keep Usher writing to a reused server', async () => {
    const { cluster, store, allocate } = await stage(fleet(1));
    await finished([allocate({}, KEY)]);
    const { ledger } = cluster.get('gs-0');
    store.otherwise = (real, { after }) => real({ ...after, ledger });
    cluster.put({ ...cluster.get('gs-0'), state: 'Ready' });
    cluster.put({ ...cluster.get('gs-0'), state: 'Allocated', annotations: new Map([[LAST_ALLOCATED, 'theirs']]) });
    await tick(5000);
    expect(store.writes.length).toBeLessThanOrEqual(4);
  });
});

describe('trouble', () => {
  const twoNamespaces = () => stage([...fleet(200, { namespace: 'dev' }), ...fleet(20, { namespace: 'prod' })]);
  const inDev = (step) => (real, write) => (write.before.namespace === 'dev' ? step(real, write) : real());

  it.each([
    ['fail', () => WEBHOOK_FAILS],
    ['hang', () => sleep(3000).then(() => WEBHOOK_FAILS)],
  ])('stays in the namespace whose writes %s', async (_how, step) => {
    const { store, allocate } = await twoNamespaces();
    store.otherwise = inDev(step);
    times(150, () => allocate({ namespace: 'dev' }));
    await tick(1000);
    const granted = await finished(
      times(20, () => allocate({ namespace: 'prod' })),
      200,
    );
    expect(countBy(granted, ({ state }) => state)).toEqual({ Allocated: 20 });
  });

  it('turns new calls away there, without tying up more servers, until it is over', async () => {
    const { cluster, store, allocate } = await twoNamespaces();
    store.otherwise = inDev(() => WEBHOOK_FAILS);
    await finished(
      times(16, () => allocate({ namespace: 'dev' })),
      1000,
    );
    expect(await finished([allocate({ namespace: 'dev' })], 0)).toMatchObject([{ wasNotRun: true }]);
    store.otherwise = (real) => real();
    await tick(2500);
    expect(await finished([allocate({ namespace: 'dev' })])).toMatchObject([{ state: 'Allocated' }]);
    expect(statesIn(cluster)).toEqual({ Allocated: 1, Ready: 219 });
  });

  it('on one shared server sends later calls to another', async () => {
    const { store, allocate } = await stage(fleet(2, { state: 'Allocated', ...seats(10) }));
    store.otherwise = (real, { before }) => (before.name === 'gs-0' ? WEBHOOK_FAILS : real());
    expect(await outcomes([allocate(seatRequest())])).toEqual(['UNAVAILABLE']);
    expect(await outcomes([allocate(seatRequest())])).toEqual(['gs-1']);
  });
});

describe('losing races', () => {
  async function withBusyGames(count, servers) {
    const parts = await stage(servers);
    parts.store.otherwise = (real, { before }) => {
      if (Number(before.name.slice(3)) < count) parts.cluster.put(parts.cluster.get(before.name));
      return real();
    };
    return parts;
  }
  const lobbies = (count) => fleet(count, { state: 'Allocated', ...seats(10) });

  it('takes a call to another match of its selector, and spares later calls the same losses', async () => {
    const { store, allocate } = await withBusyGames(1, [...lobbies(2), { name: 'gs-9', ...seats(10) }]);
    expect([await outcomes([allocate(seatRequest())], 100), store.writes.length]).toEqual([['gs-1'], 4]);
    expect([await outcomes([allocate(seatRequest())], 100), store.writes.length]).toEqual([['gs-1'], 5]);
  });

  it.each([1, 40])('takes it to the next selector if all %i of those are busy', async (count) => {
    const { allocate } = await withBusyGames(count, [...lobbies(count), { name: 'gs-99', ...seats(10) }]);
    expect(await outcomes([allocate(seatRequest())], 100)).toEqual(['gs-99']);
  });

  describe('to a replica that opens the next server first', () => {
    /** Others open every Ready server but gs-99 just ahead of this replica, and may then keep it busy. */
    async function behindRivals(readyCount, { keepBusy }) {
      const ready = times(readyCount, (index) => ({ name: `gs-${50 + index}`, ...seats(10) }));
      const parts = await stage([...lobbies(40), ...ready, { name: 'gs-99', ...seats(10) }]);
      parts.store.otherwise = (real, { before: { name, state } }) => {
        const isLost = name !== 'gs-99' && (keepBusy || state === 'Ready' || Number(name.slice(3)) < 40);
        if (isLost) parts.cluster.put({ ...parts.cluster.get(name), state: 'Allocated' });
        return real();
      };
      return parts;
    }

    it('takes the call to that server, and not to one more', async () => {
      const { allocate } = await behindRivals(1, { keepBusy: false });
      expect(await outcomes([allocate(seatRequest())], 200)).toEqual(['gs-50']);
    });

    it('unless the call is short of time', async () => {
      const { store, allocate } = await behindRivals(1, { keepBusy: false });
      store.delayMs = 100;
      expect(await outcomes([allocate(seatRequest(), { timeoutMs: 1300 })])).toEqual(['gs-99']);
    });

    it('costs the call eight more losses on such servers at most', async () => {
      const { store, allocate } = await behindRivals(20, { keepBusy: true });
      expect(await outcomes([allocate(seatRequest())], 1000)).toEqual(['gs-99']);
      expect(store.writes.filter(({ before }) => before.state === 'Allocated')).toHaveLength(16);
    });
  });

  it('does not wait for the watch to show the winner', async () => {
    const { cluster, store, allocate } = await stage(lobbies(1));
    store.stallWatch();
    cluster.put(cluster.get('gs-0'));
    expect(await outcomes([allocate(seatRequest())], 50)).toEqual(['gs-0']);
  });

  it.each([undefined, 5000])('wakes a call that waited for the loser, whose own wait is %s', async (waitMs) => {
    const { cluster, store, allocate } = await stage(fleet(1));
    store.otherwise = (real) => (cluster.put({ ...cluster.get('gs-0'), state: 'Allocated' }), real());
    void allocate({}, { waitMs });
    expect(await outcomes([allocate()], 100)).toEqual(['NO_CAPACITY']);
  });
});

describe('"no capacity"', () => {
  it.each([
    ['taken', (cluster) => cluster.put({ ...cluster.get('gs-0'), state: 'Allocated' })],
    ['deleted', (cluster) => cluster.delete('default/gs-0')],
  ])('is not said on a view in which a server turned out to be %s', async (_how, change) => {
    const { cluster, store, allocate } = await stage(fleet(1));
    const resume = store.stallWatch();
    const deleted = vi.spyOn(store.watcher, 'deleted').mockImplementation(() => {});
    cluster.put(server({ name: 'unseen' }));
    change(cluster);
    const call = allocate();
    await tick(3000);
    deleted.mockRestore();
    resume();
    expect(await outcomes([call])).toEqual(['unseen']);
  });

  it('is not said to other calls either, until the watch gives a sign of life', async () => {
    const { cluster, store, allocate } = await stage(fleet(1, { state: 'Allocated', ...seats(9) }));
    const resume = store.stallWatch();
    cluster.put(server({ name: 'unseen' }));
    cluster.put(cluster.get('gs-0'));
    for (let calls = 0; calls < 3; calls++) await finished([allocate(seatRequest())], 100);
    const call = allocate();
    await tick(100);
    resume();
    expect(await outcomes([call])).toEqual(['unseen']);
  });

  it("is not said to a retry before its key's grant has had time to show", async () => {
    const first = await stage(fleet(1, { state: 'Starting' }));
    const behind = await stage([], {}, first.cluster);
    const resume = behind.store.stallWatch();
    first.cluster.put({ ...first.cluster.get('gs-0'), state: 'Ready' });
    await tick(1);
    expect(await outcomes([first.allocate({}, KEY)], 50)).toEqual(['gs-0']);
    const retry = behind.allocate({}, { ...KEY, isRetry: true });
    await tick(1000);
    resume();
    expect(await outcomes([retry])).toEqual(['gs-0']);
  });
});
