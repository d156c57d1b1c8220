// The example in examples/stock-grpc-go, built in the two documented ways.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { startDns } from '../../support/network.js';
import { tlsFiles } from '../../support/pki.js';
import { freePort, launch, run, untilRunning, writeFiles } from '../../support/processes.js';
import { useOwnControlPlane } from '../../support/scene.js';
import { AGONES_PACKAGE, buildGo, sources } from './go-module.js';

const EXAMPLE = sources(
  ...['main.go', 'connect.go', 'keyed-service-config.json'].map((name) => `examples/stock-grpc-go/${name}`),
);
const STANDALONE = 'buf.gen.standalone.yaml';
const programs = {};

beforeAll(async () => {
  programs.beside = await buildGo(EXAMPLE);
  const main = EXAMPLE['main.go'].replace(AGONES_PACKAGE, 'matchmaker/gen/usher/v1');
  programs.without = await buildGo({ ...EXAMPLE, 'main.go': main }, { hasAgones: false, template: STANDALONE });
});

describe('the Go example', () => {
  const stage = useOwnControlPlane();

  async function scene(...hosts) {
    const { namespace } = await stage.fleet(1);
    const port = await freePort();
    const replicas = await Promise.all(
      hosts.map((BIND_ADDRESS) => stage.replica({ env: { BIND_ADDRESS, GRPC_PORT: port } })),
    );
    const dns = await startDns('usher.test', hosts);
    const dir = writeFiles(tlsFiles(stage.cluster.pki.client));
    const args = ['-target', `dns://${dns.address}/usher.test:${port}`, '-tls-dir', dir, '-namespace', namespace];
    const state = async () => (await stage.cluster.server(namespace, 'gs-0')).status.state;
    const play = async (length, env = {}) => {
      const match = launch(programs.beside, [...args, '-length', length], { env });
      onTestFinished(() => match.stop());
      await untilRunning(match, 'the confirmation', () => match.output().includes('CONFIRMED\n'));
      return match;
    };
    return { replicas, dns, args, state, play };
  }

  it.each(['beside', 'without'])("plays a match, and then finds no server, %s Agones' package", async (kind) => {
    const { args, state } = await scene('127.0.0.2', '127.0.0.3');
    expect(await run(programs[kind], args, { env: {} })).toEqual({
      code: 0,
      stdout: expect.stringMatching(/^gs-0 203\.0\.113\.7 .*7001.*\nCONFIRMED\nSHUT_DOWN\n$/),
      stderr: '',
    });
    expect(await state()).toBe('Shutdown');
    expect(await run(programs[kind], args, { env: {} })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('ResourceExhausted'),
    });
  });

  it("cannot start with both the standalone stubs and Agones' package, as the docs warn", async () => {
    const { code, stderr } = await run(await buildGo(EXAMPLE, { template: STANDALONE }), ['-help'], { env: {} });
    expect([code, stderr]).toEqual([2, expect.stringContaining('name conflict')]);
  });

  // grpc-go's own server would hang up at the fourth.
  it('keeps its connection through five keepalive pings', async () => {
    const { state, play } = await scene('127.0.0.2');
    const match = await play('55s', { GODEBUG: 'http2debug=2' });
    expect(await state()).toBe('Allocated');
    expect(await match.exited).toBe(0);
    const frames = (pattern) => match.output().match(pattern)?.length ?? 0;
    // Pings that measure bandwidth have another payload.
    expect(frames(/read PING flags=ACK len=8 ping="(\\x00){8}"/g)).toBe(5);
    expect([frames(/wrote SETTINGS len/g), frames(/read GOAWAY/g)]).toEqual([1, 0]);
  });

  it('leaves a frozen replica, and sends the release that was stuck there to another', async () => {
    const { replicas, dns, state, play } = await scene('127.0.0.2');
    // The second address is not served until the release has gone to the first.
    dns.ips = ['127.0.0.2', '127.0.0.3'];
    const match = await play('2s');
    replicas[0].child.kill('SIGSTOP');
    await sleep(3000);
    await stage.replica({ env: { BIND_ADDRESS: '127.0.0.3', GRPC_PORT: replicas[0].port } });
    expect([await match.exited, await state()], match.output()).toEqual([0, 'Shutdown']);
  });
});
