import type { Log } from '../../base/log.js';
import type { Metrics } from '../../base/metrics.js';
import type { Autoscaler } from '../../demand/autoscaler.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import type { ServeSettings } from '../settings/server-settings.js';
import { webhookTelemetry } from '../telemetry/demand-telemetry.js';
import { apiServicePort } from './api-service.js';
import { demandPort, webhookPort } from './autoscaler-ports.js';
import type { ExtraPort } from './extra-port.js';

/** What the server gives to its extra ports. */
export interface ServerForPorts extends Omit<Parameters<typeof apiServicePort>[2], 'certificate'> {
  readonly autoscaler: Autoscaler | undefined;
  /** Also while it is stopping. */
  readonly isUpToDate: () => boolean;
}

/** The ports of `usher serve` that its settings turn on, beside the API's. */
export function extraPortsOf(
  { settings, api, log, metrics }: { settings: ServeSettings; api: ApiClient; log: Log; metrics: Metrics },
  server: ServerForPorts,
): ExtraPort[] {
  const { APISERVICE_PORT, AUTOSCALER_PORT, DEMAND_PORT, DEMAND_ADDRESSES, CONTROL_PLANE_TLS_DIR: dir } = settings;
  const { autoscaler, isUpToDate } = server;
  const source = dir ? { dir, setting: 'CONTROL_PLANE_TLS_DIR' } : { dir: settings.TLS_DIR, setting: 'TLS_DIR' };
  const setup = { ...server, certificate: { ...source, role: 'control-plane' } } as const;
  if (DEMAND_PORT >= 0 !== (DEMAND_ADDRESSES !== undefined) || (DEMAND_ADDRESSES && !autoscaler))
    throw new Error('DEMAND_PORT and DEMAND_ADDRESSES need each other, and AUTOSCALER_PORT');

  const ports =
    APISERVICE_PORT >= 0 ? [apiServicePort(APISERVICE_PORT, api, setup, settings.APISERVICE_MAX_WAITING)] : [];
  if (!autoscaler) return ports;
  const answered = webhookTelemetry(log, metrics, autoscaler);
  const sizeOf = autoscaler.sizeOf.bind(autoscaler);
  // After an error, a Chain's Buffer would delete the spare servers. So a replica that is stopping still answers.
  ports.push(webhookPort(AUTOSCALER_PORT, { ...setup, sizeOf, answered, isReady: isUpToDate }));
  if (DEMAND_ADDRESSES) {
    const others = { addresses: DEMAND_ADDRESSES, dnsServers: settings.PEER_DNS_SERVERS };
    ports.push(demandPort(DEMAND_PORT, { ...setup, ...others, autoscaler }));
  }
  return ports;
}
