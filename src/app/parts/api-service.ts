import { API_SERVER_TIMEOUT_MS, type KubernetesSetup } from '../../api/kubernetes/create-allocation.js';
import { kubernetesApi } from '../../api/kubernetes/kubernetes-api.js';
import type { Calls } from '../../api/handlers.js';
import { AggregatorTrust } from '../../net/tls/aggregator-trust.js';
import { Gate, type GateReport } from '../../net/tls/gate.js';
import { Listener, type ListenerSetup } from '../../net/transport/listener.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import type { WatchReport } from '../../store/store.js';
import type { CertificateDir } from '../../net/tls/server-certificate.js';

/** The aggregator closes a spare connection after 90 s. If Usher did so first, that could cross a call. */
const QUIET_CONNECTION_MS = 120_000;

export interface ApiServiceParts {
  readonly port: number;
  readonly api: ApiClient;
  readonly certificate: CertificateDir;
}

export interface ApiServiceSetup extends KubernetesSetup, Pick<ListenerSetup, 'limits' | 'refused'> {
  readonly calls: Calls;
  readonly report: GateReport & WatchReport;
  readonly replyHeaders: () => Record<string, string>;
  readonly isStopping: () => boolean;
}

/** The port behind the APIService v1.allocation.agones.dev. */
export function apiServicePort({ port, api, certificate }: ApiServiceParts, setup: ApiServiceSetup) {
  const { calls, report, limits, refused, replyHeaders, isStopping } = setup;
  const trust = new AggregatorTrust(api, report);
  const gate = new Gate(certificate, trust, report);
  const listener = new Listener({
    gate,
    refused,
    // The aggregator repeats no call, so one that crossed a GOAWAY would fail. "Connection: close" crosses none.
    isHttp1Only: true,
    replyHeaders: () => ({ ...replyHeaders(), ...(isStopping() && { connection: 'close' }) }),
    limits: { ...limits, requestTimeoutMs: QUIET_CONNECTION_MS, idleTimeoutMs: QUIET_CONNECTION_MS },
    handshakeTimeoutMs: limits.requestTimeoutMs,
    isEndless: () => false,
    timeoutOf: () => API_SERVER_TIMEOUT_MS,
    rest: kubernetesApi(calls, setup, ({ headers, caller: { address } }) => {
      const user = trust.userIn(headers);
      // The aggregator's own certificate must not stand for the caller.
      return user ? { address, identity: undefined, user } : undefined;
    }),
  });
  return { port, gate, listener, unreadiness: () => trust.unreadiness };
}
