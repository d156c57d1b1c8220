import fs from 'node:fs';
import path from 'node:path';
import { ROOT, tempDir } from './processes.js';

const UNTRACKED =
  /(?:^|\/)(?:\.git|\.tools|node_modules|dist|descriptors\.binpb)$|\.tsbuildinfo$|^clients\/typescript\/(?:proto|LICENSE|src\/generated)$/;

/** The project as a fresh clone would have it, with any uncommitted changes. */
export function freshCheckout() {
  const dir = tempDir();
  fs.cpSync(ROOT, dir, { recursive: true, filter: (file) => !UNTRACKED.test(path.relative(ROOT, file)) });
  return dir;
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
