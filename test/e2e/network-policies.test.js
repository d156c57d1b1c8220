// Who gets through the chart's NetworkPolicies, where the cluster enforces them.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { CHART } from '../support/helm.js';
import { createPki } from '../support/pki.js';
import { base64 } from '../support/policies.js';
import {
  AGENTS,
  ALLOCATORS,
  apply,
  createNamespace,
  flags,
  helm,
  imageOf,
  installUsher,
  kubectl,
  readyPods,
  removeNamespace,
  valuesFile,
} from './support/cluster.js';
import { AGENT_NAMESPACE } from './support/games.js';

const NAMESPACE = 'usher-e2e-policies';
const PORTS = { api: 8443, apiService: 8444, webhook: 8445, demand: 8446, peers: 8447, metrics: 8080 };
const CALLERS = {
  stranger: {},
  matchmaker: { role: 'matchmaker' },
  prometheus: { role: 'prometheus' },
  controller: { 'agones.dev/role': 'controller' },
  game: { 'agones.dev/role': 'gameserver' },
};
const labelled = (caller) => ({ podSelector: { matchLabels: CALLERS[caller] } });

/** Runs in a Pod. */
async function printOpenPorts(net, host, ports) {
  const isOpen = (port) =>
    new Promise((resolve) => {
      net
        .connect({ host, port, timeout: 2000 }, () => resolve(true))
        .on('error', () => resolve(false))
        .on('timeout', () => resolve(false));
    });
  const open = await Promise.all(
    Object.entries(ports).map(async ([name, port]) => ((await isOpen(port)) ? [name] : [])),
  );
  console.log(open.flat().join(' '));
  process.exit(0);
}

/** The ports of a Pod that each caller can connect to. */
async function openTo({ status }, ports) {
  const open = {};
  const script = `(${printOpenPorts})(require('node:net'), ...${JSON.stringify([status.podIP, ports])})`;
  for (const caller of Object.keys(CALLERS))
    open[caller] = (await kubectl('exec', '-n', NAMESPACE, caller, '--', 'node', '--eval', script)).trim();
  return open;
}

const toAll = (ports) => Object.fromEntries(Object.keys(CALLERS).map((caller) => [caller, ports]));
const SOON = { timeout: 90_000, interval: 2000 };

if (!flags.enforcesPolicies) console.warn('Skipped: NetworkPolicies. They need --enforces-policies.');

// Each test goes on from the one before.
describe.runIf(flags.enforcesPolicies)('NetworkPolicies', () => {
  const allocatorPorts = async () => openTo((await readyPods(NAMESPACE, ALLOCATORS, 1))[0], PORTS);
  const upgrade = (values) =>
    helm('upgrade', 'usher', CHART, '-n', NAMESPACE, '--reuse-values', '--values', valuesFile(values));
  const ownPolicy = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata: { name: 'own' } };

  beforeAll(async () => {
    await createNamespace(NAMESPACE);
    const containers = [{ name: 'caller', image: imageOf('usher'), command: ['sleep', '1800'] }];
    const pod = ([name, labels]) => ({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name, labels },
      spec: { containers },
    });
    const { ca } = createPki();
    const root = { metadata: { name: 'root' }, data: { 'tls.crt': base64(ca.cert), 'tls.key': base64(ca.key) } };
    await apply(NAMESPACE, { apiVersion: 'v1', kind: 'Secret', ...root }, ...Object.entries(CALLERS).map(pod));
    await kubectl('wait', '-n', NAMESPACE, 'pods', '--all', '--for=condition=Ready', '--timeout=2m');
    await installUsher(NAMESPACE, {
      allocator: {
        replicas: 1,
        minReadySeconds: 0,
        service: { clusterIP: 'None' },
        tls: { existingCASecret: 'root' },
        clusterSet: { addresses: [`usher-allocator.${NAMESPACE}.svc.cluster.local`], peerPort: PORTS.peers },
        fleetAutoscaler: { enabled: true, agonesNamespace: NAMESPACE },
      },
    });
  });
  afterAll(() => removeNamespace(NAMESPACE));

  it('close nothing for the webhook', async () => {
    expect(await allocatorPorts()).toEqual(toAll('api webhook demand peers metrics'));
  });

  it("open nothing that the user's own had closed", async () => {
    const ingress = [{ ports: [{ port: PORTS.api }], from: [labelled('matchmaker')] }];
    await apply(NAMESPACE, { ...ownPolicy, spec: { podSelector: {}, policyTypes: ['Ingress'], ingress } });
    await expect.poll(allocatorPorts, SOON).toEqual({ ...toAll(''), matchmaker: 'api' });
    await kubectl('delete', '-n', NAMESPACE, 'networkpolicy', ownPolicy.metadata.name);
  });

  it("admit each caller to its own port, and another cluster's range to the peers' alone", async () => {
    const clusterSetFrom = [{ ipBlock: { cidr: '10.0.0.0/8' } }];
    await upgrade({
      allocator: { networkPolicy: { enabled: true, from: [labelled('matchmaker')], clusterSetFrom } },
      monitoring: { from: [labelled('prometheus')] },
    });
    await expect.poll(allocatorPorts, SOON).toEqual({
      ...toAll('peers'),
      matchmaker: 'api peers',
      prometheus: 'peers metrics',
      controller: 'webhook peers',
    });
  });

  it('admit only games to the agent', async () => {
    const [agent] = await readyPods(AGENT_NAMESPACE, AGENTS, 1);
    expect(await openTo(agent, { grpc: 9357, rest: 9358, metrics: 8080 })).toEqual({ ...toAll(''), game: 'grpc rest' });
  });
});
