import type { Log } from '../../base/log.js';
import type { Metrics } from '../../base/metrics.js';
import type { Membership } from '../../clusters/set/membership.js';
import { SET_PROBLEMS, type SetReport } from '../../clusters/set/report.js';

/** The logs and metrics of a cluster set. */
export function setTelemetry(
  log: Log,
  metrics: Metrics,
  set: () => Membership,
): Omit<SetReport, 'forwarded' | 'withdrew'> {
  metrics.gauge(
    'cluster_set_up',
    '1 while a Pod of that other cluster is serving.',
    () => set().statuses.map(({ cluster, isUp }) => [{ cluster_name: cluster }, Number(isUp)]),
    ['cluster_name'],
  );
  metrics.gauge(
    'cluster_set_problems',
    'What is wrong with the cluster set. The log has each cause.',
    () => [
      ...SET_PROBLEMS.map((problem) => [{ problem }, 0] as const),
      ...set().problems.map(({ problem }) => [{ problem }, 1] as const),
    ],
    ['problem'],
  );
  return {
    asked: metrics.counter('cluster_set_requests_total', 'Questions and calls put to other clusters of the set.'),
    clusterChanged({ cluster, isUp, cause }) {
      log[isUp ? 'info' : 'warn']({ cluster, state: isUp ? 'up' : 'down', cause: cause || undefined }, 'cluster set');
    },
    problemFound(problem) {
      log.error(problem, 'cluster set');
    },
    problemEnded({ problem, subject }) {
      log.info({ problem, subject, state: 'mended' }, 'cluster set');
    },
  };
}
