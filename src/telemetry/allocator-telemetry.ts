import { Histogram } from 'prom-client';
import { UsherError } from '../allocation/errors.js';
import { idOf } from '../allocation/game-server.js';
import type { LocalAllocator } from '../allocator/local-allocator.js';
import type { Report } from '../allocator/report.js';
import type { CallRecord } from '../server/api.js';
import type { GateReport } from '../tls/gate.js';
import { boundedWarning, type Log } from './log.js';
import { Metrics, type Sample } from './registry.js';
import { watchTelemetry } from './watch-telemetry.js';

const AGONES_LABELS = ['fleet_name', 'cluster_name', 'is_multicluster', 'status', 'scheduling_strategy'];
const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2, 3, 10];
const AGONES_STATUS: Partial<Record<UsherError['code'], string>> = {
  NO_CAPACITY: 'UnAllocated',
  ABORTED: 'Contention',
};
const LOGGED_CAUSE_LENGTH = 200;

/** The allocator's logs and metrics. */
export function allocatorTelemetry(log: Log) {
  const metrics = new Metrics();
  const histogram = (name: string, help: string, labelNames: string[], buckets: number[]) =>
    new Histogram({ name, help, labelNames, buckets, registers: [metrics.registry] });
  const durations = histogram(
    'agones_gameserver_allocations_duration_seconds',
    'Allocate calls.',
    AGONES_LABELS,
    SECONDS,
  );
  const retries = histogram(
    'agones_gameserver_allocations_retry_total',
    'Retries per grant.',
    AGONES_LABELS,
    [1, 2, 3, 4, 5],
  );
  const writes = histogram('usher_write_duration_seconds', 'Conditional writes.', ['outcome'], SECONDS);
  const countCall = metrics.counter('calls_total', 'Allocate calls.', 'code', ['OK', 'NO_CAPACITY', 'UNAVAILABLE']);
  const countGiveBack = metrics.counter('give_backs_total', 'Unanswered grants that were given back.', 'outcome', [
    'shutdown',
    'reversed',
    'left',
    'failed',
  ]);
  const countRefusal = metrics.counter('refused_connections_total', 'Connections refused or ended over TLS.');
  const countBadReload = metrics.counter('reload_failures_total', 'Bad updates of watched files.', 'setting', [
    'TLS_DIR',
    'CLIENT_CA_DIR',
    'CLIENT_POLICY_FILE',
  ]);
  const countLostLedger = metrics.counter('lost_ledgers_total', 'Writes that were stored without their ledger.');
  const countRestore = metrics.counter('store_restores_total', 'Times that the store was found to have gone back.');
  const warnOfLostLedger = boundedWarning(
    log,
    'a write was stored without its usher.dev/grants annotation, so idempotency keys and give-backs do not hold',
  );
  const warnOfRefusal = boundedWarning(log, 'refused a connection');

  const report: Report & GateReport = {
    ...watchTelemetry(log, metrics),
    wrote(outcome, seconds) {
      writes.observe({ outcome }, seconds);
    },
    lostLedger(server) {
      countLostLedger();
      warnOfLostLedger({ server: idOf(server) });
    },
    restored() {
      countRestore();
      log.warn('the store has gone back in time, as after a restore of etcd; listing again');
    },
    gaveBack(server, outcome, cause) {
      countGiveBack(outcome);
      log[outcome === 'failed' ? 'error' : 'info']({ server, outcome, cause }, 'gave back');
    },
    reloaded(setting) {
      log.info({ setting }, 'reloaded');
    },
    reloadFailed(setting, cause) {
      countBadReload(setting);
      log.error({ setting, cause }, 'bad files');
    },
    expired({ role, file, seconds }) {
      log.error({ role, file, expiredAt: new Date(seconds * 1000) }, `the ${role} certificate has expired`);
    },
  };

  function record({ seconds, client, request, outcome }: CallRecord): void {
    const error = outcome instanceof UsherError ? outcome : undefined;
    const allocation = outcome instanceof UsherError ? undefined : outcome;
    const labels = {
      fleet_name: (allocation?.fleet ?? '') || 'none',
      cluster_name: (allocation?.cluster ?? '') || 'none',
      is_multicluster: request ? String(request.policySelector !== undefined) : 'none',
      status: error ? (AGONES_STATUS[error.code] ?? 'error') : 'Allocated',
      scheduling_strategy: request?.scheduling ?? 'none',
    };
    durations.observe(labels, seconds);
    if (allocation) retries.observe({ ...labels, status: 'Success' }, allocation.retries);
    const code = error?.code ?? 'OK';
    countCall(code);

    // A complaint about a request can quote from it, annotation values included, so only its field is logged.
    const cause = code === 'INVALID_ARGUMENT' ? error?.details.field : error?.message;
    log[code === 'INTERNAL' ? 'error' : 'info'](
      {
        code,
        namespace: request?.namespace,
        server: allocation?.server.name,
        source: allocation?.source === 'local' ? undefined : allocation?.source,
        client,
        ms: Math.round(seconds * 10_000) / 10,
        cause: cause?.slice(0, LOGGED_CAUSE_LENGTH),
      },
      'allocate',
    );
  }

  function refused(address: string, reason: string): void {
    countRefusal();
    warnOfRefusal({ address, reason });
  }

  function gaugeAllocator(local: LocalAllocator, gauges: () => LocalAllocator['gauges']): void {
    const servers = () =>
      local
        .fleets()
        .flatMap(({ namespace, fleet, states }) =>
          Array.from(states, ([state, count]): Sample => [
            { namespace, gameserver_namespace: namespace, fleet, state },
            count,
          ]),
        );
    // The Prometheus operator overwrites `namespace`, so it has a twin.
    const labels = ['namespace', 'gameserver_namespace', 'fleet', 'state'];
    metrics.gauge('gameservers', 'GameServers as this replica sees them.', servers, labels);
    metrics.gauge('calls_in_progress', 'Calls being served or waiting.', () => gauges().calls);
    metrics.gauge('active_replicas', 'This replica and others that wrote in the last 2 s.', () => gauges().lanes);
    metrics.gauge('give_backs_pending', 'Unanswered grants not yet given back.', () => gauges().giveBacks);
    metrics.gauge(
      'watch_stale_seconds',
      'How long the view of GameServers has been stale.',
      () => gauges().staleSeconds,
    );
  }

  return { metrics, report, record, refused, gaugeAllocator };
}
