// Agones' own sidecars on one API server, which freezes, and Usher on another, which does not.
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { send } from '../../support/http.js';
import { freePort, launch, succeed, tempDir, untilRunning, writeFiles } from '../../support/processes.js';
import { useOwnControlPlane } from '../../support/scene.js';
import { agonesSource } from '../grpc-go/go-module.js';

const FROZEN_MS = 45_000;
const QUIET_MS = 120_000;
const COUNTERS = { players: { count: 0, capacity: 10 }, connected: { count: 0, capacity: 10 } };
const RECLAIMED = { 'usher.dev/players': 'connected', 'usher.dev/empty-for': '10s' };

describe("Agones' sidecars behind a frozen API server", () => {
  const stage = useOwnControlPlane();
  const program = path.join(tempDir(), 'sdk-server');
  beforeAll(() => {
    const env = { ...process.env, GOTOOLCHAIN: 'local', GOPROXY: 'off', CGO_ENABLED: '0' };
    return succeed('go', ['build', '-mod=vendor', '-o', program, './cmd/sdk-server'], {
      cwd: agonesSource(['go']),
      env,
    });
  });

  /** Resolves to a function that sets one of the game's counters through the SDK. */
  async function startSidecar(namespace, name, kubeconfig) {
    const [grpc, http, health] = [await freePort(), await freePort(), await freePort()];
    const flags = { kubeconfig, address: '127.0.0.1', 'grpc-port': grpc, 'http-port': http, 'health-port': health };
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    const child = launch(program, args, { env: { GAMESERVER_NAME: name, POD_NAMESPACE: namespace } });
    onTestFinished(() => child.stop());
    const sdk = (route, options) => send(`http://127.0.0.1:${http}${route}`, options);
    await untilRunning(child, `the sidecar of ${name}`, async () => (await sdk('/gameserver')).status === 200);
    return async (counter, count) => {
      const { status } = await sdk(`/v1beta1/counters/${counter}`, { method: 'PATCH', body: { count: `${count}` } });
      expect(status).toBe(200);
    };
  }

  it('lose no match, and a server that nobody came to still ends', async () => {
    const { cluster } = stage;
    const [namespace, port] = ['frozen', await freePort()];
    const second = await cluster.launchApiServer(port);
    onTestFinished(() => second.stop());
    const config = fs.readFileSync(cluster.kubeconfig(), 'utf8').replace(`:${cluster.port}`, `:${port}`);
    const kubeconfig = path.join(writeFiles({ config, 'ca.crt': cluster.pki.ca.cert }), 'config');
    const games = {};
    for (const name of ['annotated', 'lapsed', 'proof', 'released', 'unused']) {
      const annotations = ['annotated', 'proof'].includes(name) ? RECLAIMED : {};
      const spec = { health: { disabled: true }, counters: COUNTERS };
      await cluster.addServer({ namespace, name, labels: { name }, annotations, counters: COUNTERS, spec });
      games[name] = await startSidecar(namespace, name, kubeconfig);
    }
    const { client } = await stage.replica();
    const take = (name, options) =>
      client.allocate(
        { namespace, gameServerSelectors: [{ matchLabels: { name } }] },
        { idempotencyKey: name, ...options },
      );
    await take('proof');
    await games.proof('connected', 1);
    // A new replica lets nothing lapse.
    await sleep(11_000);

    for (const name of ['annotated', 'released', 'unused']) await take(name);
    await take('lapsed', { confirmWithinMs: 5000 });
    second.kill('SIGSTOP');
    for (const name of ['annotated', 'lapsed', 'released']) await games[name]('connected', 4);
    for (const idempotencyKey of ['released', 'unused']) await client.release({ namespace, idempotencyKey });
    await sleep(FROZEN_MS);
    const servers = async () =>
      (await cluster.servers(namespace)).map(
        ({ metadata, status }) => `${metadata.name} ${status.state} ${status.counters.connected.count}`,
      );
    expect((await servers()).filter((each) => each.endsWith(' 4'))).toEqual([]);
    second.kill('SIGCONT');

    await sleep(QUIET_MS);
    expect(await servers()).toEqual([
      'annotated Allocated 4',
      'lapsed Allocated 4',
      'proof Allocated 1',
      'released Allocated 4',
      'unused Shutdown 0',
    ]);
  });
});
