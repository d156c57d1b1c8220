// Games on the unmodified Agones SDK, through the relay.
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import WebSocket from 'ws';
import { seatRequest, seats } from '../support/fleet.js';
import { UNSCHEDULED } from '../support/node-scene.js';
import { until } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';
import { startSdkGame } from '../support/sdk-game.js';

const QUICK = { periodSeconds: 1, failureThreshold: 2, initialDelaySeconds: 1 };
const LONGER_THAN_A_VERDICT_MS = 4500;

/** The states that a REST watch and a WebSocket watch on this port have delivered. */
async function restWatches(port, localAddress) {
  const seen = { lines: [], messages: [] };
  const note = (all) => (data) =>
    all.push(
      ...String(data)
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line).result.status.state),
    );
  const socket = new WebSocket(`ws://127.0.0.1:${port}/watch/gameserver`, { localAddress }).on(
    'message',
    note(seen.messages),
  );
  const request = http.get(`http://127.0.0.1:${port}/watch/gameserver`, { localAddress }, (reply) =>
    reply.on('data', note(seen.lines)),
  );
  onTestFinished(() => (socket.terminate(), request.on('error', () => {}).destroy()));
  await Promise.all([once(socket, 'open'), once(request, 'response')]);
  return seen;
}

describe('a game', () => {
  const stage = useControlPlane();

  async function playing(options, agentEnv) {
    const scene = await stage.node();
    const game = await scene.addGame('a', options);
    const agent = await scene.startAgent(agentEnv);
    const relay = await scene.startRelay(game.ip);
    return { scene, game, agent, relay, sdk: await startSdkGame(relay) };
  }

  it('becomes Ready, is allocated, sees its match, changes a counter and shuts down', async () => {
    const { scene, game, relay, sdk } = await playing({
      ...UNSCHEDULED,
      health: QUICK,
      spec: { ...seats(8), lists: { names: { capacity: 2 } } },
    });
    const { client } = await stage.replica();
    for (const method of ['startPings', 'watch', 'ready']) await sdk.call(method);
    const request = { namespace: scene.namespace, ...seatRequest({ metadata: { annotations: { map: 'harbour' } } }) };
    expect(await client.allocate(request, { waitMs: 10_000 })).toMatchObject({
      address: '203.0.113.50',
      ports: [{ name: 'default', port: 7333 }],
      nodeName: scene.nodeName,
    });

    const { objectMeta, status } = await sdk.sees('the allocation', (server) => server.status.state === 'Allocated');
    expect(objectMeta.annotationsMap).toEqual([
      ['agones.dev/last-allocated', expect.any(String)],
      ['map', 'harbour'],
    ]);
    expect(status).toMatchObject({
      address: '203.0.113.50',
      portsList: [{ port: 7333 }],
      countersMap: [['players', { count: 1, capacity: 8 }]],
    });

    await Promise.all([
      sdk.call('incrementCounter', 'players', 2),
      sdk.call('appendListValue', 'names', 'zoë'),
      sdk.call('setLabel', 'round', '2'),
      sdk.call('setListCapacity', 'names', 5),
    ]);
    expect([await sdk.call('getCounterCount', 'players'), await sdk.call('getListValues', 'names')]).toEqual([
      3,
      ['zoë'],
    ]);
    expect(await sdk.call('incrementCounter', 'players', 6)).toEqual({
      code: 11,
      message: expect.stringContaining('out of range'),
    });

    // A sidecar gets SIGTERM with its game, which still has to say goodbye.
    const relayExited = relay.stop('SIGTERM');
    await sleep(300);
    // Its streams end with the relay, which may exit at any moment after Shutdown.
    expect([await sdk.call('getCounterCount', 'players'), sdk.streamErrors]).toEqual([3, []]);
    expect(await sdk.call('shutdown')).toEqual({});
    expect(await game.stored()).toMatchObject({
      metadata: { labels: { 'agones.dev/sdk-round': '2' } },
      status: {
        state: 'Shutdown',
        counters: { players: { count: 3 } },
        lists: { names: { capacity: 5, values: ['zoë'] } },
      },
    });
    expect(await relayExited).toBe(0);
  });

  it('becomes Unhealthy when its pings stop, unlike a neighbour that has the Agones sidecar', async () => {
    const { scene, game, relay, sdk } = await playing({ health: QUICK }, { RESTART_GRACE: '0s' });
    const neighbour = await scene.addGame('b', { health: QUICK, state: 'Allocated' });
    for (const method of ['startPings', 'ready']) await sdk.call(method);
    await sleep(LONGER_THAN_A_VERDICT_MS);
    expect([await game.state(), (await relay.probe('/gshealthz')).status]).toEqual(['Ready', 200]);

    await sdk.call('stopPings');
    await until('the verdict', async () => (await relay.probe('/gshealthz')).status === 500);
    await sdk.call('ready');
    expect([await game.state(), await neighbour.state(), (await relay.probe('/healthz')).status]).toEqual([
      'Unhealthy',
      'Allocated',
      200,
    ]);
  });

  it.each(['SIGKILL', 'SIGTERM'])(
    'keeps its streams, its reservation and its health when the agent gets %s',
    async (signal) => {
      const { scene, game, agent, relay, sdk } = await playing({ health: QUICK });
      for (const method of ['startPings', 'watch', 'ready']) await sdk.call(method);
      const watches = await restWatches(relay.httpPort);
      await sdk.call('reserve', 8);
      await agent.stop(signal);

      const duringGap = [
        sdk.call('setAnnotation', 'a', '1'),
        sleep(200).then(() => relay.rest('PUT', '/metadata/annotation', { key: 'b', value: '2' })),
      ];
      await sleep(LONGER_THAN_A_VERDICT_MS);
      expect([await game.state(), (await relay.probe('/gshealthz')).status]).toEqual(['Reserved', 200]);
      await scene.startAgent({ RESTART_GRACE: '0s' });
      await Promise.all(duringGap);
      expect((await game.stored()).metadata.annotations).toMatchObject({ 'agones.dev/sdk-b': '2' });

      await until('the reservation to end', async () => (await game.state()) === 'Ready');
      await sleep(LONGER_THAN_A_VERDICT_MS);
      expect([await game.state(), sdk.seen.at(-1).status.state, watches.lines.at(-1), watches.messages.at(-1)]).toEqual(
        Array(4).fill('Ready'),
      );
      expect(watches.messages).toContain('Reserved');
      expect(sdk.streamErrors).toEqual([]);
    },
  );

  it('that died during a restart is still found out, but one is not blamed for a frozen agent', async () => {
    const { scene, game, agent, sdk } = await playing({ health: QUICK });
    const dead = await scene.addGame('dead', { health: QUICK });
    await sdk.call('startPings');
    await dead.rest('POST', '/ready', {});
    await agent.stop();
    const second = await scene.startAgent({ RESTART_GRACE: '1s' });
    await until('the verdict', async () => (await dead.state()) === 'Unhealthy');

    second.child.kill('SIGSTOP');
    await sleep(LONGER_THAN_A_VERDICT_MS);
    second.child.kill('SIGCONT');
    await sleep(1000);
    expect(await game.state()).toBe('Scheduled');
  });

  it('does not have a call run later that it gave up on while the agent was away, except Shutdown', async () => {
    const scene = await stage.node();
    const game = await scene.addGame('a', seats(8));
    const relay = await scene.startRelay(game.ip);
    const impatiently = (...call) => relay.rest(...call, { signal: AbortSignal.timeout(300) });
    const session = http2.connect(`http://127.0.0.1:${relay.grpcPort}`);
    const headers = { ':method': 'POST', ':path': '/agones.dev.sdk.SDK/Allocate', 'content-type': 'application/grpc' };
    session
      .request(headers)
      .on('error', () => {})
      .end(Buffer.alloc(5));
    await impatiently('PATCH', '/v1beta1/counters/players', { countDiff: 1 });
    session.destroy();
    await impatiently('POST', '/shutdown', {});

    await scene.startAgent();
    await until('the shutdown', async () => (await game.state()) === 'Shutdown');
    await sleep(1000);
    expect(await game.stored()).toMatchObject({ metadata: { generation: 2 }, status: seats(8) });
  });

  it('can watch the agent itself, over REST and WebSocket, even before its node is recorded', async () => {
    const scene = await stage.node();
    const game = await scene.addGame('a', UNSCHEDULED);
    await scene.startAgent();
    const seen = await restWatches(scene.ports.HTTP_PORT, game.ip);
    await stage.cluster.patchServer(scene.namespace, 'a', { status: { state: 'Scheduled' } });
    await until('the direct read', () => seen.lines.includes('Scheduled'));
    await game.rest('POST', '/ready', {});
    const states = ['Starting', 'Scheduled', 'Ready'];
    await expect.poll(() => seen, { timeout: 10_000 }).toEqual({ lines: states, messages: states });
  });
});
