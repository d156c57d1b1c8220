// Generates types from the protos, compiles the server and the client, bundles the relay, and builds the descriptors that gRPC reflection serves.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { buildSync } from 'esbuild';

process.chdir(path.join(import.meta.dirname, '..'));
const require = createRequire(import.meta.url);
const GENERATED = 'clients/typescript/src/generated';
const BUNDLE = { bundle: true, platform: 'node', packages: 'external', logLevel: 'warning' };

function run(pkg, bin, ...args) {
  const manifest = require.resolve(`${pkg}/package.json`);
  const script = path.join(path.dirname(manifest), require(manifest).bin[bin]);
  // Buf's installer may have replaced its launcher by the binary itself, and npm 11 may have skipped that installer.
  const [command, ...first] = bin === 'buf' && process.platform !== 'win32' ? [script] : [process.execPath, script];
  execFileSync(command, [...first, ...args], { stdio: ['ignore', 2, 2] });
}

/** The client for `require`. Its declarations are the same files, in a folder that TypeScript takes for CommonJS. */
function buildCommonJsClient() {
  const dist = 'clients/typescript/dist';
  buildSync({
    ...BUNDLE,
    entryPoints: [`${dist}/index.js`],
    outfile: `${dist}/index.cjs`,
    define: { 'import.meta.url': 'moduleUrl' },
    banner: { js: "'use strict';\nconst moduleUrl = require('node:url').pathToFileURL(__filename).href;" },
  });
  rmSync(`${dist}/commonjs`, { recursive: true, force: true });
  for (const file of readdirSync(dist, { recursive: true }).filter((name) => name.endsWith('.d.ts'))) {
    cpSync(`${dist}/${file}`, `${dist}/commonjs/${file}`);
  }
  writeFileSync(`${dist}/commonjs/package.json`, '{ "type": "commonjs" }\n');
}

try {
  rmSync(GENERATED, { recursive: true, force: true });
  // These options must be the ones that the client loads the protos with.
  const options =
    '--keepCase --longs=String --enums=String --defaults --importFileExtension=.js --grpcLib=@grpc/grpc-js';
  const protos = ['usher/v1/usher.proto', 'google/rpc/status.proto', 'grpc/health/v1/health.proto'];
  run('@grpc/proto-loader', 'proto-loader-gen-types', ...options.split(' '), '-I', 'proto', '-O', GENERATED, ...protos);
  run('typescript', 'tsc', '--build');
  buildSync({
    ...BUNDLE,
    entryPoints: ['dist/cli/relay-main.js'],
    outfile: 'dist/relay.cjs',
    // A real import() would start the ES module loader.
    supported: { 'dynamic-import': false },
  });
  buildCommonJsClient();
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
