import type { LocalAllocator } from '../../allocator/local-allocator.js';
import { SHED_REASONS, type Report } from '../../allocator/report.js';
import { boundedWarning, placed, type Log } from '../../base/log.js';
import { SECONDS, type Metrics } from '../../base/metrics.js';
import { KEEP_REASONS } from '../../ledger/shutdown-guard.js';
import { idOf } from '../../model/game-server.js';
import type { GateReport } from '../../net/tls/gate.js';
import { REFUSAL_REASONS, type RefusalReason } from '../../net/transport/listener.js';
import { callTelemetry } from './call-telemetry.js';
import { endingTelemetry } from './ending-telemetry.js';
import { fleetSampler, seatSamples } from './fleet-samples.js';
import { watchTelemetry } from './watch-telemetry.js';

/** The allocator's logs and metrics. */
export function allocatorTelemetry(log: Log, metrics: Metrics, logsListValues = false) {
  const writes = metrics.histogram('usher_write_duration_seconds', 'Conditional writes.', ['outcome'], SECONDS);
  const waits = metrics.histogram(
    'usher_write_queue_wait_seconds',
    'How long writes waited for their turn.',
    [],
    SECONDS,
  );
  const countShed = metrics.counter('shed_calls_total', 'Calls refused for overload.', 'reason', SHED_REASONS);
  const countPending = metrics.counter('pending_grants_total', 'Grants made that lapse unless confirmed.');
  const countLapse = metrics.counter('lapses_total', 'Grants that lapsed.', 'outcome', [
    'shutdown',
    'returned',
    'partial',
    'failed',
  ]);
  const countGiveBack = metrics.counter('give_backs_total', 'Unanswered grants that were given back.', 'outcome', [
    'shutdown',
    'reversed',
    'left',
    'failed',
  ]);
  const countKept = metrics.counter(
    'kept_servers_total',
    'Grants that were undone without ending their server.',
    'reason',
    Object.keys(KEEP_REASONS),
  );
  const countRefusal = metrics.counter(
    'refused_connections_total',
    'Connections refused or ended over TLS.',
    'reason',
    REFUSAL_REASONS,
  );
  const countBadReload = metrics.counter('reload_failures_total', 'Bad updates of watched files.', 'setting', [
    'TLS_DIR',
    'CLIENT_CA_DIR',
    'CLIENT_POLICY_FILE',
    'CLUSTER_SET_TLS_DIR',
  ]);
  const countLostLedger = metrics.counter('lost_ledgers_total', 'Writes that were stored without their ledger.');
  const countRestore = metrics.counter('store_restores_total', 'Times that the store was found to have gone back.');
  const warnOfLostLedger = boundedWarning(
    log,
    'a write was stored without its usher.dev/grants annotation, so idempotency keys and give-backs do not hold',
  );
  const warnOfRefusal = boundedWarning(log, 'refused a connection');
  const countIgnored = metrics.counter(
    'ignored_fields_total',
    'GameServerAllocations that only REST_UNKNOWN_FIELDS=ignore lets through.',
  );
  const warnOfIgnored = boundedWarning(log, 'ignored an unknown field');
  const endings = endingTelemetry(log, metrics);

  const report: Report & GateReport = {
    ...endings.report,
    ...watchTelemetry(log, metrics),
    wrote(outcome, seconds) {
      writes.observe({ outcome }, seconds);
    },
    queued(seconds) {
      waits.observe(seconds);
    },
    shed: countShed,
    lostLedger(server) {
      countLostLedger();
      warnOfLostLedger(placed('server', idOf(server)));
    },
    restored() {
      countRestore();
      log.warn('the store has gone back in time, as after a restore of etcd; listing again');
    },
    gaveBack(server, outcome, details) {
      countGiveBack(outcome);
      log[outcome === 'failed' ? 'error' : 'info']({ ...placed('server', server), outcome, ...details }, 'gave back');
    },
    kept: countKept,
    madePending() {
      countPending();
    },
    lapsed(server, grant, result) {
      const { keyHash, client, pending } = grant;
      const { outcome, kept } = result === 'failed' ? { outcome: result, kept: [] } : result;
      countLapse(outcome);
      const line = {
        ...placed('server', server),
        outcome,
        absent: result === 'failed' ? undefined : result.absent,
        keptBecause: result === 'failed' ? undefined : result.keptBecause,
        keyHash,
        client,
        confirmWithinMs: pending?.withinMs,
        kept: kept.length > 0 ? kept : undefined,
      };
      log[outcome === 'failed' ? 'error' : 'warn'](line, 'lapsed');
    },
    reloaded(setting) {
      log.info({ setting }, 'reloaded');
    },
    reloadFailed(setting, cause) {
      countBadReload(setting);
      log.error({ setting, cause }, 'bad files');
    },
    expiresSoon({ role, file, seconds }) {
      log.warn({ role, file, expiresAt: new Date(seconds * 1000) }, `the ${role} certificate expires soon`);
    },
    expired({ role, file, seconds }) {
      log.error({ role, file, expiredAt: new Date(seconds * 1000) }, `the ${role} certificate has expired`);
    },
  };

  function refused(address: string, cause: string, reason: RefusalReason = 'other'): void {
    countRefusal(reason);
    warnOfRefusal({ address, kind: reason, cause });
  }

  function ignoredField(field: string, client: string): void {
    countIgnored();
    warnOfIgnored({ field, client });
  }

  function gaugeAllocator(local: LocalAllocator, gauges: () => LocalAllocator['gauges'] & { giveBacks: number }): void {
    endings.gauge(() => local.endingCensus);
    const sample = fleetSampler();
    const servers = () => sample(local.serverCounts());
    const labels = ['gameserver_namespace', 'fleet', 'state'];
    metrics.gauge('gameservers', 'GameServers as this replica sees them.', servers, labels);
    const seats = () => seatSamples(local.fleets());
    metrics.gauge('free_seats', 'Room on open, Allocated servers.', seats, ['gameserver_namespace', 'fleet', 'name']);
    metrics.gauge('calls_in_progress', 'Calls being served or waiting.', () => gauges().calls);
    metrics.gauge('write_queue_length', 'Writes that wait for their turn.', () => gauges().queuedWrites);
    metrics.gauge('active_replicas', 'This replica and others that wrote in the last 2 s.', () => gauges().lanes);
    metrics.gauge('give_backs_pending', 'Unanswered grants not yet given back.', () => gauges().giveBacks);
    metrics.gauge('grants_pending', 'Pending grants, as this replica sees them.', () => gauges().pendingGrants);
    metrics.gauge(
      'watch_stale_seconds',
      'How long the view of GameServers has been stale.',
      () => gauges().staleSeconds,
    );
  }

  return { report, record: callTelemetry(log, metrics, logsListValues), refused, ignoredField, gaugeAllocator };
}
