// Builds a Go program as a matchmaker's own module, offline, on the libraries that Agones vendors.
import fs from 'node:fs';
import path from 'node:path';
import { onPath } from '../../../scripts/tools.js';
import { ROOT, succeed, tempDir, writeFiles } from '../../support/processes.js';

const AGONES = 'agones.dev/agones';
export const AGONES_PACKAGE = `${AGONES}/pkg/allocation/go`;

export const sources = (...files) =>
  Object.fromEntries(files.map((file) => [path.basename(file), fs.readFileSync(path.join(ROOT, file), 'utf8')]));

export function agonesSource(programs = ['go', 'protoc-gen-go-grpc']) {
  const dir = process.env.AGONES_SOURCE;
  if (!dir || !fs.existsSync(path.join(dir, 'vendor/modules.txt')))
    throw new Error("Set AGONES_SOURCE to Agones' source, with its vendor folder. See CONTRIBUTING.md.");
  for (const program of programs)
    if (onPath(program).length === 0) throw new Error(`${program} is not on PATH. See CONTRIBUTING.md.`);
  return path.resolve(dir);
}

function createModule(files, hasAgones) {
  const source = agonesSource();
  const read = (file) => fs.readFileSync(path.join(source, file), 'utf8');
  const ifAgones = (text) => (hasAgones ? text : '');
  const dir = writeFiles({
    ...files,
    'go.mod': read('go.mod').replace(/^module .*/m, 'module matchmaker') + ifAgones(`\nrequire ${AGONES} v1.60.0\n`),
    'vendor/modules.txt':
      ifAgones(`# ${AGONES} v1.60.0\n## explicit\n${AGONES_PACKAGE}\n`) + read('vendor/modules.txt'),
  });
  for (const entry of fs.readdirSync(`${source}/vendor`, { withFileTypes: true }))
    if (entry.isDirectory()) fs.symlinkSync(`${source}/vendor/${entry.name}`, `${dir}/vendor/${entry.name}`);
  if (hasAgones) fs.cpSync(`${source}/pkg/allocation/go`, `${dir}/vendor/${AGONES_PACKAGE}`, { recursive: true });
  return dir;
}

/** Makes the stubs by the documented command, and resolves to the program's path. */
export async function buildGo(files, { hasAgones = true, template = 'buf.gen.yaml' } = {}) {
  const [dir, bin] = [createModule(files, hasAgones), tempDir()];
  const PATH = bin + path.delimiter + process.env.PATH;
  const env = { ...process.env, PATH, GOTOOLCHAIN: 'local', GOPROXY: 'off', GOFLAGS: '-mod=vendor', CGO_ENABLED: '0' };
  // Without -trimpath, each new folder would miss Go's cache.
  const build = (name) => succeed('go', ['build', '-trimpath', '-o', bin, name], { cwd: dir, env });
  await build('google.golang.org/protobuf/cmd/protoc-gen-go');
  const generate = ['generate', '--template', `examples/stock-grpc-go/${template}`, '--output', dir];
  await succeed(path.join(ROOT, 'node_modules/.bin/buf'), generate, { cwd: ROOT, env });
  await build('.');
  return path.join(bin, 'matchmaker');
}
