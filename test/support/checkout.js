import fs from 'node:fs';
import path from 'node:path';
import { ROOT, run, succeed, tempDir, writeFiles } from './processes.js';

export const TSC = path.join(ROOT, 'node_modules/@typescript/native/bin/tsc');

/** `git fetch` needs the whole id. The earlier one is for the Secrets that its chart stored. */
export const HELM_ISSUING_RELEASE = '6b85daf80216336e5cddf2ec501204c7f83bf942';
const LAST_RELEASE = '7095244303e70aaf09d8559f22bbf6d477bb1a02';

const UNTRACKED =
  /(?:^|\/)(?:\.git|\.tools|node_modules|dist|descriptors\.binpb)$|\.tsbuildinfo$|^clients\/typescript\/(?:proto|LICENSE)$|^src\/protocol\/generated$/;

export const npmRegistry = async () =>
  (await succeed('npm', ['config', 'get', 'registry'], { env: outsideEnvironment() })).trim().replace(/\/$/, '');

/** The project's lockfile, with each package's address. npm would otherwise spend most of an install on finding those. */
export async function lockWithAddresses() {
  const [lock, registry] = [JSON.parse(fs.readFileSync(`${ROOT}/package-lock.json`)), await npmRegistry()];
  for (const [folder, entry] of Object.entries(lock.packages).filter(([folder]) => folder !== '')) {
    const name = entry.name ?? folder.split('node_modules/').at(-1);
    entry.resolved = `${registry}/${name}/-/${path.basename(name)}-${entry.version}.tgz`;
  }
  return lock;
}

/** The project as a fresh clone would have it, with any uncommitted changes. */
export async function freshCheckout() {
  const dir = tempDir();
  fs.cpSync(ROOT, dir, { recursive: true, filter: (file) => !UNTRACKED.test(path.relative(ROOT, file)) });
  return writeFiles({ 'package-lock.json': JSON.stringify(await lockWithAddresses()) }, dir);
}

/** A shallow clone lacks earlier releases, so they come from where it was cloned. The clone itself stays as it is. */
async function repositoryWith(commit) {
  if ((await run('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: ROOT })).code === 0) return ROOT;
  const origin = (await run('git', ['remote', 'get-url', 'origin'], { cwd: ROOT })).stdout.trim();
  const cwd = tempDir();
  await succeed('git', ['init', '--quiet', '--bare'], { cwd });
  if ((await run('git', ['fetch', '--quiet', '--depth=1', origin, commit], { cwd })).code === 0) return cwd;
  throw new Error(`This test needs the release ${commit}. Run "git fetch --unshallow" in a clone of the repository.`);
}

/** The project as a release had it, from git history. */
export async function releasedSource(commit = LAST_RELEASE) {
  const cwd = tempDir();
  const archive = path.join(cwd, 'source.tar');
  await succeed('git', ['archive', '--output', archive, commit], { cwd: await repositoryWith(commit) });
  await succeed('tar', ['-xf', archive], { cwd });
  return cwd;
}

/** Resolves to the last release's `usher`, which is built and run on this checkout's packages. */
export async function releasedProgram() {
  const cwd = await releasedSource();
  fs.symlinkSync(path.join(ROOT, 'node_modules'), path.join(cwd, 'node_modules'));
  await succeed(process.execPath, ['scripts/build.js'], { cwd });
  return path.join(cwd, 'dist/cli/main.js');
}

/** Without what `npm test` sets for this package, which would steer an npm that runs elsewhere. */
export const outsideEnvironment = () =>
  Object.fromEntries(
    Object.entries({
      ...process.env,
      NODE_EXTRA_CA_CERTS: process.env.TEST_EXTRA_CA_CERTS,
      PATH: process.env.PATH.split(':')
        .filter((dir) => !dir.includes('node_modules'))
        .join(':'),
    }).filter(
      ([name, value]) => value && !/^(?:npm_(?:package|lifecycle|command|config_local_prefix)|NODE_ENV)/.test(name),
    ),
  );
