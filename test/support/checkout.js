import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { ROOT, succeed, tempDir } from './processes.js';

const UNTRACKED =
  /(?:^|\/)(?:\.git|\.tools|node_modules|dist|descriptors\.binpb)$|\.tsbuildinfo$|^clients\/typescript\/(?:proto|LICENSE|src\/generated)$/;

/** The project as a fresh clone would have it, with any uncommitted changes. */
export function freshCheckout() {
  const dir = tempDir();
  fs.cpSync(ROOT, dir, { recursive: true, filter: (file) => !UNTRACKED.test(path.relative(ROOT, file)) });
  return dir;
}

export function hasRelease(commit) {
  const isThere = spawnSync('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: ROOT }).status === 0;
  if (!isThere) console.warn(`Upgrade tests are NOT RUN, because this checkout does not have commit ${commit}.`);
  return isThere;
}

/** The project as an earlier release had it, from git history. */
export async function releasedSource(commit) {
  const cwd = tempDir();
  await succeed('git', ['archive', '--output', path.join(cwd, 'source.tar'), commit], { cwd: ROOT });
  await succeed('tar', ['-xf', 'source.tar'], { cwd });
  return cwd;
}

/** Without what `npm test` sets for this package, which would steer an npm that runs elsewhere. */
export const outsideEnvironment = () =>
  Object.fromEntries(
    Object.entries({
      ...process.env,
      PATH: process.env.PATH.split(':')
        .filter((dir) => !dir.includes('node_modules'))
        .join(':'),
    }).filter(([name]) => !/^(?:npm_(?:package|lifecycle|command|config_local_prefix)|NODE_ENV)/.test(name)),
  );
