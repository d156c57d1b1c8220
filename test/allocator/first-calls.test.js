// Calls that are marked as their key's first, rightly or not.
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { readOptions } from '../../dist/input/read-options.js';
import { callOf, grantCallOf, startAllocator } from '../support/in-memory.js';
import { finished, fleet, outcomes, stage, statesIn, tick } from '../support/scripted-store.js';

const KEY = { idempotencyKey: 'k' };
const FIRST = { ...KEY, isFirst: true };

beforeEach(() => vi.useFakeTimers({ now: 1e12 }));
afterEach(() => vi.useRealTimers());

describe('a first call', () => {
  it('is answered after one write, while an unmarked one waits for the watch', async () => {
    const { store, allocate } = await stage(fleet(2));
    store.stallWatch();
    const calls = [allocate({}, FIRST), allocate({}, { idempotencyKey: 'other' })];
    expect([await outcomes(calls, 50), store.writes.length]).toEqual([['gs-0', 'still waiting after 50 ms'], 2]);
  });

  it('keeps a repeat on its replica from taking another server before the watch shows it', async () => {
    const { cluster, store, allocate } = await stage(fleet(5));
    const resume = store.stallWatch();
    const calls = [allocate({}, FIRST), allocate({}, FIRST), allocate({}, KEY)];
    await tick(500);
    resume();
    expect([await outcomes(calls), statesIn(cluster)]).toEqual([['gs-0', 'gs-0', 'gs-0'], { Allocated: 1, Ready: 4 }]);
  });

  it('is given back if its reply cannot be sent', async () => {
    const { cluster, allocator } = await stage(fleet(1));
    const [allocation] = await finished([allocator.allocate(callOf({}, FIRST))]);
    allocation.giveBack();
    await tick(3000);
    expect(statesIn(cluster)).toEqual({ Shutdown: 1 });
  });

  it.each([
    [{}, 'GIVEN_BACK', { Shutdown: 1 }],
    [{ isRetry: true }, 'REFUSED', { Allocated: 1 }],
  ])('is withdrawn in one write, unless a retry was answered with it: %j', async ({ isRetry }, outcome, states) => {
    const { cluster, store, allocator, allocate } = await stage(fleet(1));
    await finished([allocate({}, { ...FIRST, callId: 'lost' })]);
    if (isRetry) await finished([allocate({}, { ...KEY, isRetry, callId: 'answered' })]);
    const before = store.writes.length;
    expect(await finished([allocator.withdraw(grantCallOf('k'), 'lost')])).toEqual([outcome]);
    expect([statesIn(cluster), store.writes.length - before]).toEqual([states, 1]);
  });

  it.each([{ 'usher-retry': 'true' }, { 'grpc-previous-rpc-attempts': '1', 'usher-retry': 'false' }])(
    'is no longer one with the headers %j',
    (headers) => {
      expect(readOptions({ 'usher-first': 'true' }).isFirst).toBe(true);
      expect(readOptions({ 'usher-first': 'true', ...headers })).toMatchObject({ isFirst: undefined, isRetry: true });
    },
  );
});

describe('a false mark', () => {
  /** Two replicas have each answered a call with the key, and the second call was marked. */
  async function twoAnswers(earlier, terms) {
    const one = await stage(fleet(5));
    const other = await stage(undefined, undefined, one.cluster);
    await tick(11_000);
    const resume = other.store.stallWatch();
    const told = [];
    for (const [{ allocate }, options] of [
      [one, earlier],
      [other, FIRST],
    ])
      told.push(...(await outcomes([allocate({}, { ...options, ...terms })], 200)));
    resume();
    expect(told).toEqual(['gs-0', 'gs-1']);
    return { ...one, replicas: [one.allocator, other.allocator] };
  }

  it('leaves both servers standing, and a release undoes both', async () => {
    const { cluster, allocator, allocate } = await twoAnswers(FIRST);
    expect([await outcomes([allocate({}, KEY)], 60_000), statesIn(cluster).Allocated]).toEqual([['gs-0'], 2]);
    await finished([allocator.release(grantCallOf('k'), false)]);
    expect(statesIn(cluster)).toEqual({ Shutdown: 2, Ready: 3 });
  });

  it('lets neither server lapse once the key is confirmed, even if the confirmed one ends first', async () => {
    const { cluster, allocator } = await twoAnswers(FIRST, { confirmWithinMs: 60_000 });
    const [grant] = await finished([allocator.confirm(grantCallOf('k'))]);
    cluster.delete(`default/${grant.server.name}`);
    await tick(300_000);
    expect(statesIn(cluster)).toEqual({ Allocated: 1, Ready: 3 });
  });

  it.each([KEY, FIRST])(
    'can be confirmed on a replica that did not see which came first, after %j',
    async (earlier) => {
      const { cluster, replicas } = await twoAnswers(earlier, { confirmWithinMs: 60_000 });
      for (const replica of replicas) replica.close();
      const late = await startAllocator(cluster);
      expect(await finished([late.confirm(grantCallOf('k'))])).toMatchObject([{ lapsesAt: undefined }]);
      await tick(300_000);
      expect(statesIn(cluster).Allocated).toBe(2);
    },
  );
});
