// npm run bench -- --help. docs/performance.md explains the workloads and the figures.
import os from 'node:os';
import { Command, InvalidArgumentError } from 'commander';
import { findTool } from '../scripts/tools.js';
import { OWN_CRDS, startControlPlane } from '../test/support/control-plane.js';
import { succeed } from '../test/support/processes.js';
import { agentWorkload } from './agent.js';
import { ALLOCATION_WORKLOADS, allocationWorkload } from './allocation.js';
import { clusterSetWorkload } from './cluster-set.js';
import { demandWorkload } from './demand/workload.js';
import { DISTANT_WORKLOADS, distantWorkload } from './distant.js';
import { progress } from './figures.js';
import { footprintWorkload } from './footprint.js';
import { forwardingWorkload } from './forwarding.js';
import { KUBERNETES_WORKLOADS, kubernetesWorkload } from './kubernetes.js';
import { lifecycleWorkload, pendingWorkload } from './lifecycle.js';
import { ceilingWorkload, selectorsWorkload } from './memory.js';
import { LOADS, OVERLOAD_WORKLOADS, overloadWorkload } from './overload.js';
import { reclaimingWorkload } from './reclaiming.js';
import { sidecarsWorkload } from './sidecars.js';
import { sustainedWorkload } from './sustained.js';

const IN_MEMORY = {
  ceiling: ceilingWorkload,
  selectors: selectorsWorkload,
  pending: pendingWorkload,
  'cluster-set': clusterSetWorkload,
  demand: demandWorkload,
};
const WORKLOADS = {
  ...Object.fromEntries(Object.keys(ALLOCATION_WORKLOADS).map((name) => [name, allocationWorkload])),
  ...Object.fromEntries(Object.keys(DISTANT_WORKLOADS).map((name) => [name, distantWorkload])),
  ...Object.fromEntries(Object.keys(KUBERNETES_WORKLOADS).map((name) => [name, kubernetesWorkload])),
  ...Object.fromEntries(Object.keys(OVERLOAD_WORKLOADS).map((name) => [name, overloadWorkload])),
  lifecycle: lifecycleWorkload,
  reclaiming: reclaimingWorkload,
  footprint: footprintWorkload,
  forwarding: forwardingWorkload,
  agent: agentWorkload,
  sidecars: sidecarsWorkload,
  sustained: sustainedWorkload,
  ...IN_MEMORY,
};

const checked = (parse, isValid, hint) => (text, earlier) => {
  if (!isValid(text)) throw new InvalidArgumentError(hint);
  return parse(text, earlier);
};
const workloadNames = checked(
  (text) => text.split(','),
  (text) => text.split(',').every((name) => name in WORKLOADS),
  `Choose from ${Object.keys(WORKLOADS).join(', ')}.`,
);
const labelled = checked(
  (text, earlier = []) => [...earlier, text.split(/:(.*)/s, 2)],
  (text) => /^(?!plain:|limit:|usher:)[^:]+:./.test(text),
  'It must be label:command.',
);

const options = new Command('npm run bench --')
  .option(
    '--only <workloads>',
    'with commas between them; docs/performance.md describes each',
    workloadNames,
    Object.keys(WORKLOADS),
  )
  .option(
    '--rounds <count>',
    'figures are the median of these',
    checked(Number, (text) => /^[1-9]\d*$/.test(text), 'It must be a whole number.'),
    3,
  )
  .option(
    '--compare <label:command>',
    "another allocator, run as its Pod would be; A ++ B adds one B (repeatable; needs Linux's unshare)",
    labelled,
  )
  .option('--compare-backend <label:command>', 'the same for kubernetes-*: another backend of the APIService', labelled)
  .option('--compare-sidecar <program>', "for `sidecars`: Agones' sdk-server")
  .option('--crd <file>', "CRDs in YAML or JSON, in place of the chart's (repeatable)", (file, earlier = []) => [
    ...earlier,
    file,
  ])
  .option(
    '--scale <share>',
    'shrinks fleets, calls and times, for a quick and noisy look',
    checked(Number, (text) => text >= 0.01 && text <= 1, 'It must be from 0.01 to 1.'),
    1,
  )
  .option(
    '--loads <multiples>',
    'of the limit, for `overload`',
    checked(
      (text) => text.split(',').map(Number),
      (text) => text.split(',').every((each) => each > 0),
      'They must be numbers above 0.',
    ),
    LOADS,
  )
  .option('--own-cores', 'gives the control plane half of the cores, and everything else the others (needs taskset)')
  .option('--plot <file>', 'where `demand` or `overload`, run alone, writes its SVG')
  .option('--json', 'print JSON in place of tables')
  .parse()
  .opts();

for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
const needsCluster = options.only.some((name) => !(name in IN_MEMORY));
if (needsCluster && !(findTool('etcd') && findTool('kube-apiserver'))) {
  console.error(`etcd and kube-apiserver are missing. Without them, try --only ${Object.keys(IN_MEMORY)}.`);
  process.exit(1);
}

/** As in a cluster, where neither callers nor Usher take processor time from the API server. */
async function separateCores({ apiServer, etcd }) {
  const pin = ({ pid }, cores) => succeed('taskset', ['--all-tasks', '--pid', '--cpu-list', cores, `${pid}`]);
  const count = os.cpus().length;
  const half = Math.floor(count / 2);
  for (const child of [apiServer, etcd]) await pin(child, `0-${half - 1}`);
  await pin(process, `${half}-${count - 1}`);
}

progress(`Node ${process.versions.node} on ${os.availableParallelism()} cores of ${os.cpus()[0].model}`);
const crdFiles = options.crd ?? OWN_CRDS;
const report = {};
for (const name of options.only) {
  // A control plane for each, so that no workload inherits another's servers or heap.
  const cluster = name in IN_MEMORY ? undefined : await startControlPlane(crdFiles);
  if (cluster && options.ownCores) await separateCores(cluster);
  const scaled = (count) => Math.ceil(count * options.scale);
  const rows = await WORKLOADS[name](name, {
    cluster,
    crdFiles,
    scaled,
    rounds: options.rounds,
    plot: options.plot,
    sidecar: options.compareSidecar,
    loads: options.loads,
    allocators: [['usher'], ...(options.compare ?? [])],
    backends: [['usher'], ...(options.compareBackend ?? [])],
  });
  await cluster?.stop();
  report[name] = JSON.parse(
    JSON.stringify(rows, (_key, value) => (typeof value === 'number' ? Number(value.toFixed(2)) : value)),
  );
  if (options.json) continue;
  console.log(`\n${name}`);
  console.table(report[name]);
}
if (options.json) console.log(JSON.stringify(report));
process.exit(0);
