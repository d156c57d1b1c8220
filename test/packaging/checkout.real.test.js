// `node usher` in a checkout that has nothing built. Its build and its program are stand-ins, since the real ones need an install.
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { launch, ROOT, tempDir, until } from '../support/processes.js';

/** Lasts until the test writes the file `go`. */
const BUILD = `
  import fs from 'node:fs';
  import { setTimeout as sleep } from 'node:timers/promises';
  fs.appendFileSync('builds', process.pid + '\\n');
  for (let left = 3000; left > 0 && !fs.existsSync('go'); left--) await sleep(20);
  fs.mkdirSync('dist/cli', { recursive: true });
  fs.writeFileSync('dist/cli/main.js', 'console.log("ran", process.argv[2])');
  fs.writeFileSync('dist/usher', '');
`;

function freshCheckout() {
  const dir = tempDir();
  const file = (name) => path.join(dir, name);
  for (const folder of ['scripts', 'node_modules']) fs.mkdirSync(file(folder));
  for (const name of ['usher.js', 'scripts/setup.js', 'scripts/setup-lock.js'])
    fs.copyFileSync(path.join(ROOT, name), file(name));
  fs.writeFileSync(file('package.json'), '{ "type": "module" }');
  fs.writeFileSync(file('package-lock.json'), '{}');
  fs.writeFileSync(file('scripts/build.js'), BUILD);
  const finishBuilds = () => fs.writeFileSync(file('go'), '');
  onTestFinished(finishBuilds);
  const start = (command) => launch(process.execPath, ['usher', command], { cwd: dir });
  const builders = () =>
    fs.existsSync(file('builds')) ? fs.readFileSync(file('builds'), 'utf8').split('\n').filter(Boolean) : [];
  return { start, builders, finishBuilds };
}

describe('node usher, in a fresh checkout', () => {
  it('waits for the build that another command has begun, and uses it', async () => {
    const { start, builders, finishBuilds } = freshCheckout();
    const dev = start('dev');
    await until('the first build', () => builders().length === 1);
    const allocate = start('allocate');
    await until('the second command', () => allocate.output().includes('Waiting') || builders().length > 1);
    finishBuilds();
    expect([await dev.exited, await allocate.exited, builders().length]).toEqual([0, 0, 1]);
    expect(allocate.output()).toContain('ran allocate');
  });

  it('builds again after a build that was killed', async () => {
    const { start, builders, finishBuilds } = freshCheckout();
    const killed = start('dev');
    await until('the first build', () => builders().length === 1);
    process.kill(Number(builders()[0]), 'SIGKILL');
    expect(await killed.exited).toBe(1);
    finishBuilds();
    const again = start('allocate');
    expect([await again.exited, again.output()]).toEqual([0, 'ran allocate\n']);
  });
});
