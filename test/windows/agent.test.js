// The agent and the relay as their Windows images run them, with a Windows game.
import { once } from 'node:events';
import net from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { dockerStages } from '../../scripts/release/images.js';
import { startControlPlane } from '../support/control-plane.js';
import { send } from '../support/http.js';
import { nodeScene } from '../support/node-scene.js';
import { freePort, ROOT, succeed, tempDir, until, untilRunning } from '../support/processes.js';
import { standInCluster } from './one-node.js';
import { buildGame, IS_NATIVE, runNode, startNode, windowsPath } from './support.js';

const SAYS_PID = ['--import', 'data:text/javascript,console.log("pid",process.pid)'];
let image, gameDir;

beforeAll(async () => {
  [image, gameDir] = [tempDir(), await buildGame()];
  await succeed(process.execPath, [path.join(ROOT, 'scripts/image-files.js'), image, 'windows']);
});

async function realCluster() {
  const cluster = await startControlPlane();
  onTestFinished(() => cluster.stop());
  const scene = await nodeScene(cluster);
  const { SERVICE_ACCOUNT_DIR, ...env } = cluster.podEnvironment(
    await cluster.chartAccount({ agent: { enabled: true } }, 'agent'),
  );
  return {
    ...(await scene.addGame('a')),
    nodeName: scene.nodeName,
    env: { ...env, SERVICE_ACCOUNT_DIR: windowsPath(SERVICE_ACCOUNT_DIR) },
  };
}

const stopContainer = (child) =>
  runNode([windowsPath(path.join(import.meta.dirname, 'stop-container.cjs')), /pid (\d+)/.exec(child.output())[1]]);

it.each([['a stand-in', () => standInCluster('node', '127.0.0.2')], ...(IS_NATIVE ? [] : [['a real', realCluster]])])(
  'serve a game to its end, though their containers are stopped, on %s API server',
  async (_kind, cluster) => {
    const { env, nodeName, ip, state } = await cluster();
    const [agentPort, relayPort, gamePort, PROBE_PORT, GRPC_PORT] = [
      await freePort(),
      await freePort(),
      await freePort(),
      await freePort(),
      await freePort(),
    ];
    const inImage = (word) =>
      word.replace(/^\/app\/.*/, (file) => windowsPath(path.join(image, file.slice('/app'.length))));
    const agent = startNode([...SAYS_PID, inImage('/app/dist/cli/main.js'), 'agent'], {
      env: {
        ...env,
        NODE_NAME: nodeName,
        STANDALONE: 'true',
        BIND_ADDRESS: '127.0.0.1',
        METRICS_PORT: -1,
        GRPC_PORT: agentPort,
        HTTP_PORT: agentPort,
      },
    });
    // Node.js 20 lacks this flag, and Windows has no such signal.
    const entrypoint = dockerStages().relay.entrypoint.filter((word) => word !== '--disable-sigusr1');
    const relay = startNode([...SAYS_PID, ...entrypoint.slice(1).map(inImage), `--http-port=${relayPort}`], {
      env: {
        AGENT_HOST: '127.0.0.1',
        AGENT_HTTP_PORT: agentPort,
        SOURCE_ADDRESS: ip,
        PROBE_ADDRESS: '127.0.0.1',
        PROBE_PORT,
        GRPC_PORT,
      },
    });
    await untilRunning(agent, 'the agent', () => agent.output().includes('"ready"'));
    await untilRunning(
      relay,
      'the relay',
      async () => (await send(`http://127.0.0.1:${PROBE_PORT}/healthz`)).status === 200,
    );
    const runsGame = "require('child_process').spawn('game.exe', process.argv.slice(1))";
    startNode(['-e', runsGame, '--', '-port', `${gamePort}`], {
      cwd: gameDir,
      env: { AGONES_SDK_HTTP_PORT: relayPort },
    });
    await until('Ready', async () => (await state()) === 'Ready');

    expect((await stopContainer(relay)).code).toBe(0);
    await sleep(2000);
    expect(relay.exitCode, relay.output()).toBeNull();
    const player = net.connect(gamePort, '127.0.0.1').on('error', () => {});
    await once(player, 'connect');
    player.end('gg\n');
    await until('Shutdown', async () => (await state()) === 'Shutdown');
    await stopContainer(agent);
    expect([await relay.exited, await agent.exited]).toEqual([0, 0]);
  },
);
