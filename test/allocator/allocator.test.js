import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { unavailable, UsherError } from '../../dist/protocol/errors.js';
import { seatRequest, seats, seeded, server } from '../support/fleet.js';
import { memoryCluster } from '../support/in-memory.js';
import { countBy, inTurn, times } from '../support/processes.js';
import { finished, fleet, outcomes, sleep, stage, tick } from '../support/scripted-store.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

describe('sharing writes', () => {
  it('lets calls ride together, each with its own view of the counts', async () => {
    const { store, allocate } = await stage(fleet(2, seats(100)));
    const first = allocate(seatRequest());
    await tick(1);
    const granted = await finished([first, ...times(20, () => allocate(seatRequest()))]);
    expect(granted.map(({ name, counters }) => `${name} ${counters.get('players').count}`)).toEqual(
      times(21, (index) => `gs-0 ${index + 1}`),
    );
    expect(store.writes).toHaveLength(2);
  });

  it('gives different values of one metadata key a write each', async () => {
    const { store, allocate } = await stage(fleet(1, seats(100)));
    await finished(['x', 'x', 'y'].map((match) => allocate(seatRequest({ metadata: { annotations: { match } } }))));
    expect(store.writes.map(({ after }) => after.annotations.get('match'))).toEqual(['x', 'y']);
  });

  it('admits one call through a label used as a lock', async () => {
    const { allocate } = await stage(fleet(1, { state: 'Allocated', labels: { open: 'yes' } }));
    const json = {
      gameServerSelectors: [{ gameServerState: 'ALLOCATED', matchLabels: { open: 'yes' } }],
      metadata: { labels: { open: 'no' } },
    };
    expect(await outcomes(times(3, () => allocate(json)))).toEqual(['gs-0', 'NO_CAPACITY', 'NO_CAPACITY']);
  });

  it('fails only the call that the store refuses', async () => {
    const { store, allocate } = await stage(fleet(1, { state: 'Allocated', ...seats(9) }));
    const refusal = { kind: 'rejected', error: new UsherError('INVALID_ARGUMENT', 'a webhook said no') };
    store.script = times(9, () => (real) => (store.writes.at(-1).after.labels.has('bad') ? refusal : real()));
    const calls = [{}, { bad: 'yes' }, {}].map((labels) => allocate(seatRequest({ metadata: { labels } })));
    expect(await outcomes(calls)).toEqual(['gs-0', 'INVALID_ARGUMENT', 'gs-0']);
  });
});

