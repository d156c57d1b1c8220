// One suite for both stores, so that `usher dev` and the simulation can be trusted to behave like a cluster.
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { grant } from '../../dist/ledger/grants.js';
import { signed } from '../../dist/ledger/ledger.js';
import { isNewer } from '../../dist/model/game-server.js';
import { ApiClient } from '../../dist/store/kubernetes/client/api-client.js';
import { locateCluster } from '../../dist/store/kubernetes/client/locate-cluster.js';
import { serversPath } from '../../dist/store/kubernetes/game-server-json.js';
import { KubernetesStore } from '../../dist/store/kubernetes/kubernetes-store.js';
import { MemoryCluster } from '../../dist/store/memory/memory-cluster.js';
import { MemoryStore } from '../../dist/store/memory/memory-store.js';
import { request, seats, server } from '../support/fleet.js';
import { faultyLink } from '../support/network.js';
import { countBy, times, until } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';

/** The API server puts this on every new Node. */
const NEW_NODE_TAINT = 'node.kubernetes.io/not-ready';

const WANTED = { timeoutMs: 10_000, isWanted: () => true };
const WRITE = { replica: 'test.abcdef', number: 1, stamp: '2026-01-01T00:00:00.000000001Z' };
const granted = (before, json) => signed(before, grant(before, request(json), WRITE).server, WRITE);

async function record(watch) {
  const seen = { list: [], events: [], isListed: false };
  watch({
    listStarted: () => (seen.list = []),
    listed: (item) => seen.list.push(item),
    listEnded: () => (seen.isListed = true),
    changed: (item) => seen.events.push({ type: 'changed', item }),
    deleted: (item) => seen.events.push({ type: 'deleted', item }),
    failing() {},
  });
  await until('the list', () => seen.isListed);
  seen.first = (count) => until(`${count} events`, () => seen.events.length >= count && seen.events.slice(0, count));
  return seen;
}

/** `backend` changes the cluster from outside, and opens stores on it. */
function storeSuite(backend) {
  let namespaces = 0;
  async function given(...descriptions) {
    const namespace = `store-${++namespaces}`;
    for (const each of descriptions) await backend.add({ ...each, namespace });
    const store = await backend.open();
    onTestFinished(() => store.close());
    const seen = await record((watcher) => store.watchServers(namespace, watcher));
    return { namespace, store, seen, before: seen.list[0] };
  }

  it('lists one namespace, then shows its changes in order', async () => {
    await backend.add({ name: 'stranger', namespace: 'elsewhere' });
    const { namespace, seen } = await given({ name: 'a' });
    await backend.add({ name: 'another-stranger', namespace: 'elsewhere' });
    await backend.add({ name: 'b', namespace });
    await backend.setState(namespace, 'a', 'Reserved');
    await backend.remove(namespace, 'b');
    const events = await seen.first(3);
    expect(seen.list.map(({ name }) => name)).toEqual(['a']);
    expect(events.map(({ type, item }) => `${type} ${item.name} ${item.state}`)).toEqual([
      'changed b Ready',
      'changed a Reserved',
      'deleted b Ready',
    ]);
    expect(events.slice(1).every(({ item }, index) => isNewer(item.version, events[index].item.version))).toBe(true);
  });

  it('stores a grant whole, and shows it on the watch', async () => {
    const { store, seen, before } = await given({
      name: 'a',
      ...seats(5),
      lists: { names: { capacity: 3, values: ['x'] } },
    });
    const after = granted(before, {
      metadata: { labels: { mode: 'ctf' }, annotations: { note: '"},\n\\ 😀 {{x}}' } },
      counters: { players: { capacity: '9223372036854775807', action: 'Increment', amount: '9007199254740993' } },
      lists: { names: { addValues: ['y'], deleteValues: ['x'] } },
    });
    const { kind, stored } = await store.write(before, after, WANTED);
    expect(kind).toBe('written');
    expect(stored).toEqual({ ...after, version: stored.version, tracking: undefined });
    expect(isNewer(stored.version, before.version)).toBe(true);
    expect((await seen.first(1))[0].item).toEqual(stored);
  });

  it('lets one of many writes on a version land', async () => {
    const { store, before } = await given({ name: 'a' });
    const outcomes = await Promise.all(
      times(8, (n) => store.write(before, granted(before, { metadata: { labels: { n: `${n}` } } }), WANTED)),
    );
    expect(countBy(outcomes, ({ kind }) => kind)).toEqual({ written: 1, conflict: 7 });
  });

  it('tells a deleted server from a changed or replaced one', async () => {
    const { namespace, store, before } = await given({ name: 'a' });
    await backend.remove(namespace, 'a');
    expect(await store.write(before, granted(before), WANTED)).toEqual({ kind: 'gone' });
    await backend.add({ name: 'a', namespace });
    expect(await store.write(before, granted(before), WANTED)).toEqual({ kind: 'conflict' });
  });

  it('reads the current version of one server', async () => {
    const { namespace, store, before } = await given({ name: 'a' });
    const { stored } = await store.write(before, granted(before), WANTED);
    expect(await store.read(before)).toEqual({ kind: 'found', stored });
    await backend.remove(namespace, 'a');
    expect(await store.read(before)).toEqual({ kind: 'gone' });
  });

  it('sends nothing that is no longer wanted', async () => {
    const { store, before } = await given({ name: 'a' });
    expect(await store.write(before, granted(before), { ...WANTED, isWanted: () => false })).toEqual({
      kind: 'unsent',
    });
    expect((await store.write(before, granted(before), WANTED)).kind).toBe('written');
  });

  it('raises the generation with each change of status, and with no other', async () => {
    const { namespace, store, seen, before } = await given({ name: 'a' });
    const { stored } = await store.write(before, granted(before), WANTED);
    await store.write(stored, { ...stored, isClosed: true }, WANTED);
    await backend.setState(namespace, 'a', 'Ready');
    expect((await seen.first(3)).map(({ item }) => [item.generation - before.generation, item.isClosed])).toEqual([
      [1, false],
      [1, true],
      [2, true],
    ]);
  });

  it('watches Nodes', async () => {
    const { store } = await given();
    const seen = await record((watcher) => store.watchNodes(watcher));
    await backend.addCordonedNode('n', { os: 'windows' });
    expect((await seen.first(1))[0].item).toEqual({
      name: 'n',
      labels: new Map([['os', 'windows']]),
      ready: true,
      cordoned: true,
      taintKeys: [NEW_NODE_TAINT],
    });
  });
}

