import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { isInTime } from '../../dist/allocator/overload/admission.js';
import { callOf, grantCallOf } from '../support/in-memory.js';
import { countBy, times } from '../support/processes.js';
import { finished, fleet, outcomes, stage, statesIn, tick } from '../support/scripted-store.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const CALL = { standing: 'new', leftMs: 1900, transitMs: 0, patienceLeftMs: Infinity, queuedMs: 0, lagMs: 0 };
const kindOf = ({ code, wasNotRun }) => (wasNotRun ? 'refused' : (code ?? 'granted'));

it.each([
  ['a short queue', { waitMs: 800, writeMs: 200 }, {}, true],
  ['a queue that would only just fit', { waitMs: 1600, writeMs: 200 }, {}, false],
  ['the same, once it has been let in', { waitMs: 1600, writeMs: 200 }, { standing: 'letIn' }, true],
  ['its turn, with no time left to write', { waitMs: 0, writeMs: 200 }, { standing: 'letIn', leftMs: 210 }, false],
  ['a short queue in a flood', { waitMs: 800, writeMs: 200 }, { standing: 'inFlood' }, false],
  ['a short queue after a long way', { waitMs: 800, writeMs: 200 }, { transitMs: 600 }, false],
  ['a watch that would show its key too late', { waitMs: 0, writeMs: 200 }, { lagMs: 1500 }, false],
  ['a queue that its caller will not sit out', { waitMs: 800, writeMs: 200 }, { patienceLeftMs: 900 }, false],
  ['no queue, however impatient others were', { waitMs: 0, writeMs: 200 }, { patienceLeftMs: 0 }, true],
])('a call that meets %s', (_name, forecast, call, isLetIn) => {
  expect(isInTime(forecast, { ...CALL, ...call })).toBe(isLetIn);
});

/** One write at a time, of 200 ms, and three have been timed. */
async function slowStage(servers = fleet(100)) {
  const parts = await stage(servers, { limits: { maxConcurrent: 1 } });
  parts.store.delayMs = 200;
  for (const index of [0, 1, 2]) await finished([parts.allocate({}, { idempotencyKey: `early-${index}` })], 250);
  return parts;
}

describe('a call that cannot be written in time', () => {
  it('is refused at once, and has claimed nothing', async () => {
    const { allocate, cluster } = await slowStage();
    const calls = times(20, () => allocate({}, { timeoutMs: 2000 }));
    expect(countBy(await finished(calls, 0), kindOf).refused).toBe(14);
    expect([countBy(await finished(calls), kindOf), statesIn(cluster)]).toEqual([
      { granted: 6, refused: 14 },
      { Allocated: 9, Ready: 91 },
    ]);
  });

  it('is refused at once under API_SERVER_QPS, and never left to reach its deadline', async () => {
    const { allocate, store } = await stage(fleet(50), {
      limits: { maxConcurrent: 64, rate: { perSecond: 2, burst: 2 } },
    });
    store.delayMs = 0;
    const calls = times(30, () => allocate({}, { timeoutMs: 5000 }));
    expect(countBy(await finished(calls, 0), kindOf).refused).toBe(22);
    expect(countBy(await finished(calls), kindOf)).toEqual({ granted: 8, refused: 22 });
  });

  it('says that nothing ran if its deadline comes while it queues', async () => {
    const { allocate, store } = await stage(fleet(5), { limits: { maxConcurrent: 1 } });
    store.delayMs = 900;
    expect((await finished([allocate(), allocate({}, { timeoutMs: 500 })])).map(kindOf)).toEqual([
      'granted',
      'refused',
    ]);
  });

  it('says that nothing ran if the API server is lost while it queues, unlike one whose write was sent', async () => {
    const { allocate, store } = await slowStage();
    const calls = times(2, () => allocate());
    await tick(100);
    store.watcher.failing({ kind: 'unreachable', cause: 'no answer' });
    expect((await finished(calls)).map(kindOf)).toEqual(['UNAVAILABLE', 'refused']);
  });

  it('is still told "no capacity" if that is so', async () => {
    const { allocate } = await slowStage();
    times(20, allocate.bind(null, {}, {}));
    const none = { gameServerSelectors: [{ matchLabels: { kind: 'none' } }] };
    expect(await outcomes([allocate(none, { timeoutMs: 500 })], 0)).toEqual(['NO_CAPACITY']);
  });

  it('leaves the queue when writes stop being answered, and its server goes to a later call', async () => {
    const { allocate, store, cluster } = await slowStage(fleet(6));
    store.delayMs = 2900;
    const calls = [allocate(), ...times(2, () => allocate({}, { timeoutMs: 2000 }))];
    expect((await finished(calls, 1850)).map(kindOf).slice(1)).toEqual(['refused', 'refused']);
    expect(await outcomes([allocate()], 6000)).toEqual(['gs-4']);
    expect(statesIn(cluster)).toEqual({ Allocated: 5, Ready: 1 });
  });

  it('is refused if the API server asks for a longer pause than it has', async () => {
    const { allocate, store } = await slowStage();
    store.script = [() => ({ kind: 'throttled', retryInMs: 5000 })];
    expect((await finished([allocate({}, { timeoutMs: 2000 })], 250)).map(kindOf)).toEqual(['refused']);
  });

  it('is never told that nothing ran while its write may have been stored', async () => {
    const { allocate, store } = await slowStage();
    store.otherwise = () => ({ kind: 'throttled', retryInMs: 5000 });
    store.script = [() => ({ kind: 'unknown', cause: 'timeout' })];
    expect((await finished([allocate({}, { timeoutMs: 2000 })], 2000)).map(kindOf)).toEqual(['UNAVAILABLE']);
  });

  it('does not keep a later one out for good', async () => {
    const { allocate, store } = await slowStage();
    const hasty = async () => kindOf((await finished([allocate({}, { timeoutMs: 150 })], 200))[0]);
    expect(await hasty()).toBe('refused');
    store.delayMs = 5;
    await tick(2000);
    expect([await hasty(), await hasty()]).toEqual(['granted', 'granted']);
  });
});

