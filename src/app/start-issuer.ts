import { setTimeout as sleep } from 'node:timers/promises';
import { createLog } from '../base/log.js';
import { Metrics } from '../base/metrics.js';
import { Teardown, type Running } from '../base/teardown.js';
import { VERSION } from '../base/version.js';
import { bind } from '../net/transport/bind.js';
import { probeServer } from '../net/transport/probes.js';
import { connectCluster } from './parts/connect-cluster.js';
import { issuerJobs, problemOf } from './parts/issuer-jobs.js';
import type { IssuerSettings } from './settings/issuer-settings.js';

/** Doubles with each failure, up to CHECK_INTERVAL. A first pass can come before the Pod's rights do. */
const FIRST_RETRY_MS = 500;

/** `usher issuer`: keeps the chart's certificates and APIService. Each write stands alone, so a stop waits for none. */
export async function startIssuer(settings: IssuerSettings): Promise<Running> {
  const teardown = new Teardown();
  const log = createLog(settings.LOG_LEVEL);
  const metrics = new Metrics();
  const api = await connectCluster(settings, log, metrics);
  teardown.add(api.close.bind(api));
  const jobs = issuerJobs(settings, api, log);

  let problem: string | undefined = 'the Secrets have not been checked yet';
  const probes = probeServer({ unreadiness: () => problem, registry: metrics.registry });
  const { BIND_ADDRESS: host, METRICS_PORT: port } = settings;
  const ports = port < 0 ? {} : { metrics: await bind(probes, { setting: 'METRICS_PORT', host, port }) };
  teardown.add(() => probes.close());
  log.info({ version: VERSION, ports }, 'listening');

  const stopped = new AbortController();
  async function check(retryMs: number): Promise<void> {
    const before = problem;
    problem = await problemOf(jobs);
    if (stopped.signal.aborted) return;
    if (problem !== before && problem === undefined) log.info('ready');
    else if (problem !== before) log.error({ cause: problem }, 'not ready');
    const waitMs = Math.min(problem === undefined ? Infinity : retryMs, settings.CHECK_INTERVAL);
    const isDue = await sleep(waitMs, true, { signal: stopped.signal }).catch(() => false);
    if (isDue) void check(problem === undefined ? FIRST_RETRY_MS : 2 * waitMs);
  }
  void check(FIRST_RETRY_MS);
  teardown.add(stopped.abort.bind(stopped));
  return teardown;
}
