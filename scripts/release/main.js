// Builds everything for one version. It pushes the images and the chart, and leaves the rest in a folder and a local tag.
import { createHash } from 'node:crypto';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { parse } from 'yaml';
import { VERSION } from '../../dist/base/version.js';
import { dockerStages, pushImages } from './images.js';
import { packForNpm, prepareGoModule, pushChart } from './packages.js';
import { ROOT, run } from './shell.js';

/** A Windows Node runs only images of its own version. */
const WINDOWS_BASES = ['ltsc2019', 'ltsc2022', 'ltsc2025'].map((tag) => `mcr.microsoft.com/windows/nanoserver:${tag}`);

/** It becomes part of names that cannot be taken back once they are pushed. */
function address(text) {
  if (/^[\w.-]+(?::\d+)?(?:\/[\w.~-]+)*$/.test(text) && !text.endsWith('.git')) return text;
  throw new InvalidArgumentError('It must be a host and a path, with no https://, .git or slash at its end.');
}

const program = new Command('npm run release --')
  .argument('<tag>', 'v, and the version in package.json')
  .requiredOption(
    '--repository <host/owner/name>',
    "where the source is, for the Go module's path and the links to docs",
    address,
  )
  .requiredOption('--registry <host/path>', 'where the images and the chart go; log in to it first', address)
  .option('--out <dir>', 'an empty folder for the packages and their checksums', path.join(ROOT, 'release'))
  .option('--linux-base <image>', 'has Node.js, for amd64 and arm64', dockerStages().runtime.base)
  .option('--windows-base <images...>', 'one for each version of Windows', WINDOWS_BASES)
  .option('--windows-node <file>', "a node.exe, in place of a download of the Linux base's version")
  .parse();
const flags = program.opts();
const out = path.resolve(flags.out);

if (program.args[0] !== `v${VERSION}`) program.error(`The tag must be v${VERSION}, the version in package.json.`);
if (VERSION.includes('+')) program.error("A version cannot have a +, since an image's tag cannot.");
const manifest = (file) => parse(readFileSync(path.join(ROOT, file), 'utf8'));
const [chart, client] = ['charts/usher/Chart.yaml', 'clients/typescript/package.json'].map(manifest);
if ([chart.version, chart.appVersion, client.version].some((each) => each !== VERSION))
  program.error(`charts/usher/Chart.yaml and clients/typescript/package.json must have the version ${VERSION} too.`);
if (run('git', ['status', '--porcelain']) !== '') program.error('The checkout has changes that are not committed.');
mkdirSync(out, { recursive: true });
if (readdirSync(out).length > 0) program.error(`${out} is not empty.`);

const work = mkdtempSync(path.join(os.tmpdir(), 'usher-release-'));
try {
  // The folder and the tag are written last, so that a failure leaves nothing in the way of the next try.
  const packages = path.join(work, 'packages');
  mkdirSync(packages);
  // A registry takes only lower case, and a repository's name need not be.
  const order = { ...flags, registry: flags.registry.toLowerCase(), version: VERSION, out: packages, work };
  packForNpm(order);
  const { module, tag } = prepareGoModule(order);
  const images = await pushImages(order);
  // After the images, so that nobody can install a chart whose images are missing.
  pushChart(order);
  writeFileSync(path.join(packages, 'images.txt'), `${images.join('\n')}\n`);
  const sumOf = (name) =>
    `${createHash('sha256')
      .update(readFileSync(path.join(packages, name)))
      .digest('hex')}  ${name}\n`;
  writeFileSync(path.join(packages, 'SHA256SUMS'), readdirSync(packages).sort().map(sumOf).join(''));
  cpSync(packages, out, { recursive: true });
  tag();
  const lines = [
    `helm install usher oci://${order.registry}/charts/usher --version ${VERSION} --namespace usher --create-namespace`,
    `go get ${module}`,
    ...images,
  ];
  console.log(lines.map((line) => `    ${line}`).join('\n'));
} catch (error) {
  console.error(`The release failed: ${error.message}`);
  process.exitCode = 1;
} finally {
  rmSync(work, { recursive: true, force: true });
}
