import type { WebhookSetup } from '../../api/autoscaler-webhook.js';
import { boundedWarning, placed, type Log } from '../../base/log.js';
import type { Metrics, Sample } from '../../base/metrics.js';
import type { Autoscaler } from '../../demand/autoscaler.js';

const HOLD_REASONS = ['new', 'unheard', 'stopping'];

export function gaugeDemand(metrics: Metrics, autoscaler: Autoscaler): void {
  const byFleet =
    <Fleet extends { namespace: string; name: string }>(list: () => Fleet[]) =>
    (name: string, help: string, figureOf: (fleet: Fleet) => number) => {
      const sampleOf = (fleet: Fleet): Sample => [
        { gameserver_namespace: fleet.namespace, fleet: fleet.name },
        figureOf(fleet),
      ];
      metrics.gauge(`fleet_${name}`, help, () => list().map(sampleOf), ['gameserver_namespace', 'fleet']);
    };
  const gauge = byFleet(() => autoscaler.demand.sized());
  gauge('demand_per_second', "A Fleet's servers that are taken or wanted, a second.", ({ demand }) => demand.perSecond);
  gauge('waiting_servers', 'Servers for the callers that wait or keep asking.', ({ demand }) => demand.waiting);
  gauge(
    'start_up_seconds',
    "How long a Fleet's slower servers take to become Ready.",
    ({ demand }) => demand.startUpSeconds,
  );
  gauge('size_asked', "The size in the autoscaler webhook's last answer.", ({ demand }) => demand.size);
  gauge('size_wanted', "The size that demand called for then, whatever the Fleet's limits.", ({ wanted }) => wanted);
  gauge('size_maximum', "The Fleet's usher.dev/max-replicas then.", ({ maxReplicas }) => maxReplicas);
  byFleet(() => autoscaler.demand.missedSyncs())(
    'missed_syncs',
    'Syncs since the webhook last gave a Fleet its size.',
    ({ missed }) => missed,
  );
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
  const warnOfUnread = boundedWarning(log, 'a Fleet has an annotation that Usher does not read');
  let loggedCause: string | undefined;
  return (fleet, error, misspelt) => {
    count(error?.code ?? 'OK');
    if (error) warn({ ...placed('fleet', fleet), code: error.code, cause: error.message });
    if (misspelt) warnOfUnread({ ...placed('fleet', fleet), annotation: misspelt.slice(0, 100) });
    const { cause, reason } = autoscaler.hold ?? {};
    if (cause === loggedCause) return;
    loggedCause = cause;
    log[reason === 'unheard' ? 'warn' : 'info'](
      { cause },
      cause ? 'Fleets may not shrink for now' : 'Fleets may shrink again',
    );
  };
}
