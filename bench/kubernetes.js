// GameServerAllocations through the API server's aggregator, beside Usher's gRPC in the same run.
import http2 from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  allocationObject,
  allocationsPath,
  BACKEND_NAME,
  readerRole,
  registerBackend,
  unregisterBackend,
} from '../test/support/api-service.js';
import { AGGREGATOR, AGONES_ROLE } from '../test/support/control-plane.js';
import { send } from '../test/support/http.js';
import { tlsFiles } from '../test/support/pki.js';
import { freePort, times, untilRunning, writeFiles } from '../test/support/processes.js';
import { ALLOCATION_WORKLOADS, audit, collectGarbage, measureAllocator, shrunk, writeCounts } from './allocation.js';
import { launchAllocator, launchCompanions } from './allocators.js';
import { cpuMs, progress, sum, summarise } from './figures.js';
import { ARENA, resetFleet } from './fleets.js';
import { drive } from './load.js';

export const KUBERNETES_WORKLOADS = {
  'kubernetes-idle': ALLOCATION_WORKLOADS.idle,
  'kubernetes-replicas': ALLOCATION_WORKLOADS.replicas,
};

const BODY = JSON.stringify(allocationObject({ selectors: [{ matchLabels: ARENA }] }));

async function startBackend(cluster, command) {
  const port = await freePort();
  const pair = cluster.pki.issueServer([BACKEND_NAME, '127.0.0.1']);
  const dir = writeFiles({ ...tlsFiles(pair), 'server.crt': pair.cert, 'server.key': pair.key });
  const forAgones = { WEBHOOK_PORT: port, CLOUD_PRODUCT: 'generic' };
  const env = { APISERVICE_PORT: port, CONTROL_PLANE_TLS_DIR: dir, ...forAgones };
  const { child } = await launchAllocator(cluster, command, cluster.port, env);
  const call = {
    ...cluster.aggregatorPki.issueClient(AGGREGATOR),
    ca: cluster.pki.ca.cert,
    headers: { 'x-remote-user': 'benchmark', 'content-type': 'application/json' },
    body: BODY,
  };
  const isServing = async () =>
    (await send(`https://127.0.0.1:${port}${allocationsPath('warm-up')}`, call)).status === 201;
  await untilRunning(child, command ?? 'usher serve', isServing, 300);
  return { child, port };
}

/** They go straight into etcd, because the API server refuses an endpoint on loopback. */
async function putEndpoints(cluster, ports) {
  for (const [index, port] of ports.entries()) {
    const name = `backend-${index}`;
    const slice = {
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { name, namespace: 'default', labels: { 'kubernetes.io/service-name': 'backend' } },
      addressType: 'IPv4',
      endpoints: [{ addresses: ['127.0.0.1'], conditions: { ready: true } }],
      ports: [{ name: 'https', port, protocol: 'TCP' }],
    };
    await cluster.stored.put([[`/registry/endpointslices/default/${name}`, slice]]);
  }
}

/** Resolves to the object's status if a server was allocated. */
const create = (session, token, namespace) =>
  new Promise((resolve) => {
    const chunks = [];
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    session
      .request({ ':method': 'POST', ':path': allocationsPath(namespace), ...headers })
      .on('data', (chunk) => chunks.push(chunk))
      .on('error', () => {})
      .on('close', () => {
        const text = Buffer.concat(chunks).toString();
        resolve(text.includes('"state":"Allocated"') && text);
      })
      .end(BODY);
  });

async function measureBackend(cluster, workload, commands, token) {
  const { command, companions } = await launchCompanions(cluster, commands);
  const backends = await Promise.all(times(workload.shares.length, () => startBackend(cluster, command)));
  const children = [...backends, ...companions].map(({ child }) => child);
  await putEndpoints(
    cluster,
    backends.map(({ port }) => port),
  );
  await registerBackend(cluster, 443, { ports: [{ name: 'https', port: 443 }] });
  const session = http2.connect(`https://127.0.0.1:${cluster.port}`, { ca: cluster.pki.ca.cert });
  await drive(workload.warmUp, () => create(session, token, 'warm-up'));
  await collectGarbage(cluster);
  await sleep(1000);

  const before = { ...(await writeCounts(cluster)), cpuMs: sum(children.map(cpuMs)) };
  const { figures, succeeded } = await drive(workload, () => create(session, token, 'default'));
  const cost = { 'CPU ms/grant': (sum(children.map(cpuMs)) - before.cpuMs) / succeeded.length };
  session.destroy();
  await unregisterBackend(cluster);
  await Promise.all(children.map((child) => child.stop()));
  const { writes, conflicts } = await writeCounts(cluster);
  return {
    ...figures,
    conflicts: conflicts - before.conflicts,
    writes: writes - before.writes,
    ...(await audit(
      cluster,
      'default',
      workload,
      succeeded.map((text) => JSON.parse(text).status),
    )),
    ...cost,
  };
}

export async function kubernetesWorkload(name, { cluster, backends, rounds, scaled }) {
  const workload = shrunk(KUBERNETES_WORKLOADS[name], scaled);
  // There is no kube-proxy here, so the aggregator must choose a replica for each call.
  await cluster.apiServer.stop();
  await cluster.startApiServer(['--enable-aggregator-routing']);
  cluster.sharedToken = cluster.account(AGONES_ROLE, await readerRole(cluster));
  const rules = [{ apiGroups: ['allocation.agones.dev'], resources: ['gameserverallocations'], verbs: ['create'] }];
  const token = await cluster.account({ rules });

  const runs = [
    ['usher, gRPC', () => measureAllocator(cluster, workload)],
    ...backends.map(([label, command]) => [label, () => measureBackend(cluster, workload, command, token)]),
  ];
  const results = {};
  for (let round = 1; round <= rounds; round++) {
    for (const [label, measure] of runs) {
      progress(`${name}: round ${round} of ${rounds}, ${label}`);
      await resetFleet(cluster, 'warm-up', scaled(1000));
      await resetFleet(cluster, 'default', scaled(workload.servers));
      (results[label] ??= []).push(await measure());
    }
  }
  return Object.fromEntries(Object.entries(results).map(([label, all]) => [label, summarise(all)]));
}