describe('the memory store', () => {
  const cluster = new MemoryCluster();
  storeSuite({
    open: () => new MemoryStore(cluster),
    add: (description) => cluster.put(server(description)),
    setState: (namespace, name, state) => cluster.put({ ...cluster.servers.items.get(`${namespace}/${name}`), state }),
    remove: (namespace, name) => cluster.delete(`${namespace}/${name}`),
    addCordonedNode: (name, labels) =>
      cluster.putNode({
        name,
        labels: new Map(Object.entries(labels)),
        ready: true,
        cordoned: true,
        taintKeys: [NEW_NODE_TAINT],
      }),
  });
});

describe('the Kubernetes store', () => {
  const stage = useControlPlane();
  let cluster;
  beforeAll(() => void ({ cluster } = stage));
  storeSuite({
    open: async () =>
      new KubernetesStore(new ApiClient(await locateCluster({ kubeconfig: cluster.kubeconfig() }), 'test')),
    add: (description) => cluster.addServer(description),
    setState: (namespace, name, state) => cluster.patchServer(namespace, name, { status: { state } }),
    remove: (namespace, name) => cluster.must('DELETE', serversPath(namespace, name)),
    addCordonedNode: (name, labels) => cluster.addNode({ name, labels, unschedulable: true }),
  });

  it("leaves out Allocated Events until a second after a burst of writes, but not a release's", async () => {
    const namespace = 'burst';
    for (const index of [0, 1, 2, 3]) await cluster.addServer({ name: `gs-${index}`, namespace });
    const store = new KubernetesStore(new ApiClient(await locateCluster({ kubeconfig: cluster.kubeconfig() }), 'test'));
    onTestFinished(() => (store.close(), vi.useRealTimers()));
    const { list } = await record((watcher) => store.watchServers(namespace, watcher));
    const note = (reason, message) => store.recordEvent(list[0], { type: 'Normal', reason, message });
    vi.useFakeTimers({ toFake: ['performance'] });
    vi.advanceTimersByTime(3_600_000);

    const writes = Promise.all(list.map((before) => store.write(before, granted(before), WANTED)));
    note('Allocated', 'during');
    note('Released', 'during');
    await writes;
    vi.advanceTimersByTime(999);
    note('Allocated', 'in a lull');
    vi.advanceTimersByTime(1);
    note('Allocated', 'afterwards');

    const posted = async () =>
      (await cluster.must('GET', `/api/v1/namespaces/${namespace}/events`)).items.map(
        ({ reason, message }) => `${reason} ${message}`,
      );
    await until('the last Event', async () => (await posted()).includes('Allocated afterwards'));
    expect((await posted()).sort()).toEqual(['Allocated afterwards', 'Released during']);
  });

  it('renews a lasting watch on the connection that it has', async () => {
    const link = await faultyLink(cluster.port);
    const kubeconfig = cluster.kubeconfig();
    const connection = await locateCluster({ kubeconfig });
    const api = new ApiClient({ ...connection, server: new URL(`https://127.0.0.1:${link.port}`) }, 'test');
    onTestFinished(() => api.close());
    const receiver = { opened() {}, push() {}, pinged() {} };
    const watch = () =>
      api.stream(`${serversPath('')}?watch=true&timeoutSeconds=1`, 5000, new AbortController().signal, receiver);
    const first = await watch();
    const { connections } = link;
    expect([first.status, (await watch()).status, link.connections]).toEqual([200, 200, connections]);
  });
});
