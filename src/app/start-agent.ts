import { setTimeout as sleep } from 'node:timers/promises';
import { createLog } from '../base/log.js';
import { Metrics } from '../base/metrics.js';
import { Teardown, type Running } from '../base/teardown.js';
import { VERSION } from '../base/version.js';
import { bind } from '../net/transport/bind.js';
import { GrpcRouter } from '../net/transport/grpc-router.js';
import { Listener } from '../net/transport/listener.js';
import { probeServer } from '../net/transport/probes.js';
import { Agent } from '../sdk/agent/agent.js';
import { Sdk } from '../sdk/agent/sdk.js';
import { isEndlessSdkPath, SDK_LIMITS, serveSdkGrpc } from '../sdk/agent/sdk-grpc.js';
import { SdkRest } from '../sdk/agent/sdk-rest.js';
import { connectCluster } from './parts/connect-cluster.js';
import type { AGENT_SETTINGS } from './settings/sdk-settings.js';
import type { SettingsOf } from './settings/settings.js';
import { agentTelemetry } from './telemetry/agent-telemetry.js';

/** `usher agent`: the game-server SDK for one node. */
export async function startAgent(settings: SettingsOf<typeof AGENT_SETTINGS>, nodeName: string): Promise<Running> {
  const teardown = new Teardown();
  const log = createLog(settings.LOG_LEVEL);
  const metrics = new Metrics();
  const report = agentTelemetry(log, metrics);
  const agent = new Agent({
    api: await connectCluster(settings, log, metrics),
    nodeName,
    isStandalone: settings.STANDALONE,
    rate: { perSecond: settings.CALLS_PER_SECOND, burst: settings.CALLS_BURST },
    restartGraceMs: settings.RESTART_GRACE,
    report,
  });
  teardown.add(agent.close.bind(agent));

  let isListening = false;
  const host = settings.BIND_ADDRESS;
  const unreadiness = () => agent.unreadiness ?? (isListening ? undefined : 'not listening');
  metrics.gauge('sdk_games', 'Games that use this agent.', () => agent.gauges.games);
  metrics.gauge('sdk_watches_failing', 'Watches that cannot reach the API server.', () => agent.gauges.failingWatches);
  const probes = probeServer({ unreadiness, registry: metrics.registry });
  if (settings.METRICS_PORT >= 0) await bind(probes, { setting: 'METRICS_PORT', host, port: settings.METRICS_PORT });
  teardown.add(() => probes.close());

  const sdk = new Sdk(agent, report);
  const budgetOf = agent.budgetOf.bind(agent);
  const grpc = new GrpcRouter(budgetOf);
  serveSdkGrpc(grpc, sdk);
  const { serve: rest, upgrade } = new SdkRest(sdk, budgetOf);
  const admit = agent.connections.admit.bind(agent.connections);
  const listeners: Listener[] = [];

  // The ports open only once calls can be served, because clients retry a refused connection but not a failed call.
  log.info({ version: VERSION, node: nodeName, standalone: settings.STANDALONE }, 'starting');
  let logged: string | undefined;
  for (let reason; (reason = agent.unreadiness); logged = reason) {
    if (reason !== logged) log.info({ cause: reason }, 'not ready');
    await sleep(25);
  }
  for (const [port, setting] of new Map([
    [settings.HTTP_PORT, 'HTTP_PORT'],
    [settings.GRPC_PORT, 'GRPC_PORT'],
  ])) {
    const listener = new Listener({ limits: SDK_LIMITS, grpc, rest, upgrade, admit, isEndless: isEndlessSdkPath });
    listeners.push(listener);
    await listener.listen({ setting, host, port });
  }
  isListening = true;
  teardown.add(async () => {
    isListening = false;
    const drained = Promise.all(listeners.map((listener) => listener.drain()));
    await Promise.race([Promise.all([drained, agent.finish()]), sleep(SDK_LIMITS.graceMs)]);
    for (const listener of listeners) listener.close();
  });

  log.info('ready');
  return teardown;
}
