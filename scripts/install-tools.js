// Installs from conda-forge whichever of the named tools (default: those of the tests) are missing, or fails.
import { spawnSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import path from 'node:path';
import { findTool, onPath, TEST_TOOLS, TOOLS, TOOLS_DIR } from './tools.js';

const wanted = process.argv.length > 2 ? process.argv.slice(2) : TEST_TOOLS;
const [installer] = ['micromamba', 'mamba', 'conda'].flatMap(onPath);

for (const name of installer ? wanted.filter((each) => !findTool(each)) : []) {
  const prefix = path.join(TOOLS_DIR, name);
  console.error(`Installing ${name} from conda-forge into ${path.relative('.', prefix)}...`);
  rmSync(prefix, { recursive: true, force: true });
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  const { status } = spawnSync(installer, [...args, ...TOOLS[name].packages], { stdio: ['ignore', 2, 2] });
  if (status !== 0) rmSync(prefix, { recursive: true, force: true });
}

const missing = wanted.filter((name) => !findTool(name));
if (missing.length > 0) {
  const advice = installer
    ? `conda-forge did not supply them. Put them on PATH; scripts/tools.js says which versions will do.`
    : 'Install micromamba (https://mamba.readthedocs.io) and run this again, which then fetches them.';
  console.error(`These programs are missing: ${missing.join(', ')}.\n${advice}`);
  process.exit(1);
}
