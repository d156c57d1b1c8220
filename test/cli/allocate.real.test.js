import path from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { createPki, tlsFiles } from '../support/pki.js';
import { freePort, ROOT, writeFiles } from '../support/processes.js';
import { startDev, usher } from '../support/replica.js';

describe('usher allocate and usher capacity', () => {
  let dev;
  const cli = (command, args, options) =>
    usher([command, '--address', dev.address, ...args], {
      env: { XDG_STATE_HOME: dev.stateHome },
      cwd: ROOT,
      ...options,
    });
  const json = async (...args) => JSON.parse((await cli('allocate', ['--json', ...args])).stdout);
  beforeAll(
    async () =>
      (dev = await startDev([
        '--fleet',
        path.join(ROOT, 'examples/fleet.yaml'),
        '--refill',
        '1ms',
        '--cluster-region',
        'dev',
      ])),
  );

  it('takes one --pings for each player', async () => {
    const { code, stdout } = await cli('allocate', ['--pings=dev=90', '--pings=dev=10', '--max-ping=50', '--dry-run']);
    expect([code, stdout]).toEqual([2, expect.stringContaining('its worst ping is 90 ms')]);
  });

  it('allocates from flags, and prints the server', async () => {
    const { code, stdout } = await cli('allocate', [
      '-l',
      'mode in (ctf)',
      '--increment',
      'players=9',
      '--add',
      'parties=a=b',
      '--label',
      'map=x',
    ]);
    expect(code).toBe(0);
    for (const line of [
      /Server +arena-/,
      /Address +127\.0\.0\.1:\d+ \(game\)/,
      /players 9\/10/,
      /parties 1\/8 a=b/,
      /map=x/,
    ])
      expect(stdout).toMatch(line);
  });

  it('allocates from a file or standard input, once for each key', async () => {
    const first = await json('--file', 'examples/request.yaml', '--idempotency-key', 'match 1');
    expect(first).toMatchObject({
      counters: { players: { count: '2' } },
      metadata: { annotations: { map: 'harbour' } },
    });
    expect(await json('--file', 'examples/request.yaml', '--idempotency-key', 'match 1')).toEqual(first);
    const input = '{"counters": {"players": {"capacity": 9223372036854775807}}}';
    expect((await cli('allocate', ['--file', '-'], { input })).stdout).toContain('0/9223372036854775807');
  });

  it('tells no capacity from an error by its exit code', async () => {
    expect(await cli('allocate', ['--fleet', 'aerna'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no server in namespace'),
    });
    expect(await cli('allocate', ['--label', 'a b=c'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('metadata.labels'),
    });
    expect(await cli('allocate', ['--file', '-'], { input: 'gameServerSelector: []' })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('unknown field'),
    });
  });

  it('passes on the options, and returns why nothing matched', async () => {
    const causes = async (...args) => Object.keys((await json(...args)).shortfalls[0].ruledOut);
    expect(await causes('--strict', '--increment', 'players=11', '--wait', '50ms')).toContain('failing usher-strict');
    expect(await causes('--strict', '--increment', 'playres=1')).toContain(
      'failing usher-strict for want of a counter "playres"',
    );
    expect(await causes('--node-selector', 'kubernetes.io/os=windows')).toContain('failing usher-node-selector');
  });

  it('shows capacity and dry runs as tables, and changes nothing', async () => {
    const before = (await cli('capacity', [])).stdout;
    expect(before).toMatch(/NAMESPACE +FLEET +READY +ALLOCATED +FREE SEATS\ndefault +arena +5 +\d/);
    const { code, stdout } = await cli('allocate', ['--dry-run', '-l', 'mode=duel', '-l', 'mode=ctf']);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/\[0\] +no match +0 .*\n.*\[1\] +arena-/)]);
    expect((await cli('allocate', ['--dry-run', '--fleet', 'none'])).code).toBe(2);
    expect((await cli('capacity', [])).stdout).toBe(before);
  });

  it('names the likely cause of a failure to connect', async () => {
    const stranger = createPki().client;
    const folder = (files) => ['--tls-dir', writeFiles(files)];
    const plain = await startDev([], { DISABLE_TLS: 'true' });
    const attempts = {
      'not from a CA that this client trusts': [dev.address, ...folder(tlsFiles({ ...dev.tls, ca: stranger.ca }))],
      'refused the client certificate': [dev.address, ...folder(tlsFiles({ ...stranger, ca: dev.tls.ca }))],
      'demands a client certificate': [dev.address, ...folder({ 'ca.crt': dev.tls.ca })],
      'is for other names': [dev.address, '--tls-dir', dev.clientDir, '--server-name', 'other.test'],
      'does not belong': [dev.address, ...folder(tlsFiles({ ...dev.tls, key: stranger.key }))],
      'the server uses TLS': [dev.address, '--plaintext'],
      'does not use TLS': [plain.address, '--tls-dir', dev.clientDir],
      'nothing listens there': [`127.0.0.1:${await freePort()}`, '--plaintext'],
    };
    for (const [cause, args] of Object.entries(attempts)) {
      expect
        .soft(await usher(['allocate', '--address', ...args]))
        .toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
    }
  });
});
