// Lints the shell scripts, the workflows, the Python example and the Go programs. Each tool prints nothing when all is well.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import path from 'node:path';
import { GO_MODULE, goSetup } from './go.js';
import { findTool } from './tools.js';

process.chdir(path.join(import.meta.dirname, '..'));
const NODE_SCRIPTS = readdirSync('test/e2e/local-node').map((name) => `test/e2e/local-node/${name}`);
const WORKFLOWS = readdirSync('.github/workflows').map((name) => `.github/workflows/${name}`);
const CHECKS = {
  shellcheck: ['--external-sources', '.ci/run', ...NODE_SCRIPTS],
  actionlint: ['-shellcheck', findTool('shellcheck'), ...WORKFLOWS],
  ruff: ['check', '--quiet', '--no-cache', '--select=E4,E7,E9,F', 'clients/python'],
  go: ['vet', GO_MODULE, `${GO_MODULE}/example`],
  gofmt: ['-d', 'clients/go', 'examples', 'test'],
};
const programOf = (name) => (name === 'gofmt' ? path.join(path.dirname(findTool('go')), name) : findTool(name));

for (const [name, args] of Object.entries(CHECKS)) {
  const { status, stdout, stderr } = spawnSync(programOf(name), args, {
    encoding: 'utf8',
    ...(name === 'go' && goSetup()),
  });
  process.stderr.write(stdout + stderr);
  if (status !== 0 || stdout !== '') process.exitCode = 1;
}
