import { Counter } from 'prom-client';
import { boundedWarning, placed, type Log } from '../../base/log.js';
import type { Metrics } from '../../base/metrics.js';
import type { AgentReport } from '../../sdk/agent/report.js';
import { watchTelemetry } from './watch-telemetry.js';

const STATE_CHANGES = ['Ready', 'Allocate', 'Reserve', 'Shutdown'];

/** The node agent's logs and metrics. */
export function agentTelemetry(log: Log, metrics: Metrics): AgentReport {
  const calls = new Counter({
    name: 'usher_sdk_calls_total',
    help: 'SDK calls.',
    labelNames: ['method', 'code'],
    registers: [metrics.registry],
  });
  const countUnhealthy = metrics.counter('sdk_unhealthy_total', 'Games marked Unhealthy for missing pings.');
  const warnOfRefusal = boundedWarning(log, 'refused a call');
  const warnOfChore = boundedWarning(log, 'cannot update a GameServer');
  return {
    ...watchTelemetry(log, metrics),
    wrote: metrics.counter('sdk_writes_total', 'Conditional writes.', 'outcome'),
    called: ({ method, address, server, error }) => {
      calls.inc({ method, code: error?.code ?? 'OK' });
      const fields = { method, ...placed('server', server) };
      // A complaint about a request can quote from it, so only its field is logged.
      if (error) warnOfRefusal({ ...fields, address, code: error.code, cause: error.field ?? error.message });
      else log[STATE_CHANGES.includes(method) ? 'info' : 'trace'](fields, 'sdk');
    },
    markedUnhealthy: (server) => {
      countUnhealthy();
      log.warn(placed('server', server), 'marked Unhealthy');
    },
    choreFailed: (server, cause) => {
      warnOfChore({ ...placed('server', server), cause });
    },
  };
}
