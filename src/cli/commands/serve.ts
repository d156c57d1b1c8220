import { setFlagsFromString } from 'node:v8';
import type { Command } from 'commander';
import { SERVE_SETTINGS, UNUSED_SETTINGS } from '../../app/settings/server-settings.js';
import { VERSION } from '../../base/version.js';
import { addSettings } from '../flags/flags.js';
import { stopOnSignal } from '../signals.js';

/**
 * Node 20 has only the expensive optimising compiler. At its default threshold, compiling takes as much CPU as the
 * calls do during a new replica's first few thousand. Hot code is still optimised, but later and spread out.
 */
function deferOptimisation(): void {
  if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=1000000');
}

export function serveCommand(command: Command): void {
  const readSettings = addSettings(command.description('Run the allocator on a Kubernetes cluster'), SERVE_SETTINGS);
  command.action(async () => {
    const settings = readSettings();
    deferOptimisation();
    const { connectCluster } = await import('../../app/parts/connect-cluster.js');
    const { derivedClusterName } = await import('../../store/kubernetes/client/locate-cluster.js');
    const { KubernetesStore } = await import('../../store/kubernetes/kubernetes-store.js');
    const { createLog } = await import('../../base/log.js');
    const { Metrics } = await import('../../base/metrics.js');
    const { startServer } = await import('../../app/parts/server.js');

    const log = createLog(settings.LOG_LEVEL);
    const metrics = new Metrics();
    const api = await connectCluster(settings, log, metrics);
    const namespaces = settings.NAMESPACES ?? [];
    const timeouts = { eachMs: settings.REMOTE_ALLOCATION_TIMEOUT, totalMs: settings.TOTAL_REMOTE_ALLOCATION_TIMEOUT };
    const multiCluster = settings.DISABLE_MULTI_CLUSTER
      ? 'DISABLE_MULTI_CLUSTER is set (in the chart, allocator.multiCluster.enabled turns it on)'
      : { api, timeouts, dnsServers: settings.PEER_DNS_SERVERS };
    const clusterName = settings.CLUSTER_NAME ?? derivedClusterName(api.connection);
    const server = await startServer({
      settings,
      clusterName,
      store: new KubernetesStore(api),
      namespaces,
      multiCluster,
      log,
      metrics,
    });
    stopOnSignal(() => server.stop());

    const { POD_NAME: pod, POD_NAMESPACE: podNamespace } = settings;
    log.info(
      { version: VERSION, cluster: clusterName, pod, podNamespace, ports: server.ports, namespaces },
      'listening',
    );
    const given = Object.entries(settings).flatMap(([name, value]) => (name in UNUSED_SETTINGS && value ? [name] : []));
    const unused = new Set([...given, ...Object.keys(process.env).filter((name) => name.startsWith('STACKDRIVER_'))]);
    if (unused.size > 0) log.info({ settings: [...unused] }, 'these Agones settings are accepted and unused');
  });
}
