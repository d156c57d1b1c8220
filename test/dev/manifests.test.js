import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { encodeRequest } from '../../dist/remote/codec/encode-request.js';
import { FleetKeeper } from '../../dist/dev/fleets/fleet-keeper.js';
import { readManifests } from '../../dist/dev/manifests/manifests.js';
import { requestIn } from '../../dist/input/manifest/allocation-manifest.js';
import { MemoryCluster } from '../../dist/store/memory/memory-cluster.js';
import { countBy } from '../support/processes.js';

const SEATS = { counters: { players: { capacity: 10 } }, lists: { names: { capacity: 10 } } };
const fleet = (name, replicas, spec = SEATS) => ({
  kind: 'Fleet',
  metadata: { name },
  spec: { replicas, template: { spec } },
});
const autoscaler = (policy, fleetName = 'a') => ({
  kind: 'FleetAutoscaler',
  metadata: { name: 'scaler' },
  spec: { fleetName, policy },
});
const buffer = (bufferSize, minReplicas, maxReplicas) => ({
  type: 'Buffer',
  buffer: { bufferSize, minReplicas, maxReplicas },
});
const capacity = (type, key, bufferSize, minCapacity, maxCapacity) => ({
  type,
  [type.toLowerCase()]: { key, bufferSize, minCapacity, maxCapacity },
});

function kept(...documents) {
  const cluster = new MemoryCluster();
  const manifests = readManifests(documents, { standInReplicas: 3 });
  new FleetKeeper(cluster, { refillMs: 1, matchMs: Infinity }).start(manifests);
  const servers = (state) => [...cluster.servers.items.values()].filter((each) => each.state === (state ?? each.state));
  /** Allocates a server with so many seats taken, and returns how many are then Ready. */
  function take(seats) {
    const counters = new Map([['players', { count: BigInt(seats), capacity: 10n }]]);
    const lists = new Map([['names', { values: Array(seats).fill('x'), capacity: 10 }]]);
    cluster.put({ ...servers('Ready')[0], state: 'Allocated', counters, lists });
    vi.advanceTimersByTime(10);
    return servers('Ready').length;
  }
  return { cluster, servers, take, skipped: manifests.skipped };
}

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

describe('a FleetAutoscaler', () => {
  it.each([
    ['a buffer, up to its most', buffer(2, 0, 4), [2, 2, 2, 1]],
    ['a buffer, from its least', buffer(1, 3, 9), [3, 2, 1, 1]],
    ['a share', buffer('50%', 1, 9), [1, 1, 2, 3]],
    ['a counter', capacity('Counter', 'players', 15, 0, 40), [2, 2, 1, 1]],
    ['a list', capacity('List', 'names', 5, 30, 90), [3, 2, 1, 0]],
    ['a share of a counter', capacity('Counter', 'players', '50%', 10, 90), [1, 1, 1, 1]],
    ["a chain's last resort", { type: 'Chain', chain: [{ type: 'Webhook' }, buffer(4, 0, 9)] }, [4, 4, 4, 4]],
  ])('sizes a Fleet of no replicas by %s', (_name, policy, ready) => {
    const { servers, take } = kept(autoscaler(policy), fleet('a', 0));
    expect([servers().length, take(6), take(6), take(6)]).toEqual(ready);
  });

  it('removes the surplus once matches have ended', () => {
    const { cluster, servers, take } = kept(fleet('a', 0), autoscaler(buffer('50%', 1, 9)));
    [1, 1, 1].forEach(take);
    for (const server of servers('Allocated')) cluster.put({ ...server, state: 'Shutdown' });
    vi.advanceTimersByTime(10);
    expect(countBy(servers(), ({ state }) => state)).toEqual({ Ready: 1 });
  });

  it.each([
    [autoscaler({ type: 'Webhook' }), 'a Webhook policy is not called', 3],
    [autoscaler(capacity('Counter', 'rooms', 1, 0, 9)), 'no counter "rooms"', 3],
    [autoscaler(buffer(1, 1, 2), 'b'), 'there is no Fleet default/b', 0],
    [{ kind: 'Service', metadata: { name: 'web' } }, 'Service web', 0],
  ])('or another document that has no effect is named, with the reason (%#)', (document, reason, count) => {
    const { skipped, servers } = kept(fleet('a', 0), document);
    expect([skipped.join(), servers().length]).toEqual([expect.stringContaining(reason), count]);
  });

  it.each([
    buffer(0, 0, 5),
    buffer('100%', 1, 5),
    buffer(1, 6, 5),
    buffer('20%', 0, 50),
    buffer(6, 0, 5),
    buffer(3, 2, 5),
    capacity('List', 'names', '20%', 0, 9),
    {},
  ])('with the policy %j is refused', (policy) => {
    expect(() => kept(fleet('a', 0), autoscaler(policy))).toThrow(/document 2\.spec\.policy\./);
  });
});

