import type { WebhookSetup } from '../../api/autoscaler-webhook.js';
import { boundedWarning, type Log } from '../../base/log.js';
import type { Metrics, Sample } from '../../base/metrics.js';
import type { Autoscaler } from '../../demand/autoscaler.js';

const FIGURES = {
  perSecond: ['fleet_demand_per_second', 'Servers a second that calls on all replicas ask of a Fleet.'],
  waiting: ['fleet_waiting_servers', 'Servers that waiting calls on all replicas ask of a Fleet.'],
  startUpSeconds: ['fleet_start_up_seconds', "How long a Fleet's slower servers take to become Ready."],
  size: ['fleet_size_asked', "The size in the autoscaler webhook's last answer."],
} as const;
const HOLD_REASONS = ['new', 'unheard', 'stopping'];

export function gaugeDemand(metrics: Metrics, autoscaler: Autoscaler): void {
  for (const [figure, [name, help]] of Object.entries(FIGURES)) {
    const samples = () =>
      autoscaler.demand
        .sized()
        .map(({ namespace, name: fleet, demand }): Sample => [
          { gameserver_namespace: namespace, fleet },
          demand[figure as keyof typeof FIGURES],
        ]);
    metrics.gauge(name, help, samples, ['gameserver_namespace', 'fleet']);
  }
  const holds = () => HOLD_REASONS.map((reason): Sample => [{ reason }, Number(autoscaler.hold?.reason === reason)]);
  metrics.gauge('shrinking_held', '1 while this replica would shrink no Fleet.', holds, ['reason']);
}

export function webhookTelemetry(log: Log, metrics: Metrics, autoscaler: Autoscaler): WebhookSetup['answered'] {
  const count = metrics.counter('autoscaler_calls_total', 'Calls to the autoscaler webhook.', 'code', [
    'OK',
    'INVALID_ARGUMENT',
    'UNAVAILABLE',
  ]);
  const warn = boundedWarning(log, 'cannot size a Fleet');
  let loggedCause: string | undefined;
  return (fleet, error) => {
    count(error?.code ?? 'OK');
    if (error) warn({ fleet, code: error.code, cause: error.message });
    const { cause, reason } = autoscaler.hold ?? {};
    if (cause === loggedCause) return;
    loggedCause = cause;
    log[reason === 'unheard' ? 'warn' : 'info'](
      { cause },
      cause ? 'Fleets may not shrink for now' : 'Fleets may shrink again',
    );
  };
}
