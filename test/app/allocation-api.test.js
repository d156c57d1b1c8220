import { expect, it, onTestFinished, vi } from 'vitest';
import { allocationApiTelemetry } from '../../dist/app/telemetry/allocation-api-telemetry.js';
import { Metrics } from '../../dist/base/metrics.js';

it('says whether anybody serves GameServerAllocations, and takes no answer for neither', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const replies = [new Error('no answer'), { status: 200 }, { status: 429 }, new Error('no answer'), { status: 404 }];
  replies.push({ status: 200 }, { status: 503, isOutOfService: true }, { status: 503 });
  async function request() {
    const reply = replies.shift();
    if (reply instanceof Error) throw reply;
    return { ...reply, text: '' };
  }
  const [metrics, error, seen] = [new Metrics(), vi.fn(), []];
  onTestFinished(allocationApiTelemetry({ request }, { error }, metrics));
  while (replies.length > 0) {
    await vi.advanceTimersByTimeAsync(30_000);
    seen.push((await metrics.registry.getSingleMetric('usher_allocation_api_served').get()).values[0]?.value);
  }
  expect([seen, error.mock.calls.length]).toEqual([[undefined, 1, 1, 1, 0, 1, 1, 0], 2]);
});
