// What the Agones controller makes of each field of a Fleet.
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { FleetKeeper } from '../../dist/dev/fleets/fleet-keeper.js';
import { attachedTemplate } from '../../dist/dev/games/attached-game.js';
import { LocalGame } from '../../dist/dev/games/local-game.js';
import { readManifests } from '../../dist/dev/manifests/manifests.js';
import { updateList } from '../../dist/sdk/agent/tallies.js';
import { MemoryCluster } from '../../dist/store/memory/memory-cluster.js';
import { countBy } from '../support/processes.js';

const fleet = (spec = {}, more = { replicas: 2 }) => ({
  kind: 'Fleet',
  metadata: { name: 'a' },
  spec: { ...more, template: { spec } },
});
const scaler = (policy, sync) => ({
  kind: 'FleetAutoscaler',
  metadata: { name: 'a' },
  spec: { fleetName: 'a', policy, sync },
});
const buffer = (bufferSize, maxReplicas = 20) => ({ type: 'Buffer', buffer: { bufferSize, maxReplicas } });
const schedule = (when, policy) => ({ type: 'Schedule', schedule: { ...when, policy } });
const chain = (...entries) => ({ type: 'Chain', chain: entries });
const node = (name, spec) => ({ kind: 'Node', metadata: { name }, spec });
const pod = (spec) => ({ template: { spec } });

function start(documents, { refillMs, ...setup } = {}) {
  const cluster = new MemoryCluster();
  const manifests = readManifests(documents, { standInReplicas: 3, ...setup });
  new FleetKeeper(cluster, { refillMs, matchMs: Infinity }).start(manifests);
  const servers = () => [...cluster.servers.items.values()];
  return {
    ...manifests,
    cluster,
    servers,
    names: () => servers().map(({ name }) => name),
    states: () => countBy(servers(), ({ state }) => state),
    set(index, change) {
      cluster.put({ ...servers()[index], ...change });
      vi.advanceTimersByTime(10);
    },
  };
}

beforeEach(() => vi.useFakeTimers({ now: Date.parse('2030-06-03T12:00:00Z') }));
afterEach(() => vi.useRealTimers());

describe('a Fleet without an autoscaler', () => {
  it('counts taken servers, keeps one that is Ready again, and replaces those that end', () => {
    const { set, states, names } = start([fleet()]);
    set(0, { state: 'Allocated' });
    set(1, { state: 'Reserved' });
    vi.advanceTimersByTime(60_000);
    expect(states()).toEqual({ Allocated: 1, Reserved: 1 });
    set(0, { state: 'Ready' });
    expect(names()).toEqual(['a-00001', 'a-00002']);
    for (const state of ['Shutdown', 'Unhealthy']) set(0, { state });
    expect([names(), states()]).toEqual([['a-00003', 'a-00004'], { Ready: 2 }]);
  });

  it('refills if asked to, and then gives up the new server for one that is Ready again', () => {
    const { set, states, names } = start([fleet({}, { replicas: 1, scheduling: 'Distributed' })], { refillMs: 1 });
    set(0, { state: 'Allocated' });
    expect(states()).toEqual({ Allocated: 1, Ready: 1 });
    set(0, { state: 'Ready' });
    expect(names()).toEqual(['a-00001']);
  });

  it('has no servers without replicas, unless a size is given', () => {
    expect([start([fleet({}, {})]).states(), start([fleet({}, {})], { replicas: 4 }).states()]).toEqual([
      {},
      { Ready: 4 },
    ]);
  });

  it('is the last of its name', () => {
    const { states, skipped } = start([fleet(), fleet({}, { replicas: 5 })]);
    expect([states(), skipped]).toEqual([{ Ready: 5 }, [expect.stringContaining('defined twice')]]);
  });
});

