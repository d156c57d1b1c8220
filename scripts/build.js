// Generates types from the protos, compiles the source, fills the client's package, bundles the programs and the CommonJS
// entry points, and builds the descriptors that gRPC reflection serves.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { build } from 'esbuild';

process.chdir(path.join(import.meta.dirname, '..'));
const require = createRequire(import.meta.url);
const GENERATED = 'src/protocol/generated';
const CLIENT = 'clients/typescript/dist';
/** The client's package is these folders of `dist`, which import no other. */
const CLIENT_FOLDERS = ['protocol', 'routing', 'remote'];
// A real import() would start the ES module loader.
const BUNDLE = {
  bundle: true,
  platform: 'node',
  // Jest cannot require an ES module, so the one dependency that has no other form goes into the bundle.
  external: Object.keys(require('../package.json').dependencies).filter((name) => name !== '@exodus/bytes'),
  supported: { 'dynamic-import': false },
  logLevel: 'warning',
};

function run(pkg, bin, ...args) {
  const manifest = require.resolve(`${pkg}/package.json`);
  const script = path.join(path.dirname(manifest), require(manifest).bin[bin]);
  // Buf's installer may have replaced its launcher by the binary itself, and npm 11 may have skipped that installer.
  const [command, ...first] = bin === 'buf' && process.platform !== 'win32' ? [script] : [process.execPath, script];
  execFileSync(command, [...first, ...args], { stdio: ['ignore', 2, 2] });
}

/** Keeps each module's own address, by which it finds the protos, once it is part of `outfile`. */
const moduleUrls = (outfile) => ({
  name: 'module-urls',
  setup({ onLoad }) {
    onLoad({ filter: /\.js$/ }, ({ path: file }) => {
      const relative = JSON.stringify(path.relative(path.dirname(outfile), file));
      const url = `require('node:url').pathToFileURL(require('node:path').join(__dirname, ${relative})).href`;
      return { contents: readFileSync(file, 'utf8').replaceAll('import.meta.url', url) };
    });
  },
});

const bundle = (entry, outfile) =>
  build({ ...BUNDLE, entryPoints: [entry], outfile, plugins: [moduleUrls(path.resolve(outfile))] });

/** A folder's index.js for `require`. Its declarations are the same files, in a folder that TypeScript takes for CommonJS. */
async function buildCommonJs(dir) {
  await bundle(`${dir}/index.js`, `${dir}/index.cjs`);
  rmSync(`${dir}/commonjs`, { recursive: true, force: true });
  const client = `'${path.posix.relative(`${dir}/commonjs`, `${CLIENT}/commonjs/index.js`)}'`;
  for (const file of readdirSync(dir, { recursive: true }).filter((name) => name.endsWith('.d.ts'))) {
    mkdirSync(path.dirname(`${dir}/commonjs/${file}`), { recursive: true });
    const text = readFileSync(`${dir}/${file}`, 'utf8').replaceAll("'../remote/index.js'", client);
    writeFileSync(`${dir}/commonjs/${file}`, text);
  }
  writeFileSync(`${dir}/commonjs/package.json`, '{ "type": "commonjs" }\n');
}

function fillClient() {
  rmSync(CLIENT, { recursive: true, force: true });
  for (const folder of CLIENT_FOLDERS) cpSync(`dist/${folder}`, `${CLIENT}/${folder}`, { recursive: true });
  for (const file of ['index.js', 'index.d.ts'])
    writeFileSync(`${CLIENT}/${file}`, "export * from './remote/index.js';\n");
}

try {
  rmSync(GENERATED, { recursive: true, force: true });
  // These options must be the ones that the client loads the protos with.
  const options =
    '--keepCase --longs=String --enums=String --defaults --importFileExtension=.js --grpcLib=@grpc/grpc-js';
  const protos = ['usher/v1/usher.proto', 'google/rpc/status.proto', 'grpc/health/v1/health.proto'];
  run('@grpc/proto-loader', 'proto-loader-gen-types', ...options.split(' '), '-I', 'proto', '-O', GENERATED, ...protos);
  // TypeScript 7 is ten times as quick. The package named `typescript` is version 6, whose API the linter needs.
  run('@typescript/native', 'tsc', '--build');
  fillClient();
  await bundle('dist/cli/start.js', 'dist/usher.cjs');
  await bundle('dist/cli/relay-main.js', 'dist/relay.cjs');
  for (const dir of [CLIENT, 'dist/testing']) await buildCommonJs(dir);
  run(
    '@bufbuild/buf',
    'buf',
    'build',
    'proto',
    '--as-file-descriptor-set',
    '--exclude-source-info',
    '-o',
    'proto/descriptors.binpb',
  );
} catch (error) {
  console.error(`The build failed: ${error.message}`);
  process.exit(1);
}

for (const part of ['allocation', 'usher', 'google', 'grpc']) {
  cpSync(`proto/${part}`, `clients/typescript/proto/${part}`, { recursive: true });
}
cpSync('LICENSE', 'clients/typescript/LICENSE');

// The command that `usher dev` prints where Usher is not on PATH.
writeFileSync('dist/usher', "#!/usr/bin/env node\nimport './cli/main.js';\n");
for (const file of ['dist/usher', 'dist/cli/main.js']) chmodSync(file, 0o755);
