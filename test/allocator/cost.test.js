// What calls at the edge of the limits cost, counted in servers and queries looked at.
import { setMaxListeners } from 'node:events';
import { afterEach, describe, expect, it, onTestFinished } from 'vitest';
import { Query } from '../../dist/allocator/inventory/query.js';
import { parseLabelSelector } from '../../dist/input/label-selector.js';
import { OwnCluster } from '../../dist/clusters/own-cluster.js';
import { MultiClusterAllocator } from '../../dist/clusters/multi-cluster-allocator.js';
import { PolicyScope } from '../../dist/clusters/policies/policy-scope.js';
import { seatRequest, seats, server } from '../support/fleet.js';
import { callOf, memoryCluster, startAllocator } from '../support/in-memory.js';
import { countBy, times } from '../support/processes.js';

const { matches } = Query.prototype;
afterEach(() => (Query.prototype.matches = matches));

/** Resolves to how often a server was checked against a query meanwhile. */
async function checksDuring(work) {
  let checks = 0;
  Query.prototype.matches = function (listing) {
    checks++;
    return matches.call(this, listing);
  };
  await work();
  Query.prototype.matches = matches;
  return checks;
}

async function stage(descriptions) {
  const cluster = memoryCluster(descriptions);
  const allocator = await startAllocator(cluster);
  onTestFinished(() => allocator.close());
  const allocate = (json, options) =>
    allocator.allocate(callOf(json, options)).then(
      (allocation) => allocation.server.name,
      ({ code }) => code,
    );
  return { cluster, allocator, allocate };
}

describe('a call with 1,000 selectors', () => {
  const notIn = (key, ...values) => ({ key, operator: 'NotIn', values });
  it.each([
    ['negations', (n) => ({ matchExpressions: [notIn('agones.dev/fleet', 'arena', `x${n}`)] })],
    [
      'negations that only fail together',
      (n) => ({ matchExpressions: [notIn('side', 'a', `${n}`), notIn('side', 'b')] }),
    ],
    [
      'bounds that only fail together',
      (n) => ({ counters: { players: { minCount: 5, minAvailable: 6, maxCount: 9 + n } } }),
    ],
    [
      'no such Node',
      (n) => ({ counters: { players: { maxCount: 10 + n } } }),
      { nodeSelector: parseLabelSelector('a=b', '') },
    ],
  ])('does not check every server against each: %s', async (_name, selector, options) => {
    const describeServer = (n) => ({ name: `gs-${n}`, labels: { side: n % 2 ? 'a' : 'b' }, ...seats(10, n % 10) });
    const { allocate } = await stage(times(3000, describeServer));
    const json = { gameServerSelectors: times(1000, selector) };
    const checks = await checksDuring(async () => expect(await allocate(json, options)).toBe('NO_CAPACITY'));
    expect(checks).toBeLessThan(3000 * 30);
  });

  it('still takes the best match of its last one', async () => {
    const { allocate } = await stage(times(3000, (n) => ({ name: `gs-${n}`, ...seats(n === 1234 ? 5 : 10) })));
    const gameServerSelectors = times(1000, (n) => ({
      matchExpressions: [notIn('agones.dev/fleet', n < 999 ? 'arena' : 'x')],
    }));
    const priorities = [...times(99, (n) => ({ key: `absent-${n}` })), { key: 'players' }];
    expect(await allocate({ gameServerSelectors, priorities })).toBe('gs-1234');
  });

  it('lets a plain call go ahead of the next such call', async () => {
    const { allocate } = await stage([{ name: 'only' }]);
    const costly = { gameServerSelectors: times(1000, (n) => ({ matchLabels: { build: `b${n}` } })) };
    const order = [];
    await Promise.all(
      [...times(5, () => costly), {}].map((json) => allocate(json).then((outcome) => order.push(outcome))),
    );
    expect(order.slice(0, 3)).toContain('only');
  });
});

