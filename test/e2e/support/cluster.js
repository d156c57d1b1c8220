// The cluster under test, through kubectl and Helm.
import path from 'node:path';
import { findTool } from '../../../scripts/tools.js';
import { CHART } from '../../support/helm.js';
import { launch, run, succeed, until, untilRunning, writeFiles } from '../../support/processes.js';

/** The flags of main.js. */
export const flags = JSON.parse(process.env.USHER_E2E);
export const imageOf = (name) => `${flags.registry}/${name}:${flags.tag}`;

const inContext = (flag, args) => (flags.context ? [flag, flags.context, ...args] : args);
const kubectlCommand = (args) => [findTool('kubectl'), inContext('--context', args)];

export const kubectl = (...args) => succeed(...kubectlCommand(args));
export const tryKubectl = (...args) => run(...kubectlCommand(args));
export const helmWith = (tool, ...args) => succeed(findTool(tool), inContext('--kube-context', args));
export const helm = (...args) => helmWith('helm', ...args);

/** Slower than `until`, because each look starts kubectl. */
export const eventually = (what, check, seconds = 180) => until(what, check, seconds, 1000);

export const get = async (...args) => JSON.parse(await kubectl('get', ...args, '--output=json'));
export const list = async (namespace, ...args) => (await get('-n', namespace, ...args)).items;

export const apply = (namespace, ...items) =>
  succeed(...kubectlCommand(['apply', '--server-side', '-n', namespace, '-f', '-']), {
    input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
  });

export const SUITE_LABEL = 'usher.dev/e2e';

/** Fails if it exists, so that the suite never takes over, and later deletes, what is not its own. */
export async function createNamespace(name, { isRestricted = false } = {}) {
  await kubectl('create', 'namespace', name);
  const level = isRestricted ? 'restricted' : 'privileged';
  await kubectl('label', 'namespace', name, `${SUITE_LABEL}=true`, `pod-security.kubernetes.io/enforce=${level}`);
  await eventually('its ServiceAccount', async () => (await list(name, 'serviceaccounts')).length > 0);
  return name;
}

export const valuesFile = (values) => path.join(writeFiles({ 'values.json': JSON.stringify(values) }), 'values.json');

/** Installs the chart as the release "usher", and resolves to Helm's notes. Requests are small, to fit on two cores. */
export function installUsher(namespace, { allocator, ...values } = {}, tool = 'helm') {
  const file = valuesFile({
    image: { repository: `${flags.registry}/usher`, tag: flags.tag },
    allocator: { resources: { requests: { cpu: '40m', memory: '128Mi' } }, ...allocator },
    ...values,
  });
  return helmWith(tool, 'install', 'usher', CHART, '-n', namespace, '--values', file);
}

/** Games go first, because only the Agones controller can remove their finalizers. */
export async function removeNamespace(namespace) {
  await tryKubectl('delete', 'fleets', '--all', '-n', namespace);
  await tryKubectl('delete', 'gameservers', '--all', '-n', namespace, '--timeout=120s');
  await helm('uninstall', 'usher', '-n', namespace, '--ignore-not-found');
  await kubectl('delete', 'namespace', namespace, '--wait=false');
  await kubectl('delete', 'pods', '--all', '-n', namespace, '--grace-period=1', '--timeout=120s');
}

export const isReady = ({ metadata, status }) =>
  !metadata.deletionTimestamp && status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');

export const containersOf = ({ status }) => [
  ...(status.initContainerStatuses ?? []),
  ...(status.containerStatuses ?? []),
];
export const restartsOf = (pods) => pods.flatMap(containersOf).reduce((sum, each) => sum + each.restartCount, 0);

export const readyPods = (namespace, selector, count) =>
  eventually(`${count} ready Pods with ${selector} in ${namespace}`, async () => {
    const pods = (await list(namespace, 'pods', '-l', selector)).filter(isReady);
    return pods.length === count && pods;
  });

export const ALLOCATORS = 'app.kubernetes.io/component=allocator';
export const AGENTS = 'app.kubernetes.io/component=agent';

export async function readSecret(namespace, name) {
  const { data } = await get('-n', namespace, 'secret', name);
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]));
}

/** Resolves to a loopback address that leads to a Pod's port. */
export async function portForward(namespace, target, port) {
  const child = launch(...kubectlCommand(['port-forward', '-n', namespace, '--address=127.0.0.1', target, `:${port}`]));
  return untilRunning(child, 'the forwarded port', () => /127\.0\.0\.1:\d+/.exec(child.output())?.[0]);
}

/** Follows a Pod's log. Resolves to a function that gives the whole of it, once the container has ended. */
export async function followLog(namespace, pod) {
  const child = launch(...kubectlCommand(['logs', '--follow', '-n', namespace, pod]));
  await until('a log line', child.output);
  return () => child.exited.then(child.output);
}
