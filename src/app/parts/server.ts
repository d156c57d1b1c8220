import { setTimeout as sleep } from 'node:timers/promises';
import { clientOf } from '../../api/access.js';
import { bearerRules } from '../../api/bearers.js';
import { allowedMs } from '../../api/deadline.js';
import { doorFor, isEndlessRpc, serveGrpc } from '../../api/grpc.js';
import { Api, type Calls } from '../../api/handlers.js';
import { isKubernetesPath, kubernetesApi } from '../../api/kubernetes/kubernetes-api.js';
import { restApi } from '../../api/rest.js';
import { quote } from '../../protocol/errors.js';
import { Teardown, type Running } from '../../base/teardown.js';
import { PeerCas } from '../../clusters/set/peer-cas.js';
import { isPeer } from '../../clusters/set/vouching.js';
import type { Autoscaler } from '../../demand/autoscaler.js';
import { TrustedFolder } from '../../net/tls/client-cas.js';
import { Gate } from '../../net/tls/gate.js';
import { bind } from '../../net/transport/bind.js';
import { ByteBudget, type Caller } from '../../net/transport/exchange.js';
import { GrpcRouter } from '../../net/transport/grpc-router.js';
import type { HttpExchange } from '../../net/transport/http-exchange.js';
import { Listener, type ListenerSetup } from '../../net/transport/listener.js';
import { probeServer } from '../../net/transport/probes.js';
import { apiPorts } from '../settings/server-settings.js';
import { allocatorTelemetry } from '../telemetry/allocator-telemetry.js';
import { gaugeDemand } from '../telemetry/demand-telemetry.js';
import { startAllocator, type AllocatorParts } from './allocator.js';
import { clientRules } from './client-rules.js';
import type { ExtraPort } from './extra-port.js';
import type { ServerForPorts } from './extra-ports.js';
import type { Part } from './part.js';

/** Well above what the allocator lets waiting calls hold, so that other calls can still be read. */
const MAX_HELD_BYTES = 96 * 1024 * 1024;
/** As much as HTTP/2 allows, for the pings of a large match. */
const MAX_HEADER_BYTES = 64 * 1024;
const HEALTH_POLL_MS = 200;
const MOST_KEPT_FOR_GIVE_BACKS_MS = 10_000;

export interface ServerParts extends AllocatorParts {
  readonly settings: AllocatorParts['settings'] & { readonly TLS_DIR: string; readonly CLIENT_CA_DIR: string };
  readonly extraPorts?: (server: ServerForPorts) => readonly ExtraPort[];
  readonly warmUp?: Pick<Part, 'unreadiness'>;
  /** Kubernetes clients may call the REST port, as if it were an API server. */
  readonly standsInForKubernetes?: boolean;
  /** Puts other handlers in the place of the API's. */
  readonly intercept?: (calls: Calls) => Calls;
}

type Ports = Partial<Record<'grpc' | 'http' | 'metrics', number>>;

export interface RunningServer extends Running {
  readonly ports: Readonly<Ports>;
  readonly autoscaler: Autoscaler | undefined;
  /** Whether it is up to date with its cluster's servers. */
  readonly isSynced: () => boolean;
}

/** Calls get this much of SHUTDOWN_TIMEOUT, and give-backs the rest. */
const drainMs = (totalMs: number) => totalMs - Math.min(totalMs / 2, MOST_KEPT_FOR_GIVE_BACKS_MS);

