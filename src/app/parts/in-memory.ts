import { randomBytes } from 'node:crypto';
import { Metrics } from '../../base/metrics.js';
import type { MemoryCluster } from '../../store/memory/memory-cluster.js';
import { MemoryStore } from '../../store/memory/memory-store.js';
import { startServer, type RunningServer, type ServerParts } from './server.js';

/** The allocator of `usher dev` and of the testing kit. */
export async function startInMemory(
  cluster: MemoryCluster,
  parts: Pick<ServerParts, 'settings' | 'log' | 'intercept' | 'sizesFleets'>,
): Promise<RunningServer & { readonly clusterName: string }> {
  // Each run has servers and keys of its own.
  const id = randomBytes(3).toString('hex');
  const clusterName = parts.settings.CLUSTER_NAME ?? `dev-${id}`;
  const server = await startServer({
    ...parts,
    home: () => ({ name: clusterName, id }),
    metrics: new Metrics(),
    store: new MemoryStore(cluster),
    namespaces: [],
    multiCluster: 'an in-memory fleet has no allocation policies',
    hasOwnGames: true,
    standsInForKubernetes: true,
  });
  return { ...server, clusterName };
}
