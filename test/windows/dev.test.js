import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it } from 'vitest';
import { freePort, ROOT, tempDir, until, untilRunning, USHER, writeFiles } from '../support/processes.js';
import { buildGame, IS_NATIVE, runNode, runUsher, startNode, windowsPath } from './support.js';

const listens = (port) =>
  new Promise((resolve) => {
    const socket = net
      .connect(port, '127.0.0.1', () => resolve(Boolean(socket.destroy())))
      .on('error', () => resolve(false));
  });

describe('usher dev on Windows', () => {
  let cwd;
  beforeAll(async () => (cwd = await buildGame()));

  async function startDev(command, ...flags) {
    const certs = windowsPath(path.join(tempDir(), 'my certs'));
    const dev = startNode(
      [
        windowsPath(USHER),
        'dev',
        '--port',
        `${await freePort()}`,
        '--certs-dir',
        certs,
        '--servers',
        '1',
        '--run',
        command,
        ...flags,
      ],
      { cwd },
    );
    const gamePorts = (count = 1) =>
      untilRunning(dev, 'a Ready game', () => {
        const ports = Array.from(dev.output().matchAll(/Ready at 127\.0\.0\.1:(\d+)/g), ([, port]) => Number(port));
        return ports.length >= count && ports;
      });
    return Object.assign(dev, { gamePorts });
  }

  it("plays a match from the banner's command, and gives the game time to save", async () => {
    const dev = await startDev('./game.exe -port {port} -save saved.txt', '--refill', 'off');
    const [port] = await dev.gamePorts();
    const pasted = /^ {2}(node .*)$/m.exec(dev.output())[1];
    const inCmd = await runNode(['-e', "console.log(require('child_process').execSync(process.env.LINE).toString())"], {
      env: { LINE: pasted },
    });
    expect(inCmd).toEqual({ code: 0, output: expect.stringContaining(`127.0.0.1:${port}`) });

    const player = net.connect(port, '127.0.0.1').on('error', () => {});
    player.write('ann\n');
    expect(`${await once(player, 'data')}`).toBe('welcome ann\n');
    player.write('gg\n');
    await until('the game to end', async () => !(await listens(port)), 20);
    expect([fs.readFileSync(path.join(cwd, 'saved.txt'), 'utf8'), dev.output()]).toEqual([
      'saved',
      expect.not.stringContaining('nothing listens'),
    ]);
  });

  it.each([
    ['itself', 'game.exe -port {port}'],
    ['by a batch file that uses start', 'run.bat'],
  ])('ends a game that is started %s, when it is killed', async (_how, command) => {
    writeFiles({ 'run.bat': '@start /b game.exe -port %PORT%\r\n' }, cwd);
    const dev = await startDev(command);
    const [port] = await dev.gamePorts();
    expect([await listens(port), dev.output()]).toEqual([true, expect.not.stringContaining('Unhealthy')]);
    await dev.stop();
    await until('the game to end', async () => !(await listens(port)), 20);
  });

  it('tells of the crash of a game that a batch file left running', async () => {
    writeFiles({ 'run.bat': '@start /b game.exe -port %PORT%\r\n' }, cwd);
    const dev = await startDev('run.bat');
    const [port] = await dev.gamePorts();
    await sleep(1000);
    net
      .connect(port, '127.0.0.1')
      .on('error', () => {})
      .write('crash\n');
    const [ending] = await untilRunning(dev, 'its end', () => /Ready -> .*\n/.exec(dev.output()));
    expect(ending).toContain('Unhealthy: it ended with exit code 3');
  });

  it('leaks no game when a batch file starts one and then fails', async () => {
    writeFiles(
      { 'fail.bat': '@start /b game.exe -port %PORT%\r\n@node -e "setTimeout(Object, 1500)"\r\n@exit 3\r\n' },
      cwd,
    );
    const dev = await startDev('fail.bat');
    const ports = await dev.gamePorts(2);
    expect([await listens(ports[0]), dev.output()]).toEqual([false, expect.stringContaining('exit code 3')]);
  });

  it('says that a game does not listen on its port', async () => {
    const dev = await startDev(`game.exe -port ${await freePort()}`);
    await untilRunning(dev, 'the hint', () => dev.output().includes('nothing listens on its port'));
  });
});

describe('the other commands on Windows', () => {
  it('usher certs refuses names that would share a folder, and keeps keys private', async () => {
    const dir = tempDir();
    const certs = (...names) =>
      runUsher(['certs', '--dir', windowsPath(dir), '--force', ...names.flatMap((name) => ['--client', name])]);
    expect(await certs('Ann', 'ann')).toEqual({ code: 1, output: expect.stringContaining('share a folder') });
    expect([(await certs('Ann')).code, (await certs('ann')).code, (await certs('nul')).code]).toEqual([0, 1, 1]);
    // Wine has no access lists.
    if (!IS_NATIVE) return;
    const { output } = await runNode([
      '-p',
      "require('child_process').execFileSync('icacls', [process.argv[1]]).toString()",
      path.join(dir, 'ca.key'),
    ]);
    expect(output.match(/:\(.*/g)).toEqual([':(F)']);
  });

  it('a credential plug-in may be a .cmd file', async () => {
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'sign-in', args: ['two words'] };
    const config = {
      clusters: [{ name: 'c', cluster: { server: `https://127.0.0.1:${await freePort()}` } }],
      users: [{ name: 'u', user: { exec } }],
      contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    };
    const dir = writeFiles({
      config: JSON.stringify(config),
      'sign-in.cmd': '@node "%~dp0sign-in.cjs" %1\r\n',
      'sign-in.cjs': 'if (process.argv[2] === \'two words\') console.log(\'{"status":{"token":"t"}}\');',
    });
    const call = (cwd) =>
      runUsher(['capacity', '--context', 'c'], { cwd, env: { KUBECONFIG: windowsPath(path.join(dir, 'config')) } });
    // Wine's cmd has another exit code for an unknown command.
    expect([(await call(dir)).output, (await call(tempDir())).output]).toEqual([
      expect.stringContaining('ECONNREFUSED'),
      expect.stringContaining(IS_NATIVE ? 'not installed' : 'sign-in failed'),
    ]);
  });

  it('npm test says that it needs Linux, before it installs anything', async () => {
    expect(await runNode([windowsPath(path.join(ROOT, 'scripts/setup.js')), '--with-tools'])).toEqual({
      code: 1,
      output: expect.stringMatching(/^"npm test" needs Linux/),
    });
  });
});
