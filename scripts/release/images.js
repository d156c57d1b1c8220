// The images, for every system under one name. They hold only JavaScript, so crane can add that to each system's base
// with no container engine. Their settings are the Dockerfile's.
import { createHash } from 'node:crypto';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { findTool } from '../tools.js';
import { ROOT, run } from './shell.js';

const LINUX = ['linux/amd64', 'linux/arm64'];
const STAGES = { usher: 'usher', 'usher-relay': 'relay' };
const crane = (...args) => run(findTool('crane'), args);

/** Each stage's base, variables, user, entry point and arguments. */
export function dockerStages() {
  const stages = {};
  const defaults = {};
  let stage;
  for (const line of readFileSync(path.join(ROOT, 'Dockerfile'), 'utf8').split('\n')) {
    const [instruction, ...words] = line.split(' ');
    const pairs = () => words.map((word) => word.replace(/\$(\w+)/g, (all, name) => defaults[name] ?? all).split('='));
    if (instruction === 'FROM')
      stage = stages[words[2]] = structuredClone(stages[words[0]] ?? { base: words[0], env: {} });
    else if (instruction === 'ARG') Object.assign(defaults, Object.fromEntries(pairs()));
    else if (instruction === 'ENV') Object.assign(stage.env, Object.fromEntries(pairs()));
    else if (instruction === 'USER') [stage.user] = words;
    else if (['ENTRYPOINT', 'CMD'].includes(instruction))
      stage[instruction.toLowerCase()] = JSON.parse(words.join(' '));
  }
  return stages;
}

function forWindows({ entrypoint, cmd, env: { AGENT_HOST, ...env } }) {
  delete env.PATH;
  const args = entrypoint[0] === 'node' ? entrypoint.slice(1) : ['/app/dist/cli/main.js'];
  // A Windows Pod has no search domain that could complete the name.
  const host = AGENT_HOST && { AGENT_HOST: `${AGENT_HOST}.cluster.local` };
  return {
    entrypoint: ['C:\\app\\node.exe', ...args.map((each) => each.replace(/^\//, 'C:/'))],
    cmd,
    env: { ...env, ...host },
    user: 'ContainerUser',
  };
}

const variableOf = (base, platform, name) =>
  JSON.parse(crane('config', '--platform', platform, base))
    .config.Env?.find((each) => each.startsWith(`${name}=`))
    ?.slice(name.length + 1);

/** The version of the Linux images, from its makers, checked against their list. */
async function downloadNode(version, file) {
  const get = async (name) => {
    const reply = await fetch(`https://nodejs.org/dist/v${version}/${name}`);
    if (!reply.ok) throw new Error(`${reply.url}: ${reply.status}`);
    return Buffer.from(await reply.arrayBuffer());
  };
  const [program, sums] = await Promise.all([get('win-x64/node.exe'), get('SHASUMS256.txt')]);
  if (!sums.includes(`${createHash('sha256').update(program).digest('hex')}  win-x64/node.exe`))
    throw new Error('node.exe has the wrong checksum');
  writeFileSync(file, program);
}

async function layerFor(system, { work, linuxBase, windowsNode }) {
  const [root, archive] = [path.join(work, system), path.join(work, `${system}.tar`)];
  mkdirSync(root);
  run(process.execPath, ['scripts/image-files.js', path.join(root, 'app'), system]);
  const node = path.join(root, 'app/node.exe');
  if (system === 'windows' && windowsNode) copyFileSync(windowsNode, node);
  else if (system === 'windows') await downloadNode(variableOf(linuxBase, LINUX[0], 'NODE_VERSION'), node);
  run('tar', [
    '--create',
    '--file',
    archive,
    '--sort=name',
    '--mtime=@0',
    '--owner=0',
    '--group=0',
    '--mode=a+rX',
    '--directory',
    root,
    'app',
  ]);
  return archive;
}

/** Pushes them, and returns each one's name with its digest. */
export async function pushImages(order) {
  const { registry, version, linuxBase, windowsBase } = order;
  const layers = { linux: await layerFor('linux', order), windows: await layerFor('windows', order) };
  const targets = [
    ...LINUX.map((platform) => [platform, linuxBase]),
    ...windowsBase.map((base) => ['windows/amd64', base]),
  ];
  return Object.entries(STAGES).map(([name, stageName]) => {
    const [repository, stage] = [`${registry}/${name}`, dockerStages()[stageName]];
    const images = targets.map(([platform, base]) => {
      const [system] = platform.split('/');
      const { entrypoint, cmd, env, user } = system === 'windows' ? forWindows(stage) : stage;
      const variables = Object.entries(env).map(
        ([key, value]) => `--env=${key}=${value.replace('$PATH', () => variableOf(base, platform, 'PATH'))}`,
      );
      const settings = [
        `--entrypoint=${entrypoint}`,
        ...(cmd.length > 0 ? [`--cmd=${cmd}`] : []),
        `--user=${user}`,
        '--workdir=/app',
        ...variables,
      ];
      // With a digest for a name, no tag but the version's appears in the registry.
      return crane(
        'mutate',
        '--platform',
        platform,
        base,
        '--append',
        layers[system],
        ...settings,
        '--repo',
        repository,
      );
    });
    crane(
      'index',
      'append',
      '--docker-empty-base',
      ...images.map((each) => `--manifest=${each}`),
      '--tag',
      `${repository}:${version}`,
    );
    return `${repository}:${version}@${crane('digest', `${repository}:${version}`)}`;
  });
}
