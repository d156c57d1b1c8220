// Installs from conda-forge whichever of the named tools (default: those of the tests) are missing.
import { spawnSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import path from 'node:path';
import { findTool, onPath, TOOLS, TOOLS_DIR } from './tools.js';

const wanted =
  process.argv.length > 2 ? process.argv.slice(2) : Object.keys(TOOLS).filter((name) => !TOOLS[name].onDemand);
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
  const why = installer ? 'conda-forge did not supply them' : 'micromamba, mamba and conda are not on PATH';
  const isCi = process.env.CI === 'true';
  console.error(`\n${'!'.repeat(100)}\nMISSING: ${missing.join(', ')} (${why}).`);
  console.error(
    `${isCi ? 'With CI=true, that is a failure.' : 'Whatever needs them is SKIPPED.'}\n${'!'.repeat(100)}\n`,
  );
  if (isCi) process.exit(1);
}
