// Runs the end-to-end suite, on a cluster that is named or on a local node that it starts.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { Command, Option } from 'commander';
import { VERSION } from '../../dist/base/version.js';
import { ROOT } from '../support/processes.js';

const asTyped = (file) => path.resolve(process.env.INIT_CWD ?? '', file);

const program = new Command('npm run test:e2e --')
  .description('Run Usher in real Pods. CONTRIBUTING.md says what is needed.')
  .argument('[files...]', 'run only the test files with one of these in their name')
  .option('--context <name>', 'the kubeconfig context of a disposable cluster; without it, a local node is started')
  .addOption(new Option('--registry <prefix>', 'where the cluster finds every image').default('example.com'))
  .option('--tag <tag>', 'of the images usher and usher-relay', VERSION)
  .option('--released-tag <tag>', 'of an image usher built from the last release, to test upgrades from it')
  .option('--agones-chart <dir>', 'install Agones from this chart, and run beside its controller', asTyped)
  .option('--agones-sidecar', "keep Agones' own sidecar in place of the relay, for comparison")
  .option('--enforces-policies', 'the cluster enforces NetworkPolicies, so test those too')
  .option('--go-image <image>', 'an image of test/e2e/go-matchmaker, to put grpc-go through the rollouts too')
  .addOption(new Option('--load <dir>', 'image archives (*.tar) for the local node').conflicts('context'))
  .addOption(new Option('--keep', 'leave the local node running afterwards').conflicts('context'))
  .addOption(
    new Option('--cluster-set', 'run the tests of a cluster set, on two local nodes').conflicts(['context', 'keep']),
  )
  .parse();
const flags = program.opts();

async function execute(command, ...args) {
  const env = { ...process.env, USHER_E2E: JSON.stringify(flags), USHER_LOAD: flags.load && asTyped(flags.load) };
  const [code] = await once(spawn(command, args, { cwd: ROOT, env, stdio: 'inherit' }), 'close');
  if (code !== 0) process.exitCode = 1;
  return code === 0;
}

const script = (name) => path.join(import.meta.dirname, 'local-node', `${name}.sh`);
const vitest = [
  process.execPath,
  'node_modules/vitest/vitest.mjs',
  'run',
  `--config=test/e2e/${flags.clusterSet ? 'cluster-set/' : ''}vitest.config.js`,
  ...program.args,
];

async function onLocalNode() {
  const dir = flags.load && asTyped(flags.load);
  const archives = (dir ? fs.readdirSync(dir) : []).filter((name) => name.endsWith('.tar'));
  if (!(await execute(script('prepare'), flags.tag))) return;
  if (!(await execute(process.execPath, 'scripts/install-tools.js', 'helm3'))) return;
  // Ctrl-C ends the children, and the node must still be stopped.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => {});
  if (flags.clusterSet) return void (await execute(script('cluster-set'), 'eu,us', ...vitest));
  if (await execute(script('up'), ...archives.map((name) => path.join(dir, name)))) {
    await execute(script('enter'), ...vitest);
  }
  if (flags.keep) console.log(`The node is still up. Use ${script('enter')}, and then ${script('down')}.`);
  else await execute(script('down'));
}

if (flags.clusterSet && !flags.goImage) program.error('--cluster-set needs --go-image.');
if (flags.agonesSidecar && !flags.agonesChart) program.error('--agones-sidecar needs --agones-chart.');
if (flags.agonesChart && !fs.existsSync(path.join(flags.agonesChart, 'Chart.yaml'))) {
  program.error(`--agones-chart: ${flags.agonesChart} has no Chart.yaml.`);
}
if (flags.load && !fs.existsSync(asTyped(flags.load))) program.error(`--load: ${flags.load} does not exist.`);

if (flags.context) {
  if (await execute(process.execPath, 'scripts/install-tools.js', 'kubectl', 'helm', 'helm3')) await execute(...vitest);
} else if (process.platform !== 'linux' || process.getuid() !== 0) {
  program.error('Name a cluster with --context. The local node needs root on Linux.');
} else if (flags.registry !== 'example.com') {
  program.error('--registry needs --context. The local node names its images example.com/NAME.');
} else await onLocalNode();
