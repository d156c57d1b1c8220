// Installs the npm packages if they are missing or outdated, then builds.
import { execSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';

process.chdir(path.join(import.meta.dirname, '..'));
const STAMP = 'node_modules/.usher-lock';
const lock = createHash('sha256').update(readFileSync('package-lock.json')).digest('hex');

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
