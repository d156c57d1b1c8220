// GetGrant, Confirm and Release beside a late sidecar, a late watch and other calls.
import { setMaxListeners } from 'node:events';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { MultiClusterAllocator } from '../../dist/clusters/multi-cluster-allocator.js';
import { seatRequest, seats, server } from '../support/fleet.js';
import { callOf, grantCallOf, startAllocator } from '../support/in-memory.js';
import { times } from '../support/processes.js';
import { finished, fleet, outcomes, sleep, stage, statesIn, tick } from '../support/scripted-store.js';

const LOBBY = { ...seats(100), lists: { players: { values: [], capacity: 100 } } };
const party = (...addValues) =>
  seatRequest({
    counters: { players: { action: 'Increment', amount: addValues.length } },
    lists: { players: { addValues } },
  });
const settled = (promise) => promise.catch((error) => error);

async function lobby(...players) {
  const parts = await stage(fleet(2, LOBBY), { quietMs: 0 });
  const { cluster, allocator, allocate } = parts;
  for (const player of players) await finished([allocate(party(player), { idempotencyKey: player })], 100);
  return {
    ...parts,
    release: (key, more) => settled(allocator.release(grantCallOf(key, more), false)),
    /** As a sidecar does: to the newest version. */
    write(change, count) {
      const { lists, counters, ...rest } = cluster.get('gs-0');
      cluster.put({
        ...rest,
        lists: new Map([['players', { capacity: 100, values: change(lists.get('players').values) }]]),
        counters: new Map([['players', { capacity: 100n, count: counters.get('players').count + count }]]),
      });
    },
    seats() {
      const { state, counters, lists } = cluster.get('gs-0');
      return [state, Number(counters.get('players').count), lists.get('players').values];
    },
  };
}
const without = (player) => (values) => values.filter((value) => value !== player);

beforeEach(() => vi.useFakeTimers({ now: 1e12 }));
afterEach(() => vi.useRealTimers());

describe('a release', () => {
  it('waits 1 s on a server with counters or lists, and not at all on others', async () => {
    const { release, seats } = await lobby('ann');
    void release('ann');
    await tick(990);
    expect(seats()).toEqual(['Allocated', 1, ['ann']]);
    await tick(30);
    expect(seats()).toEqual(['Shutdown', 0, []]);

    const { allocator, allocate } = await stage(fleet(1));
    await finished([allocate({}, { idempotencyKey: 'match' })], 100);
    expect(await finished([allocator.release(grantCallOf('match'), false)], 20)).toMatchObject([
      { outcome: 'SHUT_DOWN' },
    ]);
  });

  it('waits longer while others write, so that a sidecar that lost two races is still heard', async () => {
    const { release, write, seats } = await lobby('stays', 'goes');
    const call = release('goes');
    for (const ms of [495, 995]) setTimeout(write, ms, (values) => values, 0n);
    setTimeout(write, 1500, without('goes'), -1n);
    await finished([call]);
    expect(seats()).toEqual(['Allocated', 1, ['stays']]);
  });

  it('waits 4 s at most on a server that is never quiet', async () => {
    const { release, write } = await lobby('ann');
    setInterval(write, 300, (values) => values, 0n);
    expect(await finished([release('ann')], 4100)).toMatchObject([{ outcome: 'SHUT_DOWN' }]);
  });

  it('is carried out even if its deadline is shorter than that wait', async () => {
    const { release, seats } = await lobby('ann');
    expect([await outcomes([release('ann', { timeoutMs: 300 })]), seats()]).toEqual([
      ['DEADLINE_EXCEEDED'],
      ['Shutdown', 0, []],
    ]);
  });

  it.each([
    ['names the earlier server', 'gs-0', (call) => sleep(3000).then(call)],
    ['was overtaken by its own copy', undefined, (call) => sleep(200).then(call)],
  ])("leaves the key's next match alone if it %s", async (_case, serverName, late) => {
    const { cluster, allocate, release } = await lobby('ann');
    const next = release('ann').then(() => allocate(party('bo'), { idempotencyKey: 'ann' }));
    const copy = late(() => release('ann', { serverName }));
    expect(await finished([next, copy], 10_000)).toMatchObject([{ name: 'gs-1' }, undefined]);
    expect(statesIn(cluster)).toEqual({ Shutdown: 1, Allocated: 1 });
  });

  it('frees its key on a replica whose watch has not shown it', async () => {
    const { cluster, store, allocate } = await lobby('ann');
    const other = await startAllocator(cluster);
    const catchUp = store.stallWatch();
    await finished([other.release(grantCallOf('ann'), true)]);
    const next = allocate(party('ann', 'bo'), { idempotencyKey: 'ann' });
    setTimeout(catchUp, 700);
    expect(await outcomes([next])).toEqual(['gs-0']);
  });
});

