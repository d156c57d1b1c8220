import type { Log } from '../../base/log.js';
import type { Metrics } from '../../base/metrics.js';
import { VERSION } from '../../base/version.js';
import { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { locateCluster } from '../../store/kubernetes/client/locate-cluster.js';
import type { CLUSTER_SETTINGS } from '../settings/server-settings.js';
import type { SettingsOf } from '../settings/settings.js';
import { rightsTelemetry } from '../telemetry/rights-telemetry.js';

export async function connectCluster(
  settings: SettingsOf<typeof CLUSTER_SETTINGS>,
  log: Log,
  metrics: Metrics,
): Promise<ApiClient> {
  const connection = await locateCluster({
    kubeconfig: settings.KUBECONFIG,
    serviceAccountDir: settings.SERVICE_ACCOUNT_DIR,
    serviceHost: process.env.KUBERNETES_SERVICE_HOST,
    servicePort: process.env.KUBERNETES_SERVICE_PORT,
  });
  return new ApiClient(connection, `usher/${VERSION}`, rightsTelemetry(log, metrics));
}
