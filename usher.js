// `node usher COMMAND` runs a checkout in any shell. It first installs and builds what is missing.
import { existsSync } from 'node:fs';
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const MAIN = new URL('dist/cli/main.js', import.meta.url);
const SETUP = fileURLToPath(new URL('scripts/setup.js', import.meta.url));

// Other commands often run beside `dev`, whose files a new build would replace.
const isDev = process.argv[2] === 'dev';
const needsBuild = isDev || !existsSync(new URL('dist/usher', import.meta.url));
const setup = isDev ? [SETUP] : [SETUP, '--if-missing'];
if (needsBuild && spawnSync(process.execPath, setup, { stdio: ['ignore', 2, 2] }).status !== 0) process.exit(1);
await import(MAIN);
