// Compiles the server and the client, and the descriptors that gRPC reflection serves.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';

process.chdir(path.join(import.meta.dirname, '..'));
const require = createRequire(import.meta.url);
const run = (pkg, bin, ...args) => {
  const script = path.join(path.dirname(require.resolve(`${pkg}/package.json`)), 'bin', bin);
  // Buf's installer may have replaced its launcher by the binary itself, and npm 11 may have skipped that installer.
  const [command, ...first] =
    pkg === 'typescript' || process.platform === 'win32' ? [process.execPath, script] : [script];
  execFileSync(command, [...first, ...args], { stdio: ['ignore', 2, 2] });
};

try {
  run('typescript', 'tsc', '--build');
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
