import type { Gate, GateReport } from '../../net/tls/gate.js';
import type { CertificateDir } from '../../net/tls/server-certificate.js';
import { Listener, type ListenerSetup } from '../../net/transport/listener.js';
import type { WatchReport } from '../../store/store.js';

/** Go's clients close a spare connection after 90 s, or never. If Usher did so sooner, that could cross a call. */
const QUIET_CONNECTION_MS = 120_000;

/** A port beside the API's, for Kubernetes, Agones or the other replicas. */
export interface ExtraPort {
  readonly setting: string;
  readonly port: number;
  readonly gate: Gate;
  readonly listener: Listener;
  readonly unreadiness?: () => string | undefined;
}

export interface ExtraPortSetup extends Pick<ListenerSetup, 'limits' | 'refused'> {
  readonly certificate: CertificateDir;
  readonly report: GateReport & WatchReport;
  readonly isStopping: () => boolean;
}

/** OpenSSL words an alert from the other end as if the fault were in that end's certificate. */
const explained = (reason: string): string =>
  /alert (?:bad certificate|unknown ca)/.test(reason)
    ? `the caller does not trust Usher's certificate, so check its caBundle (${reason})`
    : reason;

/** Its callers repeat no call, so one that crossed HTTP/2's GOAWAY would fail. "Connection: close" crosses none. */
export function extraPort(
  place: Pick<ExtraPort, 'setting' | 'port'>,
  { limits, refused, isStopping }: ExtraPortSetup,
  own: Pick<ListenerSetup, 'rest' | 'timeoutOf' | 'admit' | 'maxHeaderBytes'> & {
    gate: Gate;
    replyHeaders?: () => Record<string, string>;
  },
): ExtraPort {
  const listener = new Listener({
    ...own,
    refused: (address, reason) => refused?.(address, `${place.setting}: ${explained(reason)}`),
    isHttp1Only: true,
    replyHeaders: () => ({ ...own.replyHeaders?.(), ...(isStopping() && { connection: 'close' }) }),
    limits: { ...limits, requestTimeoutMs: QUIET_CONNECTION_MS, idleTimeoutMs: QUIET_CONNECTION_MS },
    handshakeTimeoutMs: limits.requestTimeoutMs,
    isEndless: () => false,
  });
  return { ...place, gate: own.gate, listener };
}