describe('write outcomes', () => {
  it("makes a call wait for its only match's write, and hands it the server if that fails", async () => {
    const { store, allocate } = await stage(fleet(1));
    store.script = [() => ({ kind: 'rejected', error: unavailable('forbidden') })];
    expect(await outcomes([allocate(), allocate(), allocate()])).toEqual(['UNAVAILABLE', 'gs-0', 'NO_CAPACITY']);
  });

  it('stays with its server while the outcome is unknown', async () => {
    const { store, allocate } = await stage(fleet(3));
    store.script = times(2, () => () => ({ kind: 'unknown', cause: 'reset' }));
    expect(await outcomes([allocate()])).toEqual(['gs-0']);
    expect(new Set(store.writes.map(({ after }) => after)).size).toBe(1);
  });

  it('shuts out a doubtful write whose caller has left, and grants nothing', async () => {
    const { store, cluster, allocate } = await stage(fleet(1));
    let landLate;
    store.script = [async (real) => ((landLate = real), await sleep(300), { kind: 'unknown', cause: 'timeout' })];
    expect(await outcomes([allocate({}, { timeoutMs: 100 })])).toEqual(['DEADLINE_EXCEEDED']);
    expect([(await landLate()).kind, cluster.get('gs-0').state]).toEqual(['conflict', 'Ready']);
  });

  it('gives back a grant that landed after its caller left', async () => {
    const { store, cluster, allocate } = await stage(fleet(1));
    store.delayMs = 300;
    await finished([allocate({}, { timeoutMs: 100 })]);
    expect(cluster.get('gs-0').state).toBe('Shutdown');
  });

  it('lets a retry adopt such a grant', async () => {
    const { store, cluster, allocate } = await stage(fleet(2));
    store.delayMs = 300;
    await finished([allocate({}, { timeoutMs: 100, idempotencyKey: 'k' })], 500);
    expect(await outcomes([allocate({}, { idempotencyKey: 'k' })])).toEqual(['gs-0']);
    expect([cluster.get('gs-0').state, cluster.get('gs-1').state]).toEqual(['Allocated', 'Ready']);
  });

  it('says ABORTED if it is still losing at the deadline', async () => {
    const { store, cluster, allocate } = await stage(fleet(1));
    store.script = times(999, () => (real) => (cluster.put(cluster.get('gs-0')), real()));
    expect(await outcomes([allocate({}, { timeoutMs: 500 })])).toEqual(['ABORTED']);
  });

  it('says DEADLINE_EXCEEDED if it lost once, and then its write was slow', async () => {
    const { store, cluster, allocate } = await stage(fleet(5));
    store.script = [(real) => (cluster.put(cluster.get('gs-0')), real()), (real) => sleep(900).then(() => real())];
    expect(await outcomes([allocate({}, { timeoutMs: 500 })])).toEqual(['DEADLINE_EXCEEDED']);
  });

  it('moves past a server on which its annotations would not fit', async () => {
    const { allocate } = await stage([{ name: 'a', annotations: { old: 'x'.repeat(255 * 1024) } }, { name: 'b' }]);
    expect(await outcomes([allocate({ metadata: { annotations: { more: 'x'.repeat(2000) } } })])).toEqual(['b']);
  });

  it('moves past a server that the store will not update, or that is gone', async () => {
    const { store, allocate } = await stage(fleet(3));
    store.script = [
      () => ({ kind: 'rejected', error: new UsherError('INVALID_ARGUMENT', 'broken') }),
      () => ({ kind: 'gone' }),
    ];
    expect(await outcomes([allocate()])).toEqual(['gs-2']);
  });

  it('obeys a pause, and tells at once the callers that cannot wait it out', async () => {
    const { store, allocate } = await stage(fleet(1, { state: 'Allocated', ...seats(9) }));
    store.script = [() => ({ kind: 'throttled', retryInMs: 2000 })];
    const [hasty, patient] = [1000, 5000].map((timeoutMs) => allocate(seatRequest(), { timeoutMs }));
    expect(await outcomes([hasty], 10)).toEqual(['UNAVAILABLE']);
    await tick(1900);
    expect(store.writes).toHaveLength(1);
    expect((await finished([patient]))[0].counters.get('players').count).toBe(1n);
  });

  it('keeps to the write limits', async () => {
    const { store, allocate } = await stage(fleet(50), {
      limits: { maxConcurrent: 3, rate: { perSecond: 10, burst: 5 } },
    });
    times(50, () => allocate());
    await tick(1);
    expect(store.writes).toHaveLength(3);
    await tick(1050);
    expect(store.writes).toHaveLength(15);
  });

  it('makes one write for a keyed call', async () => {
    const { store, allocate } = await stage(fleet(20));
    await finished(times(20, (index) => allocate({}, { idempotencyKey: `k${index}` })));
    expect(store.writes).toHaveLength(20);
  });

  it('refuses annotations that would not fit beside those of the server', async () => {
    const { store, allocate } = await stage(fleet(1, { annotations: { old: 'x'.repeat(200 * 1024) } }));
    const [error] = await finished([allocate({ metadata: { annotations: { more: 'x'.repeat(60 * 1024) } } })]);
    expect([error.code, error.field, store.writes.length]).toEqual(['INVALID_ARGUMENT', 'metadata.annotations', 0]);
  });
});

describe('waiting', () => {
  it('is first come, first served, across different selectors', async () => {
    const { cluster, allocate } = await stage([]);
    const byFleet = { gameServerSelectors: [{ matchLabels: { 'agones.dev/fleet': 'arena' } }] };
    const calls = [{}, byFleet, {}, byFleet].map((json) => allocate(json, { waitMs: 2000 }));
    await tick(100);
    for (const name of ['a', 'b', 'c']) cluster.put(server({ name }));
    await Promise.resolve();
    expect(await outcomes([...calls, allocate()])).toEqual(['a', 'b', 'c', 'NO_CAPACITY', 'NO_CAPACITY']);
  });

  it('ends with "no capacity" before a deadline that comes first', async () => {
    const { allocate } = await stage([]);
    expect(await outcomes([allocate({}, { waitMs: 9000, timeoutMs: 1000 })], 999)).toEqual(['NO_CAPACITY']);
  });

  it("keeps to each copy's own wait, and still gives the copies one server", async () => {
    const { cluster, allocate } = await stage([]);
    const copy = (waitMs) => allocate({}, { idempotencyKey: 'k', waitMs });
    const [long, short, none, medium] = [9000, 500, undefined, 4000].map(copy);
    expect(await outcomes([short, none], 600)).toEqual(['NO_CAPACITY', 'NO_CAPACITY']);
    for (const name of ['a', 'b']) cluster.put(server({ name }));
    expect([await outcomes([long, medium], 100), cluster.get('b').state]).toEqual([['a', 'a'], 'Ready']);
  });

  it('sheds the call beyond 10,000', async () => {
    // Fake timers cannot cope with this many.
    vi.useRealTimers();
    const { allocate } = await stage([]);
    const errors = await Promise.all(times(10_003, () => allocate({}, { waitMs: 200 })));
    expect(countBy(errors, ({ code }) => code)).toEqual({ NO_CAPACITY: 10_000, UNAVAILABLE: 3 });
  });
});

