import { usher } from '../../support/replica.js';
import { ALLOCATORS, createNamespace, flags, installUsher, readyPods, removeNamespace } from './cluster.js';
import { addLobbies } from './matchmakers.js';

/** A namespace under the `restricted` Pod security level, with lobbies, that is removed after the test. */
export async function lobbyNamespace(name, { onTestFinished }) {
  const namespace = await createNamespace(`usher-e2e-${name}`, { isRestricted: true });
  onTestFinished(() => removeNamespace(namespace), 300_000);
  await addLobbies(namespace);
  return namespace;
}

/** Installs the chart behind a headless Service, and waits for its Pods. */
export async function installHeadless(namespace, { replicas = 3, ...allocator } = {}) {
  const notes = await installUsher(namespace, {
    // With several installs on two cores, watching each other's servers would be most of the load.
    allocator: { replicas, namespaces: [namespace], service: { clusterIP: 'None' }, ...allocator },
  });
  return { notes, pods: await readyPods(namespace, ALLOCATORS, replicas) };
}

/** Resolves to the checks of `usher check` that pass whole, and to its errors. */
export async function checkInstall(namespace, contexts = [flags.context ?? []].flat()) {
  const { stdout } = await usher([
    'check',
    '--json',
    '--installation',
    namespace,
    ...contexts.flatMap((name) => ['--context', name]),
  ]);
  const { findings } = JSON.parse(stdout);
  const failing = findings.filter(({ status }) => status !== 'ok');
  return {
    passed: findings.map(({ check }) => check).filter((name) => failing.every(({ check }) => check !== name)),
    errors: failing.filter(({ status }) => status !== 'warning'),
  };
}