describe('behind a long queue of grants', () => {
  it('a release and a give-back go first', async () => {
    const { allocate, allocator, cluster } = await slowStage();
    const [unsent] = await finished([allocator.allocate(callOf())], 250);
    times(50, () => allocate());
    unsent.giveBack();
    await finished([allocator.release(grantCallOf('early-0'), false)], 700);
    expect(statesIn(cluster).Shutdown).toBe(2);
  });

  it("another namespace's call is not refused", async () => {
    const { allocate } = await slowStage([...fleet(100), { name: 'other', namespace: 'other' }]);
    times(50, () => allocate());
    expect(await outcomes([allocate({ namespace: 'other' }, { timeoutMs: 2000 })], 1000)).toEqual(['other']);
  });

  it('a matchmaker that restarts with calls under way sends none of its later ones away', async () => {
    const { allocate, store } = await stage(fleet(400), { limits: { maxConcurrent: 8 } });
    store.delayMs = 200;
    const restart = new AbortController();
    times(8, () => allocate({}, { signal: restart.signal }));
    await tick(150);
    restart.abort();
    await tick(5000);
    expect(
      countBy(
        await finished(
          times(200, () => allocate()),
          8000,
        ),
        kindOf,
      ),
    ).toEqual({ granted: 200 });
  });

  it.each([
    ['its own quick cancellations', 10, 'default'],
    ["another namespace's timeouts", 300, 'other'],
  ])('%s send none of a burst away', async (_name, stayMs, namespace) => {
    const others = times(10, (index) => ({ name: `other-${index}`, namespace: 'other' }));
    const { allocate, store } = await stage([...fleet(400), ...others], { limits: { maxConcurrent: 8 } });
    store.delayMs = 400;
    for (let count = 0; count < 8; count++) {
      const leaving = new AbortController();
      void allocate({ namespace }, { signal: leaving.signal });
      await tick(stayMs);
      leaving.abort();
      await tick(100);
    }
    await tick(2000);
    store.delayMs = 50;
    const burst = times(200, () => allocate());
    expect(countBy(await finished(burst, 20_000), kindOf)).toEqual({ granted: 200 });
  });

  it('one caller that leaves during its write sends nobody else away', async () => {
    const { allocate } = await slowStage();
    const leaving = new AbortController();
    const calls = times(30, (index) => allocate({}, index === 2 ? { signal: leaving.signal } : {}));
    await tick(500);
    leaving.abort();
    expect(countBy(await finished(calls, 8000), kindOf)).toEqual({ granted: 29, CANCELLED: 1 });
  });
});
