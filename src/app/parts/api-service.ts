import type { Calls } from '../../api/handlers.js';
import { API_SERVER_TIMEOUT_MS, type KubernetesSetup } from '../../api/kubernetes/create-allocation.js';
import { kubernetesApi } from '../../api/kubernetes/kubernetes-api.js';
import { Slots, type SlotSetup } from '../../api/kubernetes/slots.js';
import { AggregatorTrust } from '../../net/tls/aggregator-trust.js';
import { Gate } from '../../net/tls/gate.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { extraPort, type ExtraPort, type ExtraPortSetup } from './extra-port.js';

/** The API server's own limit. It sends a header for each group that the user is in. */
const MAX_HEADER_BYTES = 1024 * 1024;

interface ApiServiceSetup extends ExtraPortSetup, KubernetesSetup {
  readonly report: ExtraPortSetup['report'] & SlotSetup['report'];
  readonly silenceMsIn: SlotSetup['silenceMsIn'];
  readonly calls: Calls;
  readonly replyHeaders: () => Record<string, string>;
}

/** The port behind the APIService v1.allocation.agones.dev. */
export function apiServicePort(port: number, api: ApiClient, setup: ApiServiceSetup, mostWaiting: number): ExtraPort {
  const { calls, certificate, report, replyHeaders } = setup;
  const trust = new AggregatorTrust(api, report);
  const gate = new Gate(certificate, trust, report);
  const served = extraPort({ setting: 'APISERVICE_PORT', port }, setup, {
    gate,
    replyHeaders,
    maxHeaderBytes: MAX_HEADER_BYTES,
    timeoutOf: () => API_SERVER_TIMEOUT_MS,
    rest: kubernetesApi(
      calls,
      { ...setup, slots: new Slots({ ...setup, mostWaiting }) },
      ({ headers, caller: { address } }) => {
        const user = trust.userIn(headers);
        // The aggregator's own certificate must not stand for the caller.
        return user ? { address, identity: undefined, user } : undefined;
      },
    ),
  });
  return { ...served, unreadiness: () => trust.unreadiness };
}
