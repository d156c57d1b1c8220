// What forwarding adds: one caller takes turns between a local call and one that goes to a second control plane.
import { startControlPlane } from '../test/support/control-plane.js';
import { addPolicy, policiesPath, putClientSecret } from '../test/support/policies.js';
import { WARM_UP, WHOLE } from './allocation.js';
import { startAllocator } from './allocators.js';
import { median, progress, summarise } from './figures.js';
import { resetFleet } from './fleets.js';
import { allocationBody, drive } from './load.js';

const PAIRS = 100;

async function measure(home, far, command, pairs) {
  const namespace = 'forwarding';
  for (const cluster of [home, far]) await resetFleet(cluster, 'default', 2000);
  const peer = await startAllocator(far, command);
  await home.namespace(namespace);
  await putClientSecret(home, namespace, 'far', far.pki.client);
  await addPolicy(home, namespace, {
    name: 'far',
    namespace: 'default',
    secretName: 'far',
    allocationEndpoints: [peer.address],
  });
  const entry = await startAllocator(home, command);

  const bodies = [{ namespace: 'default' }, { namespace, multiClusterSetting: { enabled: true } }].map((json) =>
    allocationBody({ ...WHOLE, ...json }),
  );
  for (const body of bodies) await drive(WARM_UP, () => entry.allocate(body));
  const latencies = [[], []];
  const { figures } = await drive({ calls: 2 * pairs, callers: 1, pauseMs: 20 }, async (index) => {
    const sent = performance.now();
    const reply = await entry.allocate(bodies[index % 2]);
    latencies[index % 2].push(performance.now() - sent);
    return reply;
  });
  await Promise.all([entry.stop(), peer.stop()]);
  await home.must('DELETE', policiesPath(namespace, 'far'));
  const [local, forwarded] = latencies.map(median);
  return {
    'forwarded to local': forwarded / local,
    'local p50 ms': local,
    'forwarded p50 ms': forwarded,
    failed: figures.failed,
  };
}

export async function forwardingWorkload(name, { cluster, crdFiles, allocators, rounds, scaled }) {
  const far = await startControlPlane(crdFiles);
  const results = {};
  for (let round = 1; round <= rounds; round++) {
    for (const [label, command] of allocators) {
      progress(`${name}: round ${round} of ${rounds}, ${label}`);
      (results[label] ??= []).push(await measure(cluster, far, command, scaled(PAIRS)));
    }
  }
  await far.stop();
  return Object.fromEntries(Object.entries(results).map(([label, all]) => [label, summarise(all)]));
}
