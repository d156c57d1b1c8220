import { isNoCapacity } from 'usher-allocator/client';
import { startUsher } from 'usher-allocator/testing';
import { afterAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { send } from '../support/http.js';
import { writeFiles } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';
import { startSdkGame } from '../support/sdk-game.js';

const request = { namespace: 'default' };
const usher = await startUsher();
const { client } = usher;
beforeEach(() => usher.reset());
afterAll(() => usher.stop());

describe('the testing kit', () => {
  it('answers a release as a cluster does, if it is given a quiet time', async () => {
    const own = await startUsher({ quietTimeMs: 300 });
    onTestFinished(own.stop);
    const game = own.addServer({ counters: { players: { capacity: 4 } } });
    await own.client.allocate(request, { idempotencyKey: 'match' });
    const release = await own.client.release({ ...request, idempotencyKey: 'match' });
    expect(release).toMatchObject({ outcome: 'RETURNED', endsAt: expect.any(String) });
    await expect.poll(() => game.server.state, { timeout: 5000 }).toBe('Shutdown');
  });

  it("reclaims by its Fleet's annotations, and ends a released server at once", async () => {
    const annotations = { 'usher.dev/players': 'connected', 'usher.dev/empty-for': '300ms' };
    const spec = {
      replicas: 3,
      template: { spec: { counters: { connected: { capacity: 4 }, round: { capacity: 9 } } } },
    };
    const manifest = { apiVersion: 'agones.dev/v1', kind: 'Fleet', metadata: { name: 'arena', annotations }, spec };
    const own = await startUsher({ fleet: writeFiles({ 'fleet.json': JSON.stringify(manifest) }) });
    onTestFinished(own.stop);
    const take = async (idempotencyKey) => own.game(await own.client.allocate(request, { idempotencyKey }));
    const [playing, forgotten, released] = [await take('playing'), await take('forgotten'), await take('released')];
    released.incrementCounter('round');
    expect((await own.client.release({ ...request, idempotencyKey: 'released' })).outcome).toBe('SHUT_DOWN');
    playing.incrementCounter('connected');
    await expect.poll(() => forgotten.server.state, { timeout: 5000 }).toBe('Shutdown');
    expect(playing.server.state).toBe('Allocated');
  });

  it('seeds servers and Nodes, and forgets them and their keys on a reset', async () => {
    usher.setNode({ name: 'gpu', labels: { gpu: 'true' } });
    usher.setNode({ name: 'down', ready: false });
    usher.addServer({ name: 'a', nodeName: 'down' });
    usher.addServer({
      name: 'b',
      fleet: 'duel',
      nodeName: 'gpu',
      address: '192.0.2.1',
      ports: { game: 7777 },
      counters: { players: { capacity: 2 } },
    });
    expect(await client.allocate(request, { idempotencyKey: 'match', nodeSelector: 'gpu=true' })).toMatchObject({
      gameServerName: 'b',
      address: '192.0.2.1',
      ports: [{ name: 'game', port: 7777 }],
      metadata: { labels: { 'agones.dev/fleet': 'duel' } },
      counters: { players: { capacity: 2n } },
    });
    expect(isNoCapacity(await settle(client.allocate(request)))).toBe(true);

    usher.failNext();
    usher.reset();
    usher.addServer({ name: 'a', nodeName: 'down' });
    usher.addServer({ name: 'b' });
    expect([
      (await client.allocate(request, { idempotencyKey: 'match' })).gameServerName,
      usher.servers('Ready').length,
    ]).toEqual(['a', 1]);
  });

  it("acts as a game, by the SDK's rules, and ends its match", async () => {
    const game = usher.addServer({ state: 'Scheduled', counters: { players: { capacity: 1 } } });
    const call = client.allocate(request, {
      idempotencyKey: 'match',
      waitMs: 10_000,
      confirmWithinMs: 60_000,
      confirmLabels: 'agones.dev/sdk-loaded=true',
      replyWhen: 'confirmed',
    });
    game.ready();
    await game.untilAllocated();
    game.incrementCounter('players');
    game.setLabel('loaded', 'true');
    expect((await call).counters.players.count).toBe(1n);
    expect(() => game.incrementCounter('players')).toThrow('out of range');
    expect(() => usher.lapse('match')).toThrow('no pending grant');
    usher.endMatch(await call);
    expect([game.server.state, await client.hasGrant({ ...request, idempotencyKey: 'match' })]).toEqual([
      'Shutdown',
      false,
    ]);
  });

  it('lets a grant lapse at once, and still shows its server', async () => {
    usher.addServers(2);
    const allocation = await client.allocate(request, { idempotencyKey: 'match', confirmWithinMs: 3_600_000 });
    usher.lapse('match');
    await expect.poll(() => usher.servers().length).toBe(1);
    expect(usher.game(allocation).server.state).toBe('Shutdown');
  });

  it('makes one call fail, be slow or lose its reply', async () => {
    usher.addServers(3);
    usher.failNext({ call: 'release', code: 'PERMISSION_DENIED' });
    usher.failNext();
    usher.failNext({ code: 'NO_CAPACITY' });
    usher.delayNext(60_000);
    usher.loseNextReply();
    const errors = [];
    for (const timeoutMs of [30_000, 30_000, 300, 30_000])
      errors.push(await settle(client.allocate(request, { timeoutMs })));
    expect(errors.map(({ code, outcomeUnknown }) => `${code} ${outcomeUnknown}`)).toEqual([
      'UNAVAILABLE false',
      'NO_CAPACITY false',
      'DEADLINE_EXCEEDED true',
      'UNAVAILABLE true',
    ]);
    expect([
      usher.servers('Allocated').length,
      codeOf(await settle(client.release({ ...request, idempotencyKey: 'a' }))),
    ]).toEqual([1, 'PERMISSION_DENIED']);

    usher.loseNextReply();
    await usher.connect().allocate(request);
    usher.delayNext(10);
    expect([
      (await send(`http://${usher.address}/gameserverallocation`, { body: request })).status,
      usher.servers('Allocated').length,
    ]).toEqual([200, 3]);
  });

  it("ends the calls under way on a reset, so that they take none of the next test's servers", async () => {
    const game = usher.addServer({ state: 'Scheduled' });
    const retrying = usher.connect();
    await retrying.capacity();
    usher.delayNext(60_000, { call: 'allocate' });
    const calls = [0, 1].map(() => settle(retrying.allocate(request, { waitMs: 60_000 })));
    const waiting = settle(game.untilAllocated());
    // One connection keeps its calls in order.
    await retrying.capacity();
    usher.reset();
    usher.addServers(2);
    expect((await Promise.all(calls)).map(codeOf)).toEqual(['ABORTED', 'ABORTED']);
    expect((await waiting).message).toContain('cannot be allocated any more');
    expect((await client.capacity()).fleets[0].states).toEqual({ Ready: 2 });
  });

  it('changes only the given fields of a Node', async () => {
    usher.setNode({ name: 'gpu', labels: { gpu: 'true' }, ready: false });
    usher.setNode({ name: 'gpu', ready: true });
    usher.addServer({ nodeName: 'gpu' });
    expect(codeOf(await settle(client.allocate(request, { nodeSelector: 'gpu=true' })))).toBe('OK');
  });

  it('serves a real game', async () => {
    const { AGONES_SDK_GRPC_PORT: grpcPort } = await usher.addServer({ state: 'Scheduled' }).serveSdk();
    await (await startSdkGame({ grpcPort })).call('ready');
    expect(codeOf(await settle(client.allocate(request)))).toBe('OK');
  });

  it('runs several at once, each with its own servers', async () => {
    const other = await startUsher({ fleet: 'examples/fleet.yaml', refill: true, clusterName: 'us' });
    onTestFinished(other.stop);
    const both = usher.connect({ address: [usher.address, other.address] });
    for (let call = 0; call < 7; call++) expect((await both.allocate(request, { waitMs: 10_000 })).cluster).toBe('us');
  });

  it('reads a folder, does not refill by default, and lists what has no effect', async () => {
    const fleet = writeFiles({
      'a.yaml': 'kind: Fleet\nmetadata: {name: a}\nspec: {replicas: 1, template: {spec: {counters: {bots: }}}}',
    });
    const other = await startUsher({ fleet });
    onTestFinished(other.stop);
    await other.client.allocate(request);
    expect(codeOf(await settle(other.client.allocate(request, { waitMs: 100 })))).toBe('NO_CAPACITY');
    expect(other.skipped).toEqual([expect.stringContaining('counters.bots')]);
  });

  it('names what is wrong with a seed or a fault', async () => {
    expect(() => usher.addServer({ label: {} })).toThrow('did you mean "labels"');
    expect(() => usher.addServer({ counters: { players: { count: 3, capacity: 2 } } })).toThrow('above the capacity');
    expect(() => usher.addServer({ ports: [7777] })).toThrow('{ game: 7777 }');
    expect(() => usher.servers('READY')).toThrow('must be Ready or Allocated');
    expect(() => usher.game('none')).toThrow('there is no server "none"');
    expect(() => usher.failNext({ call: 'Allocate' })).toThrow('must be one of allocate');
    await expect(startUsher({ fleets: [] })).rejects.toThrow('did you mean "fleet"');
  });
});
