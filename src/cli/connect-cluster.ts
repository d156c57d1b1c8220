import { ApiClient } from '../kubernetes/api-client.js';
import { locateCluster } from '../kubernetes/credentials.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/registry.js';
import { rightsTelemetry } from '../telemetry/rights-telemetry.js';
import type { CLUSTER_SETTINGS } from './server-settings.js';
import type { SettingsOf } from './settings.js';
import { VERSION } from './version.js';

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
