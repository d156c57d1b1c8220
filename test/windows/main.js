// Runs the quick tests and this folder's with Windows' Node.js: natively, or under Wine.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { ROOT } from '../support/processes.js';
import { setUpWine, stopWine, WINDOWS_DIR, WINE_ENV, WINE_NODE } from './wine.js';

const VITEST = ['node_modules/vitest/vitest.mjs', 'run'];
const QUICK = [...VITEST, '--project', 'quick'];

function succeeds([program, ...args], options) {
  if (spawnSync(program, args, { cwd: ROOT, stdio: 'inherit', ...options }).status !== 0) process.exitCode = 1;
}

/** The test runner has native parts, so it needs a copy with Windows' packages. */
function copyForWindows() {
  const dir = path.join(WINDOWS_DIR, 'checkout');
  const lockIn = (root) =>
    fs.existsSync(`${root}/package-lock.json`) && fs.readFileSync(`${root}/package-lock.json`, 'utf8');
  const isInstalled = lockIn(dir) === lockIn(ROOT) && fs.existsSync(`${dir}/node_modules/.package-lock.json`);
  for (const name of fs.readdirSync(ROOT).filter((each) => !['.git', '.tools', 'node_modules'].includes(each))) {
    fs.rmSync(path.join(dir, name), { recursive: true, force: true });
    fs.cpSync(path.join(ROOT, name), path.join(dir, name), { recursive: true });
  }
  const flags = ['--os=win32', '--cpu=x64', '--ignore-scripts', '--no-audit', '--no-fund', '--prefer-offline'];
  if (!isInstalled) execFileSync('npm', ['ci', ...flags], { cwd: dir, stdio: 'inherit' });
  return dir;
}

function quickTestsUnderWine() {
  // Windows' Node.js cannot write to a Unix pipe.
  const log = path.join(WINDOWS_DIR, 'quick.log');
  const output = fs.openSync(log, 'w');
  succeeds([...WINE_NODE, ...QUICK, '--maxWorkers=2'], {
    cwd: copyForWindows(),
    env: { ...WINE_ENV, NO_COLOR: '1' },
    stdio: ['ignore', output, output],
  });
  process.stdout.write(fs.readFileSync(log));
}

const own = [process.execPath, ...VITEST, '--config=test/windows/vitest.config.js', ...process.argv.slice(2)];
const wantsAll = process.argv.length === 2;
if (process.platform === 'win32') {
  if (wantsAll) succeeds([process.execPath, ...QUICK]);
  succeeds(own);
} else {
  execFileSync(process.execPath, ['scripts/install-tools.js', 'go', 'etcd', 'kube-apiserver', 'helm'], {
    cwd: ROOT,
    stdio: 'inherit',
  });
  setUpWine();
  if (wantsAll) quickTestsUnderWine();
  succeeds(own);
  stopWine();
}