describe('a server', () => {
  const node = (name, labels, more) => ({ kind: 'Node', metadata: { name, labels }, ...more });
  const fixed = (hostPort) => ({ ports: [{ portPolicy: 'Static', hostPort }] });

  it('is at its dev-address', () => {
    const metadata = { name: 'desk', annotations: { 'agones.dev/dev-address': '192.0.2.44' } };
    expect(kept({ kind: 'GameServer', metadata, spec: fixed(9100) }).servers()).toMatchObject([
      { state: 'Ready', address: '192.0.2.44', ports: [{ port: 9100 }] },
    ]);
  });

  it('goes to a given Node that suits it, and has its address', () => {
    const addresses = [
      { type: 'InternalIP', address: '10.0.0.1' },
      { type: 'ExternalIP', address: '203.0.113.1' },
    ];
    const pool = { pool: 'games' };
    const { servers } = kept(
      node('other', {}),
      node('cordoned', pool, { spec: { unschedulable: true } }),
      node('down', pool, { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } }),
      node('tainted', pool, { spec: { taints: [{ key: 'system', effect: 'NoSchedule' }] } }),
      node('good', pool, { status: { addresses } }),
      fleet('a', 51, { template: { spec: { nodeSelector: pool } } }),
    );
    expect(countBy(servers(), ({ nodeName, address }) => `${nodeName} ${address}`)).toEqual({
      'good 203.0.113.1': 50,
      'node-6 127.0.0.1': 1,
    });
  });

  it('never shares a port with another on its node, also when servers come and go', () => {
    const pinned = { kind: 'GameServer', metadata: { name: 'pinned' }, spec: fixed(7001), status: { nodeName: 'own' } };
    const { cluster, servers } = kept(
      node('own'),
      fleet('a', 3, { ports: [{}] }),
      fleet('b', 3, fixed(7001)),
      fleet('c', 2, fixed(7002)),
      pinned,
    );
    for (let round = 0; round < 20; round++) {
      expect(new Set(servers().map(({ nodeName, ports }) => `${nodeName}:${ports[0].port}`)).size).toBe(9);
      cluster.put({ ...servers().filter(({ name }) => name !== 'pinned')[round % 8], state: 'Shutdown' });
      vi.advanceTimersByTime(10);
    }
    expect(cluster.nodes.items.size).toBe(4);
  });
});

describe('a GameServerAllocation', () => {
  const sent = (...documents) => JSON.parse(JSON.stringify(encodeRequest(requestIn(documents).request)));
  const allocation = (spec) => ({
    apiVersion: 'allocation.agones.dev/v1',
    kind: 'GameServerAllocation',
    metadata: { namespace: 'games' },
    spec,
  });
  const matchLabels = { mode: 'duel' };

  it('is the same request, also as Kubernetes prints it and among other objects', () => {
    const actions = {
      counters: { players: { action: 'Increment', amount: 2 } },
      lists: { names: { addValues: ['ann'] } },
      metadata: { labels: { map: 'x' } },
    };
    const selector = {
      matchLabels,
      gameServerState: 'Allocated',
      players: null,
      lists: { names: { containsValue: '', minAvailable: 1 } },
    };
    const object = {
      ...allocation({
        selectors: [selector],
        scheduling: '',
        priorities: [{ type: 'List', key: 'names', order: '' }],
        ...actions,
      }),
      status: { state: '' },
    };
    const same = {
      namespace: 'games',
      gameServerSelectors: [{ matchLabels, gameServerState: 'ALLOCATED', lists: { names: { minAvailable: 1 } } }],
      scheduling: 'Packed',
      priorities: [{ type: 'List', key: 'names', order: 'Ascending' }],
    };
    for (const documents of [[object], [fleet('a', 1), object], [{ kind: 'List', items: [object] }]]) {
      expect(sent(...documents)).toEqual(sent({ ...same, ...actions }));
    }
  });

  it('may have the deprecated selectors', () => {
    expect(
      sent(allocation({ required: { matchLabels }, preferred: [{ gameServerState: 'Allocated' }] })),
    ).toMatchObject({
      requiredGameServerSelector: { matchLabels },
      preferredGameServerSelectors: [{ gameServerState: 1 }],
    });
  });

  it.each([
    [[allocation({ selector: [] })], 'spec: unknown field "selector"; did you mean "selectors"'],
    [
      [allocation({ selectors: [{ gameServerState: 'READY' }] })],
      'spec.selectors[0].gameServerState: must be Ready or Allocated',
    ],
    [[allocation({}), allocation({})], 'but found 2'],
    [[fleet('a', 1)], 'but found Fleet'],
  ])('is refused by name if it is wrong (%#)', (documents, message) => {
    expect(() => requestIn(documents)).toThrow(message);
  });
});