describe('an autoscaler', () => {
  it.each([
    [undefined, 30_000],
    [{ type: 'FixedInterval', fixedInterval: { seconds: 2 } }, 2000],
  ])('looks at its Fleet only at each sync (%j)', (sync, ms) => {
    const { set, states } = start([fleet(), scaler(buffer(1), sync)]);
    set(0, { state: 'Allocated' });
    vi.advanceTimersByTime(ms - 100);
    expect(states()).toEqual({ Allocated: 1 });
    vi.advanceTimersByTime(100);
    expect(states()).toEqual({ Allocated: 1, Ready: 1 });
  });

  it.each([
    [{ between: { start: '2030-01-01T00:00:00Z', end: '2031-01-01T00:00:00Z' } }, 6],
    [{ between: { start: '2030-06-03T12:00:00-01:00' } }, 2],
    [{ between: { end: '2030-01-01T00:00:00Z' } }, 2],
    [{ activePeriod: { startCron: '30 10 * * MON', duration: '1h45m' } }, 6],
    [{ activePeriod: { startCron: '30 10 * * MON', duration: '1h15m' } }, 2],
    [{ activePeriod: { startCron: '1 12 * * *', duration: '1h' } }, 6],
    [{ activePeriod: { startCron: '30 20 * * *', duration: '1h', timezone: 'Asia/Tokyo' } }, 6],
    [{ activePeriod: { startCron: '0 0 1 5 *', duration: '1000h' } }, 6],
    [{ activePeriod: { startCron: '@yearly' } }, 6],
  ])('follows the Schedule %j in a Chain', (when, ready) => {
    const policy = chain({ type: 'Webhook' }, schedule(when, buffer(6)), buffer(2));
    const { states, skipped } = start([fleet({}, {}), scaler(policy)]);
    expect([states(), skipped]).toEqual([{ Ready: ready }, [expect.stringMatching(/chain\[0\].*Webhook/)]]);
  });

  it('leaves a Fleet at its size outside a Schedule', () => {
    const { states } = start([fleet(), scaler(schedule({ between: { start: '2030-06-03T12:01:00Z' } }, buffer(6)))]);
    expect(states()).toEqual({ Ready: 2 });
    vi.advanceTimersByTime(60_000);
    expect(states()).toEqual({ Ready: 6 });
  });

  it.each([
    { between: { start: 'June' } },
    { activePeriod: { startCron: 'daily' } },
    { activePeriod: { startCron: '0 0 * * *', timezone: 'Nowhere/Town' } },
    { activePeriod: { duration: '2d' } },
  ])('with the Schedule %j is refused', (when) => {
    expect(() => start([fleet(), scaler(schedule(when, buffer(1)))])).toThrow(/spec\.policy\.schedule\./);
  });

  const shrinking = scaler(chain(schedule({ between: { end: '2030-06-03T12:00:10Z' } }, buffer(3)), buffer(1, 1)));

  it.each([
    ['Ascending', 'a-00001'],
    ['Descending', 'a-00002'],
  ])('removes servers by the priorities, %s', (order, survivor) => {
    const priorities = [{ type: 'Counter', key: 'rooms', order }];
    const { set, names } = start([fleet({ counters: { rooms: {} } }, { priorities }), shrinking]);
    for (const [index, count] of [0n, 9n, 5n].entries())
      set(index, { counters: new Map([['rooms', { count, capacity: 10n }]]) });
    vi.advanceTimersByTime(30_000);
    expect(names()).toEqual([survivor]);
  });

  it('marks the Allocated servers beyond its size', () => {
    const allocationOverflow = { labels: { over: 'yes' }, annotations: { why: 'full' } };
    const { set, servers } = start([fleet({}, { allocationOverflow }), shrinking]);
    for (const index of [0, 1, 2]) set(index, { state: 'Allocated' });
    const marks = () =>
      countBy(servers(), ({ labels, annotations }) => `${labels.get('over')} ${annotations.get('why')}`);
    expect(marks()).toEqual({ 'undefined undefined': 3 });
    vi.advanceTimersByTime(90_000);
    expect(marks()).toEqual({ 'undefined undefined': 1, 'yes full': 2 });
  });
});

