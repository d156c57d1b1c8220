import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { allocatorTelemetry } from '../../dist/app/telemetry/allocator-telemetry.js';
import { peerTelemetry } from '../../dist/app/telemetry/peer-telemetry.js';
import { Metrics } from '../../dist/base/metrics.js';
import { sumMetric } from '../support/http.js';

const OPERATOR_LABELS = ['namespace', 'endpoint', 'service', 'pod', 'container', 'job', 'instance'];

describe('the metrics', () => {
  const metrics = new Metrics();
  const { gaugeAllocator } = allocatorTelemetry({}, metrics);
  const fleets = ['a', 'b'].map((namespace) => ({ namespace, fleet: 'arena', states: new Map([['Ready', 1]]) }));
  const empty = [{ observed: { namespace: 'a' }, fleet: 'arena' }];
  const endingCensus = {
    empty: () => empty,
    neverCounting: () => empty,
    problems: new Map([[empty[0], { annotation: 'a' }]]),
  };
  gaugeAllocator({ fleets: () => fleets, serverCounts: () => fleets, endingCensus }, () => ({
    calls: 0,
    lanes: 1,
    queuedWrites: 0,
    giveBacks: 0,
    pendingGrants: 0,
    staleSeconds: 0,
  }));
  const peers = ['x:443', 'y:443'].map((endpoint) => ({
    namespace: 'a',
    policy: 'p',
    cluster: 'c',
    endpoint,
    state: 'up',
  }));
  peerTelemetry({}, metrics, () => peers);

  it('use no label that the Prometheus operator sets', async () => {
    for (const { name, values } of await metrics.registry.getMetricsAsJSON()) {
      const labels = values.flatMap((sample) => Object.keys(sample.labels));
      expect(
        labels.filter((label) => OPERATOR_LABELS.includes(label)),
        name,
      ).toEqual([]);
    }
    const page = await metrics.registry.metrics();
    expect([
      sumMetric(page, 'usher_gameservers', '{gameserver_namespace="a"'),
      sumMetric(page, 'usher_peer_up', ',peer_endpoint="x:443"'),
    ]).toEqual([1, 1]);
  });

  it('count as event-loop lag only the time beyond the sampling interval', async () => {
    await sleep(1000);
    for (const end = performance.now() + 500; performance.now() < end;);
    await sleep(250);
    const page = await metrics.registry.metrics();
    const lag = (statistic) => sumMetric(page, `usher_nodejs_eventloop_lag_${statistic}_seconds`);
    expect([lag('min') < 0.09, lag('max') > 0.3]).toEqual([true, true]);
  });
});
