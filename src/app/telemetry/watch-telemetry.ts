import type { Log } from '../../base/log.js';
import type { Metrics } from '../../base/metrics.js';
import type { WatchReport } from '../../store/store.js';

export function watchTelemetry(log: Log, metrics: Metrics): WatchReport {
  const countList = metrics.counter('lists_total', 'Full lists read from the API server.', 'resource');
  return {
    listed(resource) {
      countList(resource);
      log.info({ resource }, 'listed');
    },
    watchFailing(resource, failure) {
      if (failure) log.warn({ resource, ...failure }, 'cannot watch');
      else log.info({ resource }, 'watching again');
    },
  };
}
