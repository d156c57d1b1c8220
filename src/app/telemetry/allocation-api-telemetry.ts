import type { Log } from '../../base/log.js';
import type { Metrics } from '../../base/metrics.js';
import { askAllocationApi } from '../../store/kubernetes/allocation-api.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';

const ASK_EVERY_MS = 30_000;

/** Every replica asks, with or without APISERVICE_PORT: an upgrade that deletes the APIService also takes that away. */
export function allocationApiTelemetry(api: Pick<ApiClient, 'request'>, log: Log, metrics: Metrics): () => void {
  let isServed: boolean | undefined;
  metrics.gauge(
    'allocation_api_served',
    '1 while anybody answers GameServerAllocations in this cluster.',
    () => (isServed === undefined ? [] : [[{ group: 'allocation.agones.dev' }, Number(isServed)]]),
    ['group'],
  );
  async function ask(): Promise<void> {
    const state = await askAllocationApi(api);
    if (state.answer === 'unknown') return;
    if (isServed && state.answer === 'unserved')
      log.error({ cause: state.cause }, 'nobody serves GameServerAllocations');
    isServed = state.answer === 'served';
  }
  const timer = setInterval(() => void ask(), ASK_EVERY_MS).unref();
  return clearInterval.bind(null, timer);
}
