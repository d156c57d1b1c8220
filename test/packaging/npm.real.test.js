import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { freshCheckout, lockWithAddresses, outsideEnvironment, TSC } from '../support/checkout.js';
import { ROOT, succeed, succeedInBackground, tempDir, writeFiles } from '../support/processes.js';
import { startDev } from '../support/replica.js';

const env = outsideEnvironment();
/** Version 7 has dropped the oldest module settings, which many projects still have. */
const TSC_6 = path.join(ROOT, 'node_modules/typescript/bin/tsc6');
const compilerFor = (settings) => (settings.includes('node10') ? TSC_6 : TSC);
const STRICT = '--strict --types node --lib es2022 --skipDefaultLibCheck'.split(' ');
const COMMONJS_SETTINGS = ['--module commonjs --moduleResolution node10 --ignoreDeprecations 6.0', '--module node16'];

/** npm keeps only those of the locked packages that `source` asks for. */
async function install(source, files) {
  const { lockfileVersion, packages } = await lockWithAddresses();
  const cwd = writeFiles({
    'package.json': '{"private":true,"type":"module"}',
    'package-lock.json': JSON.stringify({ lockfileVersion, packages: { ...packages, '': {} } }),
    ...files,
  });
  await succeedInBackground('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', ...[source].flat()], {
    cwd,
    env,
  });
  return cwd;
}

async function pack(dir) {
  const cwd = tempDir();
  await succeedInBackground('npm', ['pack', '--ignore-scripts', dir], { cwd, env });
  return path.join(cwd, fs.readdirSync(cwd)[0]);
}

const once = (make, made) => () => (made ??= make());
const packedClient = once(() => pack(path.join(ROOT, 'clients/typescript')));
/** A CommonJS project with both packages and Jest. */
const project = once(async () =>
  install([await pack(ROOT), await packedClient(), 'jest@30'], { 'package.json': '{"private":true}' }),
);

async function gitUrl() {
  const cwd = await freshCheckout();
  const git = (...args) =>
    succeed('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], { cwd });
  await git('init', '--quiet');
  await git('add', '.');
  await git('commit', '--quiet', '--message', 'test');
  return `git+file://${cwd}`;
}

describe('installed outside the checkout', { timeout: 600_000 }, () => {
  it.each([
    ['npm pack', project],
    ['a git URL', async () => install(await gitUrl())],
  ])('from %s, usher allocates', async (_name, installed) => {
    const main = path.join(await installed(), 'node_modules/.bin/usher');
    const dev = await startDev([], {}, { main });
    const output = await succeed(main, ['allocate', '--address', dev.address], {
      env: { ...env, XDG_STATE_HOME: dev.stateHome },
    });
    expect(output).toMatch(/Server +demo-/);
  });

  it('--run and the testing kit work, from ES modules, CommonJS, TypeScript and Jest', async () => {
    const use = `
      const usher = await startUsher();
      usher.addServer({ name: 'seeded' });
      const { gameServerName } = await usher.client.allocate({ namespace: 'default' });
      const isSoldOut = await usher.client.allocate({ namespace: 'default' }).catch(isNoCapacity);
      await usher.stop();`;
    const imports = `import { startUsher } from 'usher-allocator/testing'; import { isNoCapacity, type UsherClient } from 'usher-client';`;
    const typed = `${imports} void (async () => { ${use} const typed: UsherClient = usher.client; console.log(gameServerName, isSoldOut, typed.status.state); })();`;
    const cwd = writeFiles(
      {
        'esm.mts': typed,
        'cjs.ts': typed,
        'game.mjs': fs.readFileSync(path.join(ROOT, 'test/support/rest-game.js')),
        'kit.test.js': `
        const { startUsher } = require('usher-allocator/testing');
        const { isNoCapacity } = require('usher-allocator/client');
        test('allocates', async () => { ${use} expect([gameServerName, isSoldOut]).toEqual(['seeded', true]); }, 60000);`,
      },
      await project(),
    );
    const node = (...args) => succeedInBackground(process.execPath, args, { cwd, env });
    for (const [source, settings] of [
      ['esm.mts', '--module node16'],
      ...COMMONJS_SETTINGS.map((each) => ['cjs.ts', each]),
    ]) {
      await node(compilerFor(settings), source, ...STRICT, ...settings.split(' '));
      expect(await node('--no-experimental-require-module', source.replace(/ts$/, 'js'))).toMatch(/^seeded true/);
    }
    await node('node_modules/jest/bin/jest.js', 'kit.test.js');

    const dev = await startDev(
      ['--run', 'node game.mjs'],
      {},
      { main: path.join(cwd, 'node_modules/.bin/usher'), cwd },
    );
    const { gameServerName } = await dev.client.allocate({ namespace: 'default' }, { waitMs: 30_000 });
    expect(dev.child.output()).toContain(`${gameServerName} | pid`);
  });

  it('the client loads from CommonJS, under every module setting of TypeScript and in Jest', async () => {
    const dev = await startDev(['--servers', '3', '--refill', 'off'], { CLUSTER_NAME: 'eu' });
    const options = JSON.stringify({ address: dev.address, tls: { dir: dev.clientDir } });
    const cwd = writeFiles(
      {
        'main.ts': `
        import { UsherClient, type Allocation } from 'usher-client';
        const client = new UsherClient(${options});
        void client.allocate({ namespace: 'default' }).then(({ cluster }: Allocation) => (console.log(cluster), client.close()));`,
        'main.test.js': `
        const { isNoCapacity, UsherClient } = require('usher-client');
        test('allocates', async () => {
          const client = new UsherClient(${options});
          expect((await client.allocate({ namespace: 'default' })).cluster).toBe('eu');
          expect(await client.allocate({ namespace: 'default' }).catch(isNoCapacity)).toBe(true);
          client.close();
        });`,
        'both.mjs': `
        import { createRequire } from 'node:module';
        import { isNoCapacity } from 'usher-client';
        console.log(isNoCapacity(new (createRequire(import.meta.url)('usher-client').UsherError)('NO_CAPACITY', '')));`,
      },
      await project(),
    );
    const node = (...args) => succeedInBackground(process.execPath, args, { cwd, env });
    for (const settings of COMMONJS_SETTINGS) {
      await node(compilerFor(settings), 'main.ts', ...STRICT, ...settings.split(' '));
      // Without this flag, later versions of Node could hide that the package is an ES module.
      expect(await node('--no-experimental-require-module', 'main.js')).toBe('eu\n');
    }
    await node('node_modules/jest/bin/jest.js', 'main.test.js');
    expect(await node('both.mjs')).toBe('true\n');
  });

  it("the client works without the server's dependencies, and lets its process end", async () => {
    const dev = await startDev();
    const program = `
      import { UsherClient } from 'usher-client';
      const client = new UsherClient({ address: process.argv[2], tls: { dir: process.argv[3] } });
      console.log((await client.allocate({ namespace: 'default' })).gameServerName);
      client.close();`;
    const cwd = await install(await packedClient(), { 'main.js': program });
    expect(await succeed(process.execPath, ['main.js', dev.address, dev.clientDir], { cwd })).toMatch(/^demo-/);
    expect(
      fs.readdirSync(`${cwd}/node_modules`).filter((name) => /kubernetes|forge|pino|prom-client/.test(name)),
    ).toEqual([]);
  });
});