describe("a Fleet's server", () => {
  const ports = [
    { name: 'fixed', portPolicy: 'Static', hostPort: 9000, containerPort: 90, protocol: 'TCPUDP' },
    { name: 'game', containerPort: 91, protocol: 'TCPUDP' },
    { portPolicy: 'Passthrough' },
    { name: 'direct', portPolicy: 'None', containerPort: 92 },
    { name: 'unset', portPolicy: 'None' },
  ];
  const shown = (server) => server.ports.map(({ name, port }) => `${name}:${port}`).join(' ');

  it('has the ports that the controller gives it', () => {
    expect(shown(start([fleet({ ports })]).servers()[0])).toBe(
      'fixed-tcp:9000 game-tcp:7000 :7001 direct:92 unset:0 game-udp:7000 fixed-udp:9000',
    );
  });

  it('has one number for both halves of a port when it is attached', () => {
    const [{ template }] = start([fleet({ ports: ports.slice(0, 2) })]).fleets;
    expect(shown(attachedTemplate(template, '127.0.0.1', 5555).server)).toBe(
      'fixed-tcp:5555 game-tcp:91 game-udp:91 fixed-udp:5555',
    );
  });

  it('stays in the default range as servers come and go', () => {
    const { set, servers } = start([fleet({ ports: [{}, {}, {}] })]);
    for (let round = 0; round < 400; round++) set(0, { state: 'Shutdown' });
    expect(Math.max(...servers().flatMap((server) => server.ports.map(({ port }) => port)))).toBeLessThanOrEqual(8000);
  });

  it.each([
    [{ hostPort: 9000 }, 'hostPort: needs portPolicy Static'],
    [{ portPolicy: 'Static' }, 'hostPort: is required'],
    [{ portPolicy: 'Passthrough', containerPort: 1 }, 'containerPort: must be left out'],
    [{ protocol: 'udp' }, 'protocol: must be UDP or'],
    [{ containerport: 1 }, 'did you mean "containerPort"'],
  ])('with the port %j is refused', (port, message) => {
    expect(() => start([fleet({ ports: [port] })])).toThrow(message);
  });

  it('has what the controller adds', () => {
    const [{ labels, annotations, addresses }] = start([fleet()]).servers();
    expect([[...labels.keys()], [...annotations], addresses.map(({ type }) => type)]).toEqual([
      ['agones.dev/fleet', 'agones.dev/gameserverset'],
      [['agones.dev/sdk-version', '1.60.0']],
      ['InternalIP', 'PodIP'],
    ]);
  });

  it('has no counter, list or label that is null', () => {
    const document = fleet({ counters: { rooms: {}, bots: null }, lists: { names: null } });
    document.spec.template.metadata = { labels: { mode: null } };
    const { servers, skipped } = start([document]);
    const [{ counters, lists, labels }] = servers();
    expect([[...counters.keys()], lists.size, labels.has('mode')]).toEqual([['rooms'], 0, false]);
    expect(skipped).toEqual([expect.stringMatching(/counters\.bots, .*lists\.names, .*labels\.mode/)]);
  });

  it('has no null label when it stands alone either', () => {
    const { servers } = start([{ kind: 'GameServer', metadata: { name: 'lone', labels: { mode: null, map: 'x' } } }]);
    expect([...servers()[0].labels.keys()]).toEqual(['map']);
  });

  it('may have a list above 1000, also for its game', () => {
    const { cluster, servers, fleets } = start([fleet({ lists: { names: { capacity: 2500 } } })]);
    const game = new LocalGame(cluster, servers()[0], fleets[0].template);
    const resize = (capacity) => game.apply(updateList('names', { capacity })).lists.get('names').capacity;
    expect([resize(5n), resize(2500n)]).toEqual([5, 2500]);
    expect(() => resize(2501n)).toThrow('out of range');
  });

  it.each([
    [{ initialDelaySeconds: 0 }, { disabled: false, periodSeconds: 5, failureThreshold: 3, initialDelaySeconds: 5 }],
    [{ disabled: true }, { disabled: true, periodSeconds: 0, failureThreshold: 0, initialDelaySeconds: 0 }],
  ])('shows its game the health %j with the defaults of Agones', (health, seen) => {
    const { cluster, servers, fleets } = start([fleet({ health })]);
    expect(new LocalGame(cluster, servers()[0], fleets[0].template).server.health).toEqual(seen);
  });

  const tainted = node('x', { taints: [{ key: 'pool', value: 'games', effect: 'NoSchedule' }] });
  it.each([
    [{}, {}, node('x'), { x: 4 }],
    [{ scheduling: 'Distributed' }, {}, node('x'), { x: 2, z: 2 }],
    [{}, pod({ nodeName: 'z' }), node('x'), { z: 4 }],
    [{}, pod({ tolerations: [{ key: 'pool', value: 'web' }] }), tainted, { z: 4 }],
    [{}, pod({ tolerations: [{ key: 'pool', operator: 'Exists' }] }), tainted, { x: 4 }],
  ])('is placed by %j and %j', (more, spec, first, nodes) => {
    const { servers } = start([first, node('z'), fleet(spec, { replicas: 4, ...more })]);
    expect(countBy(servers(), ({ nodeName }) => nodeName)).toEqual(nodes);
  });
});

describe('a field that has no effect', () => {
  const game = (more) => pod({ containers: [{ name: 'game', image: 'game', ...more }] });

  it.each([
    ['spec.players', { players: { initialCapacity: 4 } }],
    ['spec.eviction', { eviction: { safe: 'Always' } }],
    ['spec.scheduling', { scheduling: 'Distributed' }],
    ['sdkServer.logLevel', { sdkServer: { logLevel: 'Debug' } }],
    ['sdkServer.grpcPort', { sdkServer: { grpcPort: 1234 } }],
    ['ports[0].range', { ports: [{ range: 'games' }] }],
    ['ports[0].hostPort', { ports: [{ portPolicy: 'Static', hostPort: 9000 }] }],
    ['spec.restartPolicy', pod({ restartPolicy: 'Always' })],
    ['spec.affinity', pod({ affinity: { nodeAffinity: {} } })],
    ['containers[0]', { container: 'game', ...pod({ containers: [{ name: 'logs' }, { name: 'game' }] }) }],
    ['containers[0].args', game({ args: ['-x'] })],
    ['containers[0].livenessProbe', game({ livenessProbe: { tcpSocket: { port: 1 } } })],
    ['env[0].valueFrom', game({ env: [{ name: 'KEY', valueFrom: { secretKeyRef: { name: 'keys' } } }] })],
    ['spec.strategy', {}, { strategy: { type: 'Recreate' } }],
    ['spec.scheduling', {}, { scheduling: 'Distributed' }],
  ])('is listed: %s', (path, spec, more) => {
    expect(start([fleet(spec, more)], { isRun: true }).skipped).toEqual([expect.stringContaining(`${path} (`)]);
  });

  it('is listed only where it has none', () => {
    const documents = [fleet({ health: { periodSeconds: 1 }, ...game({ env: [{ name: 'A' }], resources: {} }) })];
    expect(start(documents, { isRun: true }).skipped).toEqual([]);
    expect(start(documents).skipped.join()).toMatch(/\.env \(.*\.health \(/);
  });
});
