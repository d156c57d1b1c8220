import fs from 'node:fs';
import { describe, expect, it } from 'vitest';
import { findTool } from '../../scripts/tools.js';
import { run, succeed, tempDir } from '../support/processes.js';
import { startDev, usher } from '../support/replica.js';
import { STORED_SAMPLES } from '../support/samples.js';

describe('usher certs', () => {
  const cwd = tempDir();
  const certs = (...args) => usher(['certs', '--dir', '.', ...args], { cwd });
  const verify = (...args) =>
    succeed(findTool('openssl'), ['verify', '-x509_strict', '-CAfile', 'ca.crt', ...args], { cwd });
  const read = (file) => fs.readFileSync(`${cwd}/${file}`, 'utf8');

  it('issues certificates that OpenSSL accepts, with private keys', async () => {
    expect((await certs('--server', 'Usher.example.com,192.0.2.1', '--client', 'Zoë')).code).toBe(0);
    await verify(
      '-purpose',
      'sslserver',
      '-verify_hostname',
      'usher.example.com',
      '-verify_ip',
      '192.0.2.1',
      'server/tls.crt',
    );
    await verify('-purpose', 'sslclient', 'clients/Zoë/tls.crt');
    const keys = ['ca.key', 'server/tls.key', 'clients/Zoë/tls.key'];
    expect(keys.map((file) => fs.statSync(`${cwd}/${file}`).mode & 0o777)).toEqual([0o600, 0o600, 0o600]);
  });

  it("replaces a key only when forced, and never the CA's", async () => {
    const [ca, key] = [read('ca.key'), read('server/tls.key')];
    expect(await certs('--server', 'b.test', '--client', 'new')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('--force'),
    });
    expect([read('server/tls.key'), fs.existsSync(`${cwd}/clients/new`)]).toEqual([key, false]);
    expect((await certs('--server', 'b.test', '--force')).stdout).toContain('Replaced');
    expect([read('ca.key') === ca, read('server/tls.key') === key]).toEqual([true, false]);
  });

  it("issues from the CA in an earlier release's folder, and leaves the rest as it is", async () => {
    const [sample, dir] = [`${STORED_SAMPLES}/certificates`, tempDir()];
    fs.cpSync(sample, dir, { recursive: true });
    expect((await usher(['certs', '--dir', dir, '--client', 'new'])).code).toBe(0);
    const flags = ['-no_check_time', '-CAfile', `${sample}/client-ca/ca.crt`];
    await succeed(findTool('openssl'), ['verify', ...flags, `${dir}/clients/new/tls.crt`]);
    expect((await run('diff', ['--recursive', sample, dir])).stdout).toBe(`Only in ${dir}/clients: new\n`);
  });

  it('makes one CA when several run at once', async () => {
    const [dir, names] = [tempDir(), ['ann', 'bo', 'अनिल']];
    const runs = await Promise.all(names.map((name) => usher(['certs', '--dir', dir, '--client', name])));
    expect(runs.map(({ stdout }) => stdout.split(' ')[0]).sort()).toEqual(['Created', 'Used', 'Used']);
    const files = names.map((name) => `${dir}/clients/${name}/tls.crt`);
    await succeed(findTool('openssl'), ['verify', '-CAfile', `${dir}/ca.crt`, ...files]);
  });

  it('reads a folder that was saved as UTF-16, and names a file that cannot be used', async () => {
    const first = await startDev([], { XDG_STATE_HOME: tempDir() });
    await first.stop();
    const dir = first.certsDir;
    const saveAsUtf16 = (file) =>
      fs.writeFileSync(`${dir}/${file}`, `\ufeff${fs.readFileSync(`${dir}/${file}`)}`, 'utf16le');
    for (const file of ['ca.crt', 'ca.key', 'server/tls.crt', 'server/tls.key']) saveAsUtf16(file);
    const dev = await startDev([], { XDG_STATE_HOME: first.stateHome });
    expect((await dev.client.allocate({ namespace: 'default' })).gameServerName).toMatch(/^demo-/);
    await dev.stop();

    saveAsUtf16('clients/dev/tls.crt');
    const call = await usher(['capacity', '--address', '127.0.0.1:1', '--tls-dir', `${dir}/clients/dev`]);
    expect(call.stderr).toContain('clients/dev/tls.crt is not PEM text in UTF-8');
    fs.writeFileSync(`${dir}/server/tls.crt`, 'something else');
    expect((await usher(['dev', '--port', '0', '--certs-dir', dir])).stderr).toContain('server/tls.crt cannot be used');
  });

  it.each([
    ['--client', '../escape'],
    ['--client', 'COM¹'],
    ['--client', 'aux .x'],
    ['--server', 'https://a.test'],
  ])('refuses %s %s', async (flag, name) => {
    expect(await certs(flag, name)).toMatchObject({ code: 1, stderr: expect.stringContaining(flag) });
  });
});
