// Copies what an image needs from a built checkout into a folder: node scripts/image-files.js DIR [windows]
import { execSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import path from 'node:path';

const ROOT = path.join(import.meta.dirname, '..');
const [dir, system] = process.argv.slice(2);
const OWN = [
  'package.json',
  'LICENSE',
  'proto',
  'dist',
  ...['package.json', 'dist', 'proto'].map((name) => `clients/typescript/${name}`),
];
/** A Pod has no kubeconfig with an auth-provider, and only Windows needs calls of its own system. */
const NEVER_LOADED = ['@kubernetes/client-node', ...(system === 'windows' ? [] : ['koffi'])];

const direct = `:root > :is(.prod,.optional):not(.dev:not(.prod))${NEVER_LOADED.map((name) => `:not([name='${name}'])`).join('')}`;
const packages = JSON.parse(execSync(`npm query "${direct}, ${direct} *"`, { cwd: ROOT, maxBuffer: Infinity }));

const isLoaded = (file) =>
  !/\.(?:d\.[cm]?ts|map|tsbuildinfo)$/.test(file) &&
  !/koffi[\\/](?:doc|src|vendor|build[\\/]koffi[\\/](?!win32_x64))/.test(file);
for (const each of [...OWN, ...packages.map(({ location }) => location).filter((each) => !each.includes('@types/'))])
  cpSync(path.join(ROOT, each), path.join(dir, each), { recursive: true, filter: isLoaded });