/** The allocator on its ports, for `usher serve`, `usher dev` and the testing kit. */
export async function startServer(parts: ServerParts): Promise<RunningServer> {
  const { settings, log, metrics } = parts;
  const teardown = new Teardown();
  const wanted = apiPorts(settings);
  const { report, record, refused, ignoredField, gaugeAllocator } = allocatorTelemetry(
    log,
    metrics,
    settings.LOG_LIST_VALUES,
  );
  const { mayCall, tokens, close } = await clientRules(settings, report);
  teardown.add(close);
  const certificate = { dir: settings.TLS_DIR, setting: 'TLS_DIR', role: 'server' } as const;
  const hasMtls = !settings.DISABLE_TLS && !settings.DISABLE_MTLS;
  const clients = hasMtls ? new TrustedFolder(settings.CLIENT_CA_DIR, report) : undefined;
  const gate = settings.DISABLE_TLS ? undefined : new Gate(certificate, clients, report);
  teardown.add(() => gate?.close());
  const {
    CLUSTER_SET,
    CLUSTER_SET_TLS_DIR = '',
    CLUSTER_SET_PEER_CAS = [],
    CLUSTER_SET_PEER_PORT: peerPort,
  } = settings;
  const peerCas = CLUSTER_SET && clients && new PeerCas(CLUSTER_SET_TLS_DIR, clients, CLUSTER_SET_PEER_CAS, report);
  teardown.add(() => peerCas?.close());
  if (peerPort && !peerCas) throw new Error('CLUSTER_SET_PEER_PORT needs CLUSTER_SET, and mTLS to tell who is a peer');
  const peerRule = { name: settings.CLUSTER_SET_PEER_NAME, isFromPeerCa: peerCas?.haveIssued };

  let isStopping = false;
  let hasBeenReady = false;
  const unreadiness = () => {
    const ofPorts = () => extraPorts.map((each) => each.unreadiness?.()).find(Boolean);
    const ofParts = () => gate?.unreadiness ?? running.unreadiness() ?? ofPorts() ?? parts.warmUp?.unreadiness;
    const reason = isStopping ? 'shutting down' : ofParts();
    hasBeenReady ||= reason === undefined;
    return reason;
  };
  const replyHeaders = (caller?: Caller) => running.replyHeaders(caller);
  // The kubelet is answered until the very end, and only from when the other ports are open.
  const probes = probeServer({
    unreadiness,
    replyHeaders,
    registry: settings.PROMETHEUS_EXPORTER ? metrics.registry : undefined,
  });
  teardown.add(() => probes.close());

  const running = startAllocator(parts, report, peerRule);
  let timeIsUp: Promise<void> | undefined;
  teardown.add(async () => {
    await Promise.race([running.finish(), timeIsUp]);
    const unsettled = running.local.gauges.calls + running.unsettled();
    log[unsettled > 0 ? 'error' : 'info']({ unsettled }, 'stopped');
    running.close();
  });

  const calls = new Api({ ...running, mayCall, peerRule, record });
  const api = parts.intercept?.(calls) ?? calls;
  const budget = new ByteBudget(MAX_HELD_BYTES);
  const unallocatedStatus = settings.HTTP_UNALLOCATED_STATUS_CODE;
  const grpc = new GrpcRouter(() => budget);
  // In a set, another cluster may have time for the call.
  const door = CLUSTER_SET ? undefined : doorFor(running.local, record);
  const setServing = serveGrpc(grpc, api, { unallocatedStatus, door });
  const dialect = settings.REST_UNKNOWN_FIELDS === 'ignore' ? 'lenient-json' : 'json';
  const ownRoutes = restApi(api, { dialect, unallocatedStatus, budget });
  const standIn =
    parts.standsInForKubernetes && kubernetesApi(api, { dialect, budget, ignoredField }, ({ caller }) => caller);
  const rest = (exchange: HttpExchange) => {
    (standIn && isKubernetesPath(exchange.path) ? standIn : ownRoutes)(exchange);
  };

  const limits = {
    requestTimeoutMs: Math.ceil(settings.REQUEST_TIMEOUT),
    idleTimeoutMs: settings.IDLE_TIMEOUT,
    maxAgeMs: settings.MAX_CONNECTION_AGE,
    graceMs: settings.MAX_CONNECTION_AGE_GRACE,
  };
  const host = settings.BIND_ADDRESS;
  const { autoscaler } = running;
  const states = { isStopping: () => isStopping, isUpToDate: () => running.unreadiness() === undefined };
  const forPorts = { calls: api, autoscaler, budget, limits, report, refused, ignoredField, replyHeaders, ...states };
  const extraPorts =
    parts.extraPorts?.({ ...forPorts, dialect, silenceMsIn: running.local.silenceMsIn.bind(running.local) }) ?? [];
  for (const each of extraPorts) teardown.add(each.gate.close.bind(each.gate));
  const bearers = bearerRules(tokens, record);
  const listeners: Listener[] = [];
  const ports: Ports = {};
  function listen(setting: string, port: number, own: Pick<ListenerSetup, 'grpc' | 'rest' | 'admit' | 'bearers'>) {
    const listener = new Listener({
      ...own,
      gate,
      limits,
      replyHeaders,
      isEndless: isEndlessRpc,
      // A peer follows DNS by itself, and a new connection would hold up its calls.
      isAgeless: (caller) => isPeer(caller, peerRule),
      timeoutOf: allowedMs,
      maxHeaderBytes: MAX_HEADER_BYTES,
      refused,
    });
    listeners.push(listener);
    return listener.listen({ setting, host, port });
  }
  for (const port of new Set([wanted.grpc, wanted.http])) {
    if (port === undefined) continue;
    const routes = { grpc: port === wanted.grpc ? grpc : undefined, rest: port === wanted.http ? rest : undefined };
    const bound = await listen(routes.grpc ? 'GRPC_PORT' : 'HTTP_PORT', port, { ...routes, bearers });
    if (routes.grpc) ports.grpc = bound;
    if (routes.rest) ports.http = bound;
  }
  if (peerPort) {
    const admit = (caller: Caller) => {
      if (isPeer(caller, peerRule)) return true;
      refused(caller.address, `CLUSTER_SET_PEER_PORT: client ${quote(clientOf(caller))} is not a peer`);
      return false;
    };
    await listen('CLUSTER_SET_PEER_PORT', peerPort, { grpc, admit });
  }
  for (const { listener, setting, port } of extraPorts) {
    listeners.push(listener);
    await listener.listen({ setting, host, port });
  }
  teardown.add(async () => {
    timeIsUp = sleep(settings.SHUTDOWN_TIMEOUT, undefined, { ref: false });
    const callsAreLate = sleep(drainMs(settings.SHUTDOWN_TIMEOUT), undefined, { ref: false });
    const dismissing = setInterval(running.allocator.dismissWaitingCalls.bind(running.allocator), HEALTH_POLL_MS);
    await Promise.race([Promise.all(listeners.map((listener) => listener.drain())), callsAreLate]);
    clearInterval(dismissing);
    // A call that is cut off now has its grant given back. One that is cut off by SIGKILL has not.
    for (const listener of listeners) listener.close();
  });

  gaugeAllocator(running.local, () => ({ ...running.local.gauges, giveBacks: running.unsettled() }));
  if (autoscaler) gaugeDemand(metrics, autoscaler);
  metrics.gauge('ready', '1 while this replica should get traffic.', () => Number(unreadiness() === undefined));
  metrics.gauge('draining', '1 while DRAIN keeps this cluster from opening Ready servers.', () =>
    Number(settings.DRAIN),
  );
  metrics.gauge('connections', 'Open client connections.', () =>
    listeners.reduce((sum, each) => sum + each.connectionCount, 0),
  );
  metrics.gauge(
    'certificate_expiry_timestamp_seconds',
    'When the first certificate in each file expires.',
    () =>
      [gate, extraPorts[0]?.gate]
        .flatMap((each) => each?.expiries() ?? [])
        .map(({ seconds, ...labels }) => [labels, seconds]),
    ['role', 'file'],
  );
  if (settings.METRICS_PORT >= 0) {
    ports.metrics = await bind(probes, { setting: 'METRICS_PORT', host, port: settings.METRICS_PORT });
  }

  let wasServing = false;
  const updateHealth = () => {
    const reason = unreadiness();
    if (wasServing === (reason === undefined)) return;
    wasServing = !wasServing;
    setServing(wasServing);
    log.info({ cause: reason }, wasServing ? 'ready' : 'not ready');
  };
  const healthTimer = setInterval(updateHealth, HEALTH_POLL_MS);
  updateHealth();
  teardown.add(async () => {
    isStopping = true;
    if (autoscaler) autoscaler.isStopping = true;
    clearInterval(healthTimer);
    updateHealth();
    if (hasBeenReady) await sleep(settings.READINESS_SHUTDOWN_DURATION);
  });

  return { ports, autoscaler, isSynced: () => running.local.unreadiness === undefined, stop: teardown.stop };
}
