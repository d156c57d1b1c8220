// Installs the npm packages if they are missing or outdated, then builds. With --with-tools, it installs the tests' programs meanwhile.
// With --if-missing, it leaves an existing build alone.
import { execSync, spawn, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { lockSetup } from './setup-lock.js';

process.chdir(path.join(import.meta.dirname, '..'));
if (process.argv.includes('--with-tools') && process.platform !== 'linux') {
  const windows = process.platform === 'win32' ? ' or "npm run test:windows"' : '';
  console.error(`"npm test" needs Linux, for etcd and kube-apiserver. Here, run "npm run test:quick"${windows}.`);
  process.exit(1);
}
await lockSetup();
if (process.argv.includes('--if-missing') && existsSync('dist/usher')) process.exit(0);
const tools =
  process.argv.includes('--with-tools') &&
  once(spawn(process.execPath, ['scripts/install-tools.js'], { stdio: 'inherit' }), 'exit');
const STAMP = 'node_modules/.usher-lock';
// The compiler is a native program, and a folder may be shared between Windows and WSL.
const lock = `${process.platform} ${process.arch} ${createHash('sha256').update(readFileSync('package-lock.json')).digest('hex')}`;

// Without a stamp, somebody may have run npm by hand.
const isInstalled = existsSync(STAMP)
  ? readFileSync(STAMP, 'utf8') === lock
  : spawnSync('npm ls --include=dev', { shell: true, stdio: 'ignore' }).status === 0;

if (!isInstalled) {
  console.error('Installing npm packages...');
  execSync('npm ci --include=dev --ignore-scripts --no-audit --no-fund', { stdio: ['ignore', 2, 2] });
}
writeFileSync(STAMP, lock);
await import('./build.js');
if (tools && (await tools)[0] !== 0) process.exit(1);
