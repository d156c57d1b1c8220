// The release script, against a registry on loopback. Empty images stand in for the bases.
import fs from 'node:fs';
import path from 'node:path';
import { parse } from 'yaml';
import { expect, it, onTestFinished } from 'vitest';
import { VERSION } from '../../dist/base/version.js';
import { findTool, TOOLS_DIR } from '../../scripts/tools.js';
import { outsideEnvironment } from '../support/checkout.js';
import { send } from '../support/http.js';
import { freePort, launch, ROOT, run, succeed, tempDir, untilRunning, writeFiles } from '../support/processes.js';

const crane = async (...args) => (await succeed(findTool('crane'), args)).trim();

/** With a history of its own, which the script tags. Hard links make it quick. */
async function committedCopy() {
  const cwd = fs.mkdtempSync(path.join(TOOLS_DIR, 'release-'));
  onTestFinished(() => fs.rmSync(cwd, { recursive: true }));
  const own = fs.readdirSync(ROOT).filter((name) => !['.git', '.tools'].includes(name));
  await succeed('cp', ['-al', ...own, cwd], { cwd: ROOT });
  fs.symlinkSync(TOOLS_DIR, path.join(cwd, '.tools'));
  const git = (...args) =>
    succeed('git', ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args], { cwd });
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Start']]) await git(...args);
  return { cwd, git };
}

async function startRegistry() {
  const host = `127.0.0.1:${await freePort()}`;
  const registry = launch(findTool('crane'), ['registry', 'serve', '--address', host]);
  onTestFinished(() => registry.stop());
  await untilRunning(registry, 'the registry', async () => (await send(`http://${host}/v2/`)).status === 200);
  const layer = path.join(tempDir(), 'empty.tar');
  await succeed('tar', ['-cf', layer, '--files-from=/dev/null']);
  const empty = await crane('append', '-f', layer, '-t', `${host}/base:empty`);
  const base = (platform) =>
    crane('mutate', empty, '--set-platform', platform, '--env=PATH=/bin', '--repo', `${host}/base`);
  await crane(
    'index',
    'append',
    '--docker-empty-base',
    '-m',
    await base('linux/amd64'),
    '-m',
    await base('linux/arm64'),
    '-t',
    `${host}/base:linux`,
  );
  return {
    host,
    bases: ['--linux-base', `${host}/base:linux`, '--windows-base', await base('windows/amd64:10.0.20348.1')],
  };
}

it('a release has images for every system, a chart that names them, packages and a Go tag', async () => {
  const [{ cwd, git }, { host, bases }, out] = [await committedCopy(), await startRegistry(), tempDir()];
  const flags = [
    '--repository',
    'example.com/Studio/usher',
    '--registry',
    `${host}/Studio`,
    '--out',
    out,
    '--windows-node',
    `${writeFiles({ 'node.exe': 'MZ' })}/node.exe`,
    ...bases,
  ];
  const release = (tag, ...instead) =>
    run(process.execPath, ['scripts/release/main.js', tag, ...flags, ...instead], { cwd, env: outsideEnvironment() });
  expect(await release('v99.0.0')).toMatchObject({ code: 1, stderr: expect.stringContaining(`must be v${VERSION}`) });
  for (const [flag, value] of [
    ['--repository', 'https://example.com/studio/usher'],
    ['--repository', 'example.com/studio/usher.git'],
    ['--registry', `${host}/studio/`],
  ]) {
    const refusal = { code: 1, stderr: expect.stringContaining(flag) };
    expect(await release(`v${VERSION}`, flag, value)).toMatchObject(refusal);
  }
  // A failure leaves nothing in the way of the next try.
  const failed = await release(`v${VERSION}`, '--linux-base', `${host}/base:missing`);
  expect([failed.code, /^ {4}at /m.test(failed.stderr), fs.readdirSync(out), await git('tag')]).toEqual([
    1,
    false,
    [],
    '',
  ]);
  expect(await release(`v${VERSION}`)).toMatchObject({ code: 0 });

  for (const name of ['usher', 'usher-relay']) {
    const image = `${host}/studio/${name}:${VERSION}`;
    const { manifests } = JSON.parse(await crane('manifest', image));
    expect(manifests.map(({ platform }) => Object.values(platform).join(' '))).toEqual([
      'amd64 linux',
      'arm64 linux',
      'amd64 windows 10.0.20348.1',
    ]);
    const { config } = JSON.parse(await crane('config', '--platform', 'windows/amd64', image));
    expect([config.Entrypoint[0], config.User]).toEqual(['C:\\app\\node.exe', 'ContainerUser']);
  }
  const chart = [
    `oci://${host}/studio/charts/usher`,
    '--version',
    VERSION,
    '--plain-http',
    '--untar',
    '--untardir',
    tempDir(),
  ];
  await succeed(findTool('helm'), ['pull', ...chart], { env: { HOME: tempDir() } });
  const { image, agent } = parse(fs.readFileSync(`${chart.at(-1)}/usher/values.yaml`, 'utf8'));
  expect([image.repository, agent.windows.enabled]).toEqual([`${host}/studio/usher`, true]);
  expect((await succeed('sha256sum', ['--check', 'SHA256SUMS'], { cwd: out })).match(/\.tgz: OK/g)).toHaveLength(3);
  expect(await git('show', `clients/go/v${VERSION}:clients/go/go.mod`)).toContain(
    'module example.com/Studio/usher/clients/go\n',
  );
}, 300_000);
