// Games that reach the agent from one address: behind a mesh, a NAT or the host's network.
import { once } from 'node:events';
import { Agent } from 'node:http';
import http2 from 'node:http2';
import net from 'node:net';
import { createInterface } from 'node:readline';
import services from '@google-cloud/agones-sdk/lib/sdk_grpc_pb.js';
import messages from '@google-cloud/agones-sdk/lib/sdk_pb.js';
import grpc from '@grpc/grpc-js';
import { describe, expect, it, onTestFinished } from 'vitest';
import { countBy, inTurn, times, until, writeFiles } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';
import { startSdkGame } from '../support/sdk-game.js';

const SHARED = '127.0.0.1';
const whoIs = ({ status, json }) => (status === 200 ? json.object_meta.name : status);

/** The stock SDK's stub on a connection of its own. Like the relay, it sends its token only once it is asked to. */
async function play({ token }, port) {
  const options = { 'grpc.use_local_subchannel_pool': 1 };
  const Client = grpc.makeClientConstructor(services['agones.dev.sdk.SDK']);
  const client = new Client(`ipv4:${SHARED}:${port}`, grpc.credentials.createInsecure(), options);
  onTestFinished(() => client.close());
  const [metadata, empty] = [new grpc.Metadata(), new messages.Empty()];
  const call = (method) =>
    new Promise((resolve) => client[method](empty, metadata, (error) => resolve(error?.code ?? 0)));
  const challenge = await call('ready');
  metadata.set('authorization', `Bearer ${token}`);
  client.health(metadata, () => {}).write(empty);
  const seen = new Promise((resolve) => {
    const watch = client.watchGameServer(empty, metadata).on('error', ({ message }) => resolve(message));
    watch.on(
      'data',
      (server) => server.getStatus().getState() === 'Ready' && resolve(server.getObjectMeta().getName()),
    );
  });
  const ready = await call('ready');
  return { challenge, ready, sawReady: ready === 0 && (await seen) };
}

async function connectIdly(count, port) {
  const sockets = await inTurn(count, 50, async () => {
    const socket = net.connect(port, SHARED).on('error', () => {});
    await once(socket, 'connect');
    return socket.resume();
  });
  onTestFinished(() => sockets.forEach((socket) => socket.destroy()));
  return sockets;
}

describe('games that share a source address', () => {
  const stage = useControlPlane();

  it('all start at once on a full node, and can also share one connection', async () => {
    const scene = await stage.node();
    const games = await inTurn(250, 8, (index) => scene.addGameWithToken(`game-${index}`));
    await scene.startAgent();

    const outcomes = await Promise.all(games.map((game) => play(game, scene.ports.GRPC_PORT)));
    const challenge = grpc.status.UNAUTHENTICATED;
    expect(outcomes).toEqual(games.map(({ name }) => ({ challenge, ready: 0, sawReady: name })));
    expect(await stage.cluster.servers(scene.namespace, 'Ready')).toHaveLength(250);

    const mesh = http2.connect(`http://${SHARED}:${scene.ports.HTTP_PORT}`);
    onTestFinished(() => mesh.destroy());
    const firstOfWatch = async ({ headers }) => {
      const input = mesh.request({ ':path': '/watch/gameserver', ...headers });
      const [line] = await once(
        createInterface({ input }).on('error', () => {}),
        'line',
      );
      return JSON.parse(line).result?.object_meta.name ?? line;
    };
    expect(await Promise.all(games.map(firstOfWatch))).toEqual(games.map(({ name }) => name));
  });

  it('each have their own limit of connections', async () => {
    const scene = await stage.node();
    const [greedy, modest] = [await scene.addGameWithToken('greedy'), await scene.addGameWithToken('modest')];
    await scene.startAgent();
    const rest = scene.restAt(SHARED, scene.ports.HTTP_PORT);
    const pools = times(70, () => new Agent({ keepAlive: true }));
    onTestFinished(() => pools.forEach((pool) => pool.destroy()));
    const ask = async ({ headers }, agent) => whoIs(await rest('GET', '/gameserver', undefined, { headers, agent }));

    expect(countBy(await inTurn(70, 1, (index) => ask(greedy, pools[index])))).toEqual({ greedy: 64, 429: 6 });
    // As a proxy's pool would, the same connections now carry another Pod's calls too.
    expect(countBy(await inTurn(70, 1, (index) => ask(modest, pools[index])))).toEqual({ modest: 70 });
    expect(countBy(await inTurn(70, 1, (index) => ask(greedy, pools[index])))).toEqual({ greedy: 70 });
  });

  it('are not shut out by strangers there, whose connections, checks and bytes are bounded', async () => {
    const scene = await stage.node();
    const [early, late] = [await scene.addGameWithToken('early'), await scene.addGameWithToken('late')];
    await scene.startAgent({ CALLS_PER_SECOND: '1', CALLS_BURST: '5' });
    const { HTTP_PORT } = scene.ports;
    const rest = scene.restAt(SHARED, HTTP_PORT);
    const kept = { headers: early.headers, agent: new Agent({ keepAlive: true }) };
    onTestFinished(() => kept.agent.destroy());
    await rest('GET', '/gameserver', undefined, kept);
    const [keptSocket] = Object.values(kept.agent.freeSockets).flat();

    const idle = await connectIdly(700, HTTP_PORT);
    await until('the oldest to be closed', () => idle[100].destroyed);
    expect([idle.at(-1).destroyed, keptSocket.destroyed]).toEqual([false, false]);

    const forged = (index) => ({ headers: { authorization: `Bearer ${early.token}${index}` } });
    const refusals = await inTurn(30, 30, (index) => rest('GET', '/gameserver', undefined, forged(index)));
    expect(Object.keys(countBy(refusals, whoIs))).toEqual(['401', '429']);
    expect(countBy(await inTurn(30, 30, () => rest('GET', '/gameserver')), whoIs)).toEqual({ 401: 30 });

    const head = 'PUT /metadata/label HTTP/1.1\r\nhost: a\r\ncontent-length: 1000000\r\n\r\n';
    const hoarders = idle.slice(-5);
    for (const socket of hoarders) socket.write(head + ' '.repeat(999_999));
    expect(String(await Promise.race(hoarders.map((socket) => once(socket, 'data'))))).toContain('overloaded');

    expect((await rest('POST', '/ready', {}, { headers: late.headers })).status).toBe(200);
    const large = { key: 'notes', value: 'x'.repeat(100_000) };
    expect((await rest('PUT', '/metadata/annotation', large, kept)).status).toBe(200);
  });

  it('are served through a proxy that is a Pod of the node', async () => {
    const scene = await stage.node();
    const [proxy, game] = [await scene.addPod('proxy'), await scene.addGameWithToken('game')];
    await scene.startAgent();
    const settings = { TOKEN_FILE: `${writeFiles({ token: game.token })}/token` };
    const sdk = await startSdkGame(await scene.startRelay(proxy.ip, settings));
    expect((await sdk.call('getGameServer')).objectMeta?.name).toBe('game');
    expect(whoIs(await (await scene.startRelay(proxy.ip, settings)).rest('GET', '/gameserver'))).toBe('game');
  });
});
