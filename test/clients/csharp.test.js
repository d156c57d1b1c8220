import fs from 'node:fs';
import path from 'node:path';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { hashToken } from '../../dist/net/tls/tokens.js';
import { findTool } from '../../scripts/tools.js';
import { faultyLink, resettingPort } from '../support/network.js';
import { ROOT, run, succeed, tempDir, until, writeFiles } from '../support/processes.js';
import { startDev } from '../support/replica.js';

const dotnet = findTool('dotnet');
let project, env;

beforeAll(async () => {
  // With no source of packages, the build proves that it needs none.
  project = writeFiles({ 'nuget.config': '<configuration><packageSources><clear /></packageSources></configuration>' });
  for (const name of ['Match.csproj', 'Program.cs'])
    fs.copyFileSync(path.join(ROOT, 'clients/csharp', name), path.join(project, name));
  const quiet = [
    'CLI_TELEMETRY_OPTOUT',
    'NOLOGO',
    'CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE',
    'SYSTEM_GLOBALIZATION_INVARIANT',
  ];
  env = {
    PATH: process.env.PATH,
    HOME: tempDir(),
    ...Object.fromEntries(quiet.map((name) => [`DOTNET_${name}`, 'true'])),
  };
  await succeed(dotnet, ['build', '--disable-build-servers', '-p:NuGetAudit=false', '-o', 'out'], {
    cwd: project,
    env,
  });
});

async function scene(settings) {
  const dev = await startDev(['--servers', '1', '--refill', 'off'], settings);
  onTestFinished(() => dev.stop());
  const play = ({ port = dev.port, dir = dev.clientDir, ...more } = {}) =>
    run(dotnet, [`${project}/out/Match.dll`, `https://127.0.0.1:${port}`, dir, 'default', 'demo'], {
      env: { ...env, ...more },
    });
  return { dev, play };
}

const PLAYED = {
  code: 0,
  stdout: expect.stringMatching(/^Send the players to 127\.0\.0\.1:\d+\nSHUT_DOWN\n$/),
  stderr: '',
};

it('the C# example plays a match, and then finds no server', async () => {
  const { play } = await scene();
  expect(await play()).toEqual(PLAYED);
  expect(await play()).toMatchObject({ code: 2, stderr: expect.stringContaining('no available GameServer') });
});

it('plays one with a token', async () => {
  const rule = { name: 'lobby', tokenSha256: [hashToken('secret').toString('hex')], namespaces: ['*'] };
  const { dev, play } = await scene({
    CLIENT_POLICY_FILE: `${writeFiles({ policy: JSON.stringify({ clients: [rule] }) })}/policy`,
  });
  expect(await play({ dir: writeFiles({ 'ca.crt': dev.tls.ca }), USHER_TOKEN: 'secret' })).toEqual(PLAYED);
});

it('repeats a call whose connection is cut', async () => {
  const { dev, play } = await scene();
  const link = await faultyLink(dev.port);
  link.stall();
  const playing = play({ port: link.port });
  await until('a connection', () => link.connections > 0);
  link.cut();
  link.resume();
  expect(await playing).toEqual(PLAYED);
});

it('fails with a message when connections are reset as they open', async () => {
  const { play } = await scene();
  const port = await resettingPort();
  for (let count = 0; count < 3; count++)
    expect(await play({ port })).toEqual({ code: 1, stdout: '', stderr: expect.not.stringContaining('Unhandled') });
});
