// Where the agent and relay must behave as the Agones sidecar does.
import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { faultyLink } from '../support/network.js';
import { until } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';
import { startSdkGame } from '../support/sdk-game.js';

const QUICK = { periodSeconds: 1, failureThreshold: 1, initialDelaySeconds: 1 };
const LONGER_THAN_A_VERDICT_MS = 4000;
const NATIVE_SIDECAR = { FEATURE_GATES: 'CountsAndLists=true&SidecarContainers=true&WasmAutoscaler=false' };
const container = (name, extra) => ({ name, image: 'example.com/game:1', ...extra });
const PROBED = { containers: [container('game', { livenessProbe: { httpGet: { path: '/gshealthz', port: 8080 } } })] };

describe('as with the Agones sidecar', () => {
  const stage = useControlPlane();

  async function relayed(options, relayEnv) {
    const scene = await stage.node();
    const game = await scene.addGame('a', options);
    const agent = await scene.startAgent({ RESTART_GRACE: '0s' });
    return { scene, game, agent, relay: await scene.startRelay(game.ip, relayEnv) };
  }
  const annotate = (caller) => caller.rest('PUT', '/metadata/annotation', { key: 'init', value: 'done' });
  const exits = ({ child }) => expect.poll(() => child.exitCode, { timeout: 20_000 }).toBe(0);

  it("health checks start at the kubelet's first probe, also across a restart of the agent", async () => {
    const { scene, game, agent, relay } = await relayed({ health: QUICK, pod: { spec: PROBED } });
    expect((await annotate(relay)).status).toBe(200);
    await sleep(LONGER_THAN_A_VERDICT_MS);
    await agent.stop();
    await scene.startAgent({ RESTART_GRACE: '0s' });
    await sleep(LONGER_THAN_A_VERDICT_MS);
    expect(await game.state()).toBe('Scheduled');
    await relay.probe('/gshealthz');
    await until('the verdict', async () => (await game.state()) === 'Unhealthy');
  });

  it('an Agones game with a liveness probe of its own is not judged, nor any game while its Pod is Pending', async () => {
    const spec = { initContainers: [container('agones-gameserver-sidecar', { restartPolicy: 'Always' })] };
    const { scene, game } = await relayed({ health: QUICK, pod: { spec } });
    const direct = await scene.addGame('direct', { health: QUICK });
    await scene.setPodStatus('direct', { phase: 'Pending' });
    for (const each of [game, direct]) expect((await annotate(each)).status).toBe(200);
    await sleep(LONGER_THAN_A_VERDICT_MS);
    expect([await game.state(), await direct.state()]).toEqual(['Scheduled', 'Scheduled']);
    await scene.setPodStatus('direct', { phase: 'Running' });
    await until('the verdict', async () => (await direct.state()) === 'Unhealthy');
    expect(await game.state()).toBe('Scheduled');
  });

  it('a GET may have a body, and a call may offer h2c', async () => {
    const { game, relay } = await relayed();
    const h2c = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AAMAAABk' };
    for (const [key, { rest }] of Object.entries({ direct: game, relayed: relay })) {
      const replies = [
        await rest('GET', '/gameserver', {}, { headers: { 'content-length': 2 } }),
        await rest('GET', '/gameserver', undefined, { headers: h2c }),
        await rest('PUT', '/metadata/label', { key, value: 'yes' }, { headers: h2c }),
        await rest('GET', '/gameserver'),
      ];
      expect([key, ...replies.map(({ status }) => status)]).toEqual([key, 200, 200, 200, 200]);
      expect(replies[3].json.object_meta.labels[`agones.dev/sdk-${key}`]).toBe('yes');
    }
  });

  it('a native sidecar exits on SIGTERM, though a connection is open', async () => {
    const { relay } = await relayed({}, NATIVE_SIDECAR);
    await (await startSdkGame(relay)).call('startPings');
    relay.child.kill('SIGTERM');
    await exits(relay);
  });

  it('but first delivers a Shutdown that is waiting for the agent', async () => {
    const { scene, game, agent, relay } = await relayed({}, NATIVE_SIDECAR);
    await agent.stop();
    await relay.rest('POST', '/shutdown', {}, { signal: AbortSignal.timeout(500) });
    relay.child.kill('SIGTERM');
    await scene.startAgent();
    await exits(relay);
    expect(await game.state()).toBe('Shutdown');
  });

  it('a WebSocket handshake that is refused or abandoned does not keep the relay', async () => {
    const { agent, relay } = await relayed();
    const handshake = () => {
      const socket = net.connect(relay.httpPort, '127.0.0.1');
      onTestFinished(() => socket.destroy());
      socket.write('GET /watch/gameserver HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n');
      return socket;
    };
    expect(String((await once(handshake(), 'data'))[0])).toMatch(/^HTTP\/1.1 400/);
    await agent.stop();
    handshake().end();
    await sleep(300);
    relay.child.kill('SIGTERM');
    await exits(relay);
  });

  it('watches are not renewed while nothing happens, and one that goes silent is still replaced', async () => {
    const scene = await stage.node();
    const game = await scene.addGame('a');
    const link = await faultyLink(stage.cluster.port);
    const agent = await scene.startAgent({}, link.port);
    const sdk = await startSdkGame(await scene.startRelay(game.ip));
    await sdk.call('watch');
    await sdk.sees('its server', () => true);
    await sleep(1000);
    const { connections } = link;
    // Longer than the silence that ends a watch, so only answered pings can keep it.
    await sleep(27_000);
    expect(link.connections).toBe(connections);

    link.silence();
    await stage.cluster.patchServer(scene.namespace, 'a', { status: { state: 'Allocated' } });
    await until('the news', () => sdk.seen.at(-1).status.state === 'Allocated', 60);
    link.cut();
    await stage.cluster.patchServer(scene.namespace, 'a', { status: { state: 'Shutdown' } });
    await sdk.sees('the next', ({ status }) => status.state === 'Shutdown');
    expect(agent.child.exitCode).toBeNull();
  });
});