describe('a view that is not current', () => {
  it('never passes for "no capacity"', async () => {
    const { store, allocator, allocate } = await stage(fleet(1));
    store.watcher.failing({ kind: 'error', cause: 'etcd is down' });
    const [granted, refused] = await finished([allocate(), allocate()]);
    expect([granted.name, refused.code, allocator.unreadiness]).toEqual([
      'gs-0',
      'UNAVAILABLE',
      expect.stringContaining('etcd is down'),
    ]);
    store.watcher.failing(undefined);
    expect([await outcomes([allocate()]), allocator.unreadiness]).toEqual([['NO_CAPACITY'], undefined]);
  });

  it('stops keyed writes while its own are overdue on the watch', async () => {
    const { store, allocate } = await stage(fleet(9));
    store.watcher.changed = () => {};
    store.reconnect = vi.fn();
    await finished([allocate({}, { idempotencyKey: 'a', timeoutMs: 1500 })], 1500);
    expect(await outcomes([allocate({}, { idempotencyKey: 'b', timeoutMs: 500 })], 500)).toEqual(['UNAVAILABLE']);
    expect(store.writes.map(({ after }) => after.name)).toEqual(['gs-0']);
    expect(store.reconnect).toHaveBeenCalled();
  });
});

describe('"no capacity"', () => {
  it('tells a misspelt fleet from a sold-out one', async () => {
    const { allocate } = await stage([
      ...fleet(3, { state: 'Allocated' }),
      { name: 'full', ...seats(1, 1) },
      { name: 'lost', address: '' },
    ]);
    const from = (name) => ({ matchLabels: { 'agones.dev/fleet': name }, counters: { players: { minAvailable: 1 } } });
    expect((await allocate({ gameServerSelectors: [from('arnea'), from('arena')] })).message).toBe(
      'there is no available GameServer to allocate: ' +
        'gameServerSelectors[0]: no server in namespace "default" has the labels "agones.dev/fleet=arnea"; ' +
        'gameServerSelectors[1]: 5 matched the labels (3 Allocated, 1 without an address or ports, 1 failing counter "players")',
    );
  });
});

describe('three replicas', () => {
  it.each([
    ['even', [1, 1, 1], 64],
    ['80% on one', [8, 1, 1], 64],
    ['all on one', [1, 0, 0], 64],
    ['one call at a time', [1, 1, 1], 1],
  ])('pack tightly and rarely collide with traffic %s', async (_name, shares, callers) => {
    const cluster = memoryCluster(
      times(2000, (index) => ({ name: `gs-${(index * 7919) % 2003}`, node: `node-${Math.floor(index / 50)}` })),
    );
    // Lanes go by the replicas' names, which must not depend on the tests that ran before.
    const setupOf = (index) => ({ replica: `replica.00000${index}`, random: seeded(index) });
    const replicas = await Promise.all(times(3, (index) => stage([], setupOf(index), cluster)));
    const targets = shares.flatMap((share, index) => times(share, () => replicas[index]));
    const random = seeded(3);
    const run = inTurn(1500, callers, (index) => {
      const { store, allocate } = index < 3 ? replicas[index] : targets[Math.floor(random() * targets.length)];
      store.delayMs = 2 + random() * 10;
      return allocate();
    });
    const [granted] = await finished([run], 30_000);
    expect(new Set(granted.map(({ name }) => name)).size).toBe(1500);
    expect(new Set(granted.map(({ nodeName }) => nodeName)).size / 30).toBeLessThanOrEqual(1.15);
    expect(replicas.flatMap(({ store }) => store.writes).length - 1500).toBeLessThanOrEqual(75);
  });
});
