// Installs whichever of the named tools (default: those of the tests) are missing, or fails.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { findTool, onPath, TEST_TOOLS, TOOLS, TOOLS_DIR } from './tools.js';

const DEBIAN_KEYS = '/usr/share/keyrings/debian-archive-keyring.gpg';
const DEBIAN_SUITE = 'trixie';
const wanted = process.argv.length > 2 ? process.argv.slice(2) : TEST_TOOLS;
const [conda] = ['micromamba', 'mamba', 'conda'].flatMap(onPath);

const succeeds = (command, args, cwd) => spawnSync(command, args, { cwd, stdio: ['ignore', 2, 2] }).status === 0;

function fromConda(prefix, packages) {
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  return conda !== undefined && succeeds(conda, [...args, ...packages]);
}

/** The mirror that this system's apt uses, if that is one of Debian's. */
function debianMirror() {
  const args = ['indextargets', '--no-release-info', '--format', '$(REPO_URI)'];
  const { stdout } = spawnSync('apt-get', args, { encoding: 'utf8' });
  return process.env.DEBIAN_MIRROR ?? /^\S+\/debian\/$/m.exec(stdout ?? '')?.[0];
}

/** Unpacks packages, without those that they depend on. apt gets lists of its own, so this needs no root and changes nothing in the system. */
function fromDebian(prefix, names) {
  const mirror = debianMirror();
  if (!mirror) return false;
  const state = path.join(prefix, 'apt');
  mkdirSync(path.join(state, 'partial'), { recursive: true });
  writeFileSync(path.join(prefix, 'sources.list'), `deb [signed-by=${DEBIAN_KEYS}] ${mirror} ${DEBIAN_SUITE} main\n`);
  const settings = {
    'Dir::Etc::SourceList': path.join(prefix, 'sources.list'),
    'Dir::Etc::SourceParts': '-',
    'Dir::State::Lists': state,
    'Dir::Cache': state,
    'APT::Sandbox::User': 'root',
  };
  const options = Object.entries(settings).flatMap((pair) => ['-o', pair.join('=')]);
  const apt = (...args) => succeeds('apt-get', ['-qq', ...options, ...args], state);
  const archives = () => readdirSync(state).filter((file) => file.endsWith('.deb'));
  const unpack = (archive) => succeeds('dpkg-deb', ['-x', archive, prefix], state);
  const isDone = apt('update') && apt('download', ...names) && archives().every(unpack);
  rmSync(state, { recursive: true });
  return isDone;
}

for (const name of wanted.filter((each) => !findTool(each))) {
  const { packages, debian } = TOOLS[name];
  const prefix = path.join(TOOLS_DIR, name);
  console.error(`Installing ${name} from ${debian ? 'Debian' : 'conda-forge'} into ${path.relative('.', prefix)}...`);
  rmSync(prefix, { recursive: true, force: true });
  const isInstalled = debian ? fromDebian(prefix, debian) : fromConda(prefix, packages);
  if (!isInstalled) rmSync(prefix, { recursive: true, force: true });
}

function adviceFor(name) {
  if (TOOLS[name].debian) return 'put it on PATH, or set DEBIAN_MIRROR to a mirror of Debian that apt can use';
  return conda
    ? 'conda-forge did not supply it, so put it on PATH'
    : 'install micromamba (https://mamba.readthedocs.io), and run this again';
}

const missing = wanted.filter((name) => !findTool(name));
for (const name of missing) console.error(`${name} is missing: ${adviceFor(name)}.`);
if (missing.length > 0) {
  console.error('scripts/tools.js says which versions will do.');
  process.exit(1);
}
