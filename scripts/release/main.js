// Builds everything for one version. It pushes the images and the chart, and leaves the rest in a folder and a local tag.
import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Command } from 'commander';
import { VERSION } from '../../dist/base/version.js';
import { dockerStages, pushImages } from './images.js';
import { packForNpm, pushChart, tagGoModule } from './packages.js';
import { ROOT, run } from './shell.js';

/** A Windows Node runs only images of its own version. */
const WINDOWS_BASES = ['ltsc2019', 'ltsc2022', 'ltsc2025'].map((tag) => `mcr.microsoft.com/windows/nanoserver:${tag}`);

const program = new Command('npm run release --')
  .argument('<tag>', 'v, and the version in package.json')
  .requiredOption(
    '--repository <host/owner/name>',
    "where the source is, for the Go module's path and the links to docs",
  )
  .requiredOption('--registry <host/path>', 'where the images and the chart go; log in to it first')
  .option('--out <dir>', 'an empty folder for the packages and their checksums', path.join(ROOT, 'release'))
  .option('--linux-base <image>', 'has Node.js, for amd64 and arm64', dockerStages().runtime.base)
  .option('--windows-base <images...>', 'one for each version of Windows', WINDOWS_BASES)
  .option('--windows-node <file>', "a node.exe, in place of a download of the Linux base's version")
  .parse();
const flags = program.opts();
const out = path.resolve(flags.out);

if (program.args[0] !== `v${VERSION}`) program.error(`The tag must be v${VERSION}, the version in package.json.`);
if (run('git', ['status', '--porcelain']) !== '') program.error('The checkout has changes that are not committed.');
mkdirSync(out, { recursive: true });
if (readdirSync(out).length > 0) program.error(`${out} is not empty.`);

const work = mkdtempSync(path.join(os.tmpdir(), 'usher-release-'));
try {
  // A registry takes only lower case, and a repository's name need not be.
  const order = { ...flags, registry: flags.registry.toLowerCase(), version: VERSION, out, work };
  // The chart goes last, so that nobody can install one whose images are missing.
  packForNpm(order);
  const module = tagGoModule(order);
  const images = await pushImages(order);
  pushChart(order);
  writeFileSync(path.join(out, 'images.txt'), `${images.join('\n')}\n`);
  const sumOf = (name) =>
    `${createHash('sha256')
      .update(readFileSync(path.join(out, name)))
      .digest('hex')}  ${name}\n`;
  writeFileSync(path.join(out, 'SHA256SUMS'), readdirSync(out).sort().map(sumOf).join(''));
  const lines = [
    `helm install usher oci://${order.registry}/charts/usher --version ${VERSION} --namespace usher --create-namespace`,
    `go get ${module}`,
    ...images,
  ];
  console.log(lines.map((line) => `    ${line}`).join('\n'));
} finally {
  rmSync(work, { recursive: true, force: true });
}
