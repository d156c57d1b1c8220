import { spawn } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { describe, expect, it, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { findTool } from '../../scripts/tools.js';
import { serverObject } from '../support/fleet.js';
import { send } from '../support/http.js';
import { ROOT, succeed, until, USHER, writeFiles } from '../support/processes.js';
import { codeOf, settle, startDev, usher } from '../support/replica.js';

const request = { namespace: 'default' };

describe('the lines that usher dev prints', () => {
  it.each([
    ['mTLS', {}],
    ['TLS only', { DISABLE_MTLS: 'true' }],
    ['plaintext', { DISABLE_TLS: 'true' }],
  ])('work when pasted, with %s', async (_mode, env) => {
    const dev = await startDev([], { ...env, XDG_STATE_HOME: path.join(writeFiles({}), "it's: a folder") });
    const lines = dev.child
      .output()
      .split('another terminal:')[1]
      .split('\n')
      .filter((line) => line.startsWith('  '));
    const PATH = `${path.dirname(findTool('curl'))}:${process.env.PATH}`;
    const servers = [];
    const options = { env: { PATH, HOME: writeFiles({}) } };
    for (const line of lines) servers.push(/demo-\w+/.exec(await succeed('sh', ['-c', line], options))[0]);
    expect(new Set(servers).size).toBe(2);
  });

  it('fit one screen, and then tell of each call in words', async () => {
    const dev = await startDev(['--servers', '1', '--refill', 'off'], { LOG_LEVEL: '' });
    const rowsOf = (line) => Math.max(1, Math.ceil(line.length / 80));
    expect(
      dev.child
        .output()
        .split('\n')
        .reduce((rows, line) => rows + rowsOf(line), 0),
    ).toBeLessThanOrEqual(24);
    await dev.client.allocate(request, { idempotencyKey: 'a match' });
    await dev.rest(request);
    await expect
      .poll(dev.child.output)
      .toMatch(/:\d\d allocate demo-\w+ for dev \(key "a match"\)\n.* allocate NO_CAPACITY for dev: there is no .*\n$/);
    expect(dev.logs()).toEqual([]);
  });
});

describe('usher dev', () => {
  it('keeps its certificates across runs', async () => {
    const first = await startDev();
    expect(await first.stop('SIGINT')).toBe(0);
    const second = await startDev([], { XDG_STATE_HOME: first.stateHome });
    expect(second.tls).toEqual(first.tls);
    expect((await second.rest(request)).status).toBe(200);
  });

  it('refills its fleet, unless told not to', async () => {
    const refilled = await startDev(['--servers', '1', '--refill', '50ms']);
    const names = [
      await refilled.client.allocate(request),
      await refilled.client.allocate(request, { waitMs: 20_000 }),
    ];
    expect(new Set(names.map(({ gameServerName }) => gameServerName)).size).toBe(2);

    const fixed = await startDev(['--servers', '1', '--refill', 'off', '--match-length', '100ms']);
    await fixed.client.allocate(request);
    await until('the match to end', async () => (await fixed.client.capacity()).fleets.length === 0);
    expect(codeOf(await settle(fixed.client.allocate(request)))).toBe('NO_CAPACITY');
  });

  it('loads Fleets and kubectl lists, as Windows saves them', async () => {
    const list = { apiVersion: 'v1', kind: 'List', items: [serverObject({ name: 'lone', namespace: 'games' })] };
    const text = `\uFEFF${fs.readFileSync(path.join(ROOT, 'examples/fleet.yaml'), 'utf8')}---\n${stringify(list)}`;
    const dir = writeFiles({ 'fleet.yaml': text.replaceAll('\n', '\r\n') });
    const { client } = await startDev(['--fleet', path.join(dir, 'fleet.yaml')]);
    expect(await client.allocate({ namespace: 'games' })).toMatchObject({
      gameServerName: 'lone',
      address: '203.0.113.7',
    });
    expect(
      await client.allocate({ ...request, gameServerSelectors: [{ matchLabels: { mode: 'ctf' } }] }),
    ).toMatchObject({
      metadata: { labels: { 'agones.dev/fleet': 'arena' } },
      counters: { players: { count: 0n, capacity: 10n } },
    });
  });

  it("follows a Fleet's autoscaler, says what it did not use, and prints commands for that namespace", async () => {
    const metadata = { name: 'caves', namespace: 'staging' };
    const policy = { type: 'Buffer', buffer: { bufferSize: 2, maxReplicas: 6 } };
    const cwd = writeFiles({
      fleet: stringify({ kind: 'Fleet', metadata, spec: { replicas: 0, template: {} } }),
      others: stringify([
        { kind: 'FleetAutoscaler', metadata, spec: { fleetName: 'caves', policy } },
        { kind: 'ConfigMap', metadata },
      ]),
      allocation: stringify({
        kind: 'GameServerAllocation',
        metadata,
        spec: { metadata: { annotations: { level: 'quarry' } } },
      }),
    });
    const [alone, scaled] = await Promise.all(
      [['fleet'], ['fleet', 'others']].map((files) =>
        startDev(
          files.flatMap((file) => ['--fleet', file]),
          {},
          { cwd },
        ),
      ),
    );
    expect(alone.child.output()).toMatch(/0 Ready; give it replicas.*--namespace staging --fleet caves/s);
    expect(scaled.child.output()).toMatch(/staging\/caves: 2 Ready.*Not used: ConfigMap caves.*--namespace staging/s);
    const { stdout } = await usher(['allocate', '-a', scaled.address, '--file', 'allocation', '--json'], {
      cwd,
      env: { XDG_STATE_HOME: scaled.stateHome },
    });
    expect(JSON.parse(stdout).metadata.annotations.level).toBe('quarry');
  });

  it('with --json, prints one line that is all a client needs', async () => {
    const child = spawn(process.execPath, [USHER, 'dev', '--json', '--port', '0'], {
      env: { XDG_STATE_HOME: writeFiles({}), CLUSTER_NAME: 'eu' },
    });
    onTestFinished(() => child.kill());
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const { restUrl, tls, cluster } = JSON.parse((await lines.next()).value);
    const files = Object.fromEntries(['ca', 'cert', 'key'].map((name) => [name, fs.readFileSync(tls[name])]));
    const { status, headers } = await send(`${restUrl}/gameserverallocation`, { ...files, body: request });
    child.kill();
    expect([status, headers['usher-cluster'], cluster, (await lines.next()).done]).toEqual([200, 'eu', 'eu', true]);
  });

  it('logs a skipped action, and a key that is used for another request', async () => {
    const { client, logs } = await startDev();
    const options = { idempotencyKey: 'match' };
    await client.allocate({ namespace: 'default', lists: { nmaes: { addValues: ['ann'] } } }, options);
    await client.allocate({ namespace: 'default' }, options).catch(() => {});
    await expect
      .poll(() => logs().filter(({ message }) => message === 'allocate'))
      .toMatchObject([
        { skipped: 'nmaes: the server has no such list' },
        { cause: expect.stringMatching(/^idempotency-key: was already used for a different request/) },
      ]);
  });

  it('says what to do if its port is taken', async () => {
    const { port, stateHome } = await startDev();
    expect((await usher(['dev', '--port', `${port}`], { env: { XDG_STATE_HOME: stateHome } })).stderr).toContain(
      'pick another with --port',
    );
  });

  it('names the file and the field of a bad manifest', async () => {
    const dir = writeFiles({ 'bad.yaml': 'kind: Fleet\nmetadata: {name: a}\nspec: {template: {spec: {counter: {}}}}' });
    const { code, stderr } = await usher(['dev', '--fleet', 'bad.yaml'], { cwd: dir });
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(/bad\.yaml.*spec\.template\.spec.*did you mean "counters"/),
    ]);
  });
});
