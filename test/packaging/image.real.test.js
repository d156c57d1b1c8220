import { once } from 'node:events';
import fs from 'node:fs';
import { beforeAll, describe, expect, it } from 'vitest';
import WebSocket from 'ws';
import { AGONES_ROLE } from '../support/control-plane.js';
import { AS_USER, buildStages, handOver } from '../support/dockerfile.js';
import { tlsFiles } from '../support/pki.js';
import { succeed, writeFiles } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';
import { startSdkGame } from '../support/sdk-game.js';

describe("the Dockerfile's steps", () => {
  const stage = useControlPlane();
  let images;
  beforeAll(async () => (images = await buildStages()), 600_000);
  const container = ({ entrypoint, cmd = [], cwd }) => ({ command: [...entrypoint, ...cmd], cwd, ...AS_USER });

  it('give an allocator that serves and stops gracefully, with no command given', async () => {
    const image = images.default;
    const version = await succeed('node', ['--version'], { env: image.env, ...AS_USER });
    expect([image.image, image.user]).toEqual([`node:${/\d+/.exec(version)}-slim`, '1000']);
    expect(fs.existsSync(`${image.cwd}/node_modules/typescript`)).toBe(false);

    const { cluster } = stage;
    const { request } = await stage.fleet(2);
    const pod = cluster.podEnvironment(await cluster.account(AGONES_ROLE));
    const TLS_DIR = await handOver(writeFiles(tlsFiles(cluster.pki.server)));
    const env = { ...image.env, ...pod, TLS_DIR, CLIENT_CA_DIR: await handOver(pod.SERVICE_ACCOUNT_DIR) };
    const replica = await stage.replica({ env, ...container(image) });
    expect([(await replica.grpc(request)).code, (await replica.rest(request)).status]).toEqual([0, 200]);

    const waiting = replica.grpc(request, { 'usher-wait': '20s' });
    await expect.poll(() => replica.metric('usher_calls_in_progress')).toBe(1);
    expect(await replica.stop('SIGTERM')).toBe(0);
    expect((await waiting).message).toContain('shutting down');
  });

  it('give a relay that needs only the flags that the Agones controller passes', async () => {
    const { env, ...image } = images.relay;
    expect([image.user, env.AGENT_HOST]).toEqual(['1000', 'usher-agent.usher.svc']);
    const scene = await stage.node();
    const game = await scene.addGame('a');
    await scene.startAgent();
    const relay = await scene.startRelay(game.ip, env, container(image));
    expect(await (await startSdkGame(relay)).call('ready')).toEqual({});
    expect([await game.state(), (await relay.probe('/gshealthz')).status]).toEqual(['Ready', 200]);

    const socket = new WebSocket(`ws://127.0.0.1:${relay.httpPort}/watch/gameserver`);
    expect(JSON.parse((await once(socket, 'message'))[0]).result.status.state).toBe('Ready');
    socket.terminate();
  });
});