describe('a grant whose reply was lost', () => {
  async function unanswered() {
    const parts = await lobby();
    const [allocation] = await finished(
      [parts.allocator.allocate(callOf(party('ann'), { idempotencyKey: 'ann' }))],
      100,
    );
    allocation.giveBack();
    return parts;
  }

  it('stays once a look-up has shown it, which takes one write', async () => {
    const { allocator, store, seats } = await unanswered();
    for (let call = 0; call < 3; call++) await finished([allocator.getGrant(grantCallOf('ann'))], 100);
    await tick(10_000);
    expect([seats(), store.writes.length]).toEqual([['Allocated', 1, ['ann']], 2]);
  });

  it('is given back after a peek', async () => {
    const { allocator, seats } = await unanswered();
    expect(await finished([allocator.getGrant(grantCallOf('ann', { isPeek: true }))], 10_000)).toMatchObject([
      { server: { name: 'gs-0' } },
    ]);
    expect(seats()).toEqual(['Shutdown', 0, []]);
  });

  it('keeps its server for a player whom the game let in at once', async () => {
    const { allocator, write, seats } = await lobby();
    const [allocation] = await finished([allocator.allocate(callOf(party('ann')))], 20);
    allocation.giveBack();
    setTimeout(write, 500, (values) => [...values, 'friend'], 1n);
    await tick(10_000);
    expect(seats()).toEqual(['Allocated', 1, ['friend']]);
  });
});

describe('Confirm', () => {
  it('waits for a watch that has not yet shown the server that it names', async () => {
    const { cluster, store, allocator } = await stage([]);
    const catchUp = store.stallWatch();
    cluster.put(server({ name: 'gs-0' }));
    const other = await startAllocator(cluster);
    await finished([other.allocate(callOf({}, { idempotencyKey: 'match', confirmWithinMs: 60_000 }))], 100);
    setTimeout(catchUp, 5000);
    expect(await finished([allocator.confirm(grantCallOf('match', { serverName: 'gs-0' }))], 6000)).toMatchObject([
      { server: { name: 'gs-0' } },
    ]);
  });

  it('goes before the allocations that wait for the write limit', async () => {
    const { allocator, allocate } = await stage(fleet(200), {
      limits: { maxConcurrent: 1, rate: { perSecond: 5, burst: 1 } },
    });
    await finished([allocate({}, { idempotencyKey: 'match', confirmWithinMs: 5000 })], 100);
    times(100, () => allocate({}));
    expect(await finished([allocator.confirm(grantCallOf('match'))], 500)).toMatchObject([{ lapsesAt: undefined }]);
  });

  it.each([
    ['calls', 10_100, {}],
    ['selectors', 400, { json: { gameServerSelectors: times(1000, () => ({})) } }],
    ['bytes', 70, { bytes: 2 ** 20 }],
  ])(
    "gets through, as does another namespace, while one namespace's waiting %s fill the replica",
    async (_what, count, { json, bytes }) => {
      const { allocator: local, allocate } = await stage(fleet(2));
      await finished([allocate({}, { idempotencyKey: 'match', confirmWithinMs: 60_000 })], 100);
      const allocator = new MultiClusterAllocator(local, { policies: 'off', home: () => ({ name: 'eu' }) });
      const grant = grantCallOf('match');
      const leaving = new AbortController();
      setMaxListeners(0, leaving.signal);
      const call = { ...callOf({ ...json, namespace: 'crowded' }, { waitMs: 20_000, signal: leaving.signal }), bytes };
      const crowd = times(count, () => settled(allocator.allocate(call)));
      const calls = [crowd.at(-1), allocator.ask('Confirm', grant, grant), allocator.allocate({ ...callOf(), bytes })];
      expect(await finished(calls.map(settled), 100)).toMatchObject([
        { code: 'UNAVAILABLE' },
        { source: 'local' },
        { source: 'local' },
      ]);
      leaving.abort();
    },
  );
});

describe('a call whose deadline has passed when it arrives', () => {
  it('sets no negative timer, for which Node.js prints a warning among the JSON lines', async () => {
    const { allocator } = await stage(fleet(1));
    // Not vi.spyOn: after the file, Vitest would put this fake setTimeout back, and the next file would hang.
    const [fake, delays] = [setTimeout, []];
    globalThis.setTimeout = (action, ms) => (delays.push(ms), fake(action, ms));
    const outcome = settled(allocator.allocate(callOf({}, { timeoutMs: -5 })));
    globalThis.setTimeout = fake;
    expect(delays).toEqual([0]);
    expect(await finished([outcome], 100)).toMatchObject([{ code: 'DEADLINE_EXCEEDED' }]);
  });
});

describe('a replica that has shut down', () => {
  it('refuses a call that comes back from other clusters', async () => {
    const { allocator, release } = await lobby('ann');
    allocator.close();
    expect(await release('ann')).toMatchObject({ code: 'UNAVAILABLE', message: 'this replica has shut down' });
  });
});

describe('a strict call', () => {
  const strictly = (json, more) => [json, { strict: true, ...more }];

  it('takes no second seat for a player who is on the list', async () => {
    const { allocate, seats } = await lobby('ann');
    expect(await outcomes([allocate(...strictly(party('bo', 'ann')))])).toEqual(['gs-1']);
    expect(seats()).toEqual(['Allocated', 1, ['ann']]);
  });

  it('may add a value that is there already to a list that no counter follows', async () => {
    const { allocate } = await lobby('ann');
    const json = { ...party('ann'), counters: {} };
    expect(await outcomes([allocate(...strictly(json))])).toEqual(['gs-0']);
  });
});
