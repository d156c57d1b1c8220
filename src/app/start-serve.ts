import { createLog } from '../base/log.js';
import { Metrics } from '../base/metrics.js';
import type { Running } from '../base/teardown.js';
import { VERSION } from '../base/version.js';
import { ClusterId } from '../store/kubernetes/cluster-id.js';
import { KubernetesStore } from '../store/kubernetes/kubernetes-store.js';
import { connectCluster } from './parts/connect-cluster.js';
import { extraPortsOf } from './parts/extra-ports.js';
import { startServer } from './parts/server.js';
import { UNUSED_SETTINGS, type ServeSettings } from './settings/server-settings.js';
import { allocationApiTelemetry } from './telemetry/allocation-api-telemetry.js';
import { WarmUp } from './warm-up/warm-up.js';

/** `usher serve`: the allocator on a Kubernetes cluster. */
export async function startServe(settings: ServeSettings): Promise<Running> {
  const log = createLog(settings.LOG_LEVEL);
  const metrics = new Metrics();
  const api = await connectCluster(settings, log, metrics);
  const namespaces = settings.NAMESPACES ?? [];
  const timeouts = { eachMs: settings.REMOTE_ALLOCATION_TIMEOUT, totalMs: settings.TOTAL_REMOTE_ALLOCATION_TIMEOUT };
  const multiCluster = settings.DISABLE_MULTI_CLUSTER
    ? 'DISABLE_MULTI_CLUSTER is set (in the chart, allocator.multiCluster.enabled turns it on)'
    : { api, timeouts };
  const id = new ClusterId(api);
  const home = () => ({ name: settings.CLUSTER_NAME ?? `cluster-${id.value || id.fallback}`, id: id.value });
  const warmUp = new WarmUp(settings.WARM_UP, log);
  const server = await startServer({
    warmUp,
    settings,
    sizesFleets: settings.AUTOSCALER_PORT >= 0,
    extraPorts: (running) => extraPortsOf({ settings, api, log, metrics }, running),
    home,
    store: new KubernetesStore(api),
    namespaces,
    multiCluster,
    log,
    metrics,
  });

  const { POD_NAME: pod, POD_NAMESPACE: podNamespace } = settings;
  log.info({ version: VERSION, pod, podNamespace, ports: server.ports, namespaces }, 'listening');
  void warmUp.run();
  void id.learn(server.isSynced).then(() => {
    if (id.value) log.info({ cluster: home().name, id: id.value }, 'identified the cluster');
  });
  const given = Object.entries(settings).flatMap(([name, value]) => (name in UNUSED_SETTINGS && value ? [name] : []));
  const unused = new Set([...given, ...Object.keys(process.env).filter((name) => name.startsWith('STACKDRIVER_'))]);
  if (unused.size > 0) log.info({ settings: [...unused] }, 'these Agones settings are accepted and unused');
  const stopAsking = allocationApiTelemetry(api, log, metrics);
  return {
    stop() {
      warmUp.stop();
      return server.stop().finally(id.stop.bind(id)).finally(stopAsking);
    },
  };
}
