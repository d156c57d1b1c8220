import { boundedWarning, type Log } from '../../base/log.js';
import type { Metrics, Sample } from '../../base/metrics.js';
import { FORWARD_OUTCOMES } from '../../clusters/other-cluster.js';
import { WITHDRAWAL_OUTCOMES, type PeerReport, type PeerStatus } from '../../clusters/policies/report.js';
import type { WatchReport } from '../../store/store.js';

/** The logs and metrics of multi-cluster allocation. */
export function peerTelemetry(
  log: Log,
  metrics: Metrics,
  peers: () => readonly PeerStatus[],
): Omit<PeerReport, keyof WatchReport> {
  const countForward = metrics.counter('forwards_total', 'Calls sent to other clusters.', 'outcome', FORWARD_OUTCOMES);
  const countWithdrawal = metrics.counter(
    'withdrawals_total',
    'Forwarded calls whose answer was not used.',
    'outcome',
    WITHDRAWAL_OUTCOMES,
  );
  const warnOfLeak = boundedWarning(log, 'another cluster may hold a grant that nobody was told about');
  // The Prometheus operator would overwrite a label named `endpoint`.
  const sample = ({ namespace, policy, cluster, endpoint, state }: PeerStatus): Sample => [
    { policy: `${namespace}/${policy}`, cluster_name: cluster, peer_endpoint: endpoint },
    Number(state === 'up'),
  ];
  metrics.gauge('peer_up', "1 while a policy's endpoint takes calls.", () => peers().map(sample), [
    'policy',
    'cluster_name',
    'peer_endpoint',
  ]);

  return {
    forwarded: countForward,
    peerChanged(status) {
      log[status.state === 'down' || status.state === 'broken' ? 'warn' : 'info'](status, 'peer');
    },
    withdrew(endpoint, outcome) {
      countWithdrawal(outcome);
      if (outcome === 'abandoned') warnOfLeak({ endpoint });
      else log.info({ endpoint, outcome }, 'withdrew');
    },
  };
}
