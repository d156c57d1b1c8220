// `usher dev` with no --refill, which is to do what a cluster would.
import { describe, expect, it, onTestFinished } from 'vitest';
import { send } from '../support/http.js';
import { freePort, until, writeFiles } from '../support/processes.js';
import { codeOf, settle, startDev } from '../support/replica.js';

const request = { namespace: 'default' };
const fleet = (spec, name = 'duel') =>
  JSON.stringify({ kind: 'Fleet', metadata: { name }, spec: { replicas: 1, template: { spec } } });

async function devWith(files, ...args) {
  const dev = await startDev(['--fleet', '.', ...args], {}, { cwd: writeFiles(files) });
  onTestFinished(() => dev.stop());
  return { ...dev, client: dev.client, says: (text) => until(text, () => dev.child.output().includes(text)) };
}

const SDK = `const sdk = (route) => fetch('http://127.0.0.1:' + process.env.AGONES_SDK_HTTP_PORT + '/' + route, { method: 'POST', body: '{}' });`;
const playing = (spec, script) =>
  devWith(
    { 'fleet.json': fleet(spec), 'game.mjs': `${SDK}\n${script}` },
    '--run',
    `exec ${JSON.stringify(process.execPath)} game.mjs`,
  );
/** Ends its match, and needs so long to save. */
const saver = (ms) => `
  process.on('SIGTERM', () => { console.log('saving'); setTimeout(() => { console.log('saved'); process.exit(); }, ${ms}); });
  setInterval(() => {}, 1000);
  console.log('pid', process.pid);
  if (!process.env.SERVER?.endsWith('2')) for (const route of ['ready', 'allocate', 'shutdown']) await sdk(route);`;
const named = { name: 'SERVER', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } };
const pod = (more, ...env) => ({
  template: { spec: { ...more, containers: [{ name: 'game', env: [named, ...env] }] } },
});

describe('usher dev', () => {
  it('reads a folder, sells its Fleets out, and lists what it did not use', async () => {
    const { client, child } = await devWith({
      'a.json': fleet({}),
      'b.yml': 'kind: Fleet\nmetadata: {name: b}\nspec: {replicas: 5, replicas: 0x1, template: {}}',
      'notes.txt': '{',
    });
    const outcomes = [];
    for (const waitMs of [0, 0, 1500]) outcomes.push(codeOf(await settle(client.allocate(request, { waitMs }))));
    expect(outcomes).toEqual(['OK', 'OK', 'NO_CAPACITY']);
    expect(child.output()).toContain('Not used: b.yml: the earlier "replicas"');
  });

  it("serves an attached game on its manifest's SDK ports", async () => {
    const [grpcPort, httpPort] = [await freePort(), await freePort()];
    const { child } = await devWith({ 'a.json': fleet({ sdkServer: { grpcPort, httpPort } }) }, '--attach');
    expect(child.output()).toContain(`ports ${grpcPort} and ${httpPort}`);
    expect((await send(`http://127.0.0.1:${httpPort}/gameserver`)).json.object_meta.name).toBe('duel-attached');
  });

  it('gives a game its env, and one number for TCP and UDP', async () => {
    const { client, says } = await playing(
      {
        ports: [{ name: 'game', containerPort: 7777, protocol: 'TCPUDP' }],
        ...pod({}, { name: 'LINE', value: '$(SERVER):$(PORT_GAME_UDP) $$(PORT) $(UNKNOWN)' }),
      },
      `console.log(process.env.LINE); await sdk('ready'); setInterval(() => sdk('health'), 1000);`,
    );
    const { ports } = await client.allocate(request, { waitMs: 30_000 });
    const [{ port }] = ports;
    expect(ports).toEqual([
      { name: 'game-tcp', port },
      { name: 'game-udp', port },
    ]);
    await says(`| duel-00001:${port} $(PORT) $(UNKNOWN)\n`);
  });

  it('takes exit code 0 for Shutdown, and for no failure', async () => {
    const { child, says } = await playing({}, `await sdk('ready');`);
    await says('duel-00003 * Ready -> Shutdown: it ended with exit code 0');
    expect(child.output()).not.toMatch(/Unhealthy|failed/);
  });

  it('gives a game 30 s to stop by default', async () => {
    await (await playing(pod({}), saver(5500))).says('duel-00001 | saved');
  });

  it('kills a game after its grace period', async () => {
    const { child, says } = await playing(pod({ terminationGracePeriodSeconds: 1 }), saver(3000));
    await says('duel-00001 | saving');
    const pid = Number(/duel-00001 \| pid (\d+)/.exec(child.output())[1]);
    await expect
      .poll(() => settle(Promise.resolve().then(() => process.kill(pid, 0))), { timeout: 20_000 })
      .toMatchObject({ code: 'ESRCH' });
    expect(child.output()).not.toContain('saved');
  });

  it('does not wait out a grace period when it is stopped itself', async () => {
    const { says, stop } = await playing(pod({ terminationGracePeriodSeconds: 3600 }), saver(3_600_000));
    await says('duel-00001 | saving');
    expect(await stop('SIGINT')).toBe(0);
  });
});