describe('a strict call that adds a player', () => {
  const FULL = { lists: { p: { values: ['ann'], capacity: 1 } } };
  const join = (id) => ({ gameServerSelectors: [{ gameServerState: 'ALLOCATED' }], lists: { p: { addValues: [id] } } });
  const lobbies = () =>
    stage(
      times(4000, (n) => ({
        name: `gs-${String(n).padStart(4, '0')}`,
        state: 'Allocated',
        ...(n < 200 ? FULL : { lists: { p: { values: [], capacity: 100 } } }),
        ...(n === 150 && { lists: { p: { values: ['bo'], capacity: 1 } } }),
      })),
    );

  it('does not scan the fleet past servers that are full', async () => {
    const { allocate } = await lobbies();
    for (const id of ['a', 'b']) await allocate(join(id), { strict: true });
    const checks = await checksDuring(async () => expect(await allocate(join('c'), { strict: true })).toBe('gs-0200'));
    expect(checks).toBeLessThan(200);
  });

  it('still finds a full server that holds the player already', async () => {
    const { allocate } = await lobbies();
    expect(await allocate(join('bo'), { strict: true })).toBe('gs-0150');
  });
});

describe('2,000 waiting calls, each with a selector of its own', () => {
  it.each([
    [
      'a label',
      (n) => ({ gameServerState: 'ALLOCATED', matchLabels: { 'agones.dev/fleet': 'arena', party: `p${n}` } }),
      50,
    ],
    ['a list value', (n) => ({ gameServerState: 'ALLOCATED', lists: { players: { containsValue: `p${n}` } } }), 50],
    ['one that the new server matches', (n) => ({ counters: { players: { maxCount: 1 + n } } }), 2000 * 5],
  ])('cost a new server few checks: %s', async (_name, selector, mostChecks) => {
    const { cluster, allocate } = await stage([]);
    const [first] = times(2000, (n) => allocate({ gameServerSelectors: [selector(n), {}] }, { waitMs: 20_000 }));
    const checks = await checksDuring(async () => {
      cluster.put(server({ name: 'new', ...seats(10) }));
      expect(await first).toBe('new');
    });
    expect(checks).toBeLessThan(mostChecks);
  });
});

describe('the limits on calls in progress', () => {
  it('shed calls once their selectors would fill the memory, and only until those end', async () => {
    const allocator = new MultiClusterAllocator((await stage([])).allocator, { policies: 'off' });
    const leaving = new AbortController();
    const call = callOf({ gameServerSelectors: times(1000, () => ({})) }, { waitMs: 20_000, signal: leaving.signal });
    const codeOf = (each) => allocator.allocate(each).catch(({ code }) => code);
    setMaxListeners(1000, leaving.signal);
    const calls = times(310, () => codeOf(call));
    leaving.abort();
    expect(countBy(await Promise.all(calls))).toEqual({ CANCELLED: 300, UNAVAILABLE: 10 });
    expect(await codeOf(callOf({}))).toBe('NO_CAPACITY');
  });

  it('count a multi-cluster call once while this cluster serves it', async () => {
    const { allocator: local } = await stage([{ name: 'gs', state: 'Allocated' }]);
    const policy = { name: 'home', cluster: 'home', priority: 1, weight: 1, labels: new Map() };
    const directory = {
      policiesIn: () => [{ policy, endpoints: [new OwnCluster(local, { label: 'home' }, 'default')] }],
    };
    const allocator = new MultiClusterAllocator(local, {
      policies: new PolicyScope(directory, { eachMs: 1000, totalMs: 1000 }),
    });
    const json = { gameServerSelectors: [{ gameServerState: 'ALLOCATED' }], multiClusterSetting: { enabled: true } };
    const calls = times(10_002, () => allocator.allocate(callOf(json, { timeoutMs: 100_000 })).catch((error) => error));
    expect(countBy(await Promise.all(calls), ({ code = 'OK' }) => code)).toEqual({ OK: 10_000, UNAVAILABLE: 2 });
  });
});

describe('seats on a busy lobby', () => {
  it('leave no index behind for a call that searched more than once', async () => {
    const list = { values: [], capacity: 1000 };
    const { cluster, allocator } = await stage([
      { name: 'lobby', state: 'Allocated', ...seats(1000), lists: { players: list } },
    ]);
    const touch = () => cluster.put(cluster.get('lobby'));
    for (const player of times(100, (n) => `player-${n}`)) {
      const call = callOf(seatRequest({ lists: { players: { addValues: [player] } } }), { strict: true });
      const allocation = allocator.allocate(call);
      // Its write loses the race, so it searches again.
      touch();
      await allocation;
    }
    expect(await checksDuring(async () => (touch(), Promise.resolve()))).toBeLessThan(5);
  });
});
