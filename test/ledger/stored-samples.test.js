// What earlier releases stored. Unlike upgrade.real.test.js, this needs no git history.
import { afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { decodeServedServer } from '../../dist/sdk/agent/served-server.js';
import { decodeGameServer } from '../../dist/store/kubernetes/game-server-json.js';
import { seatRequest } from '../support/fleet.js';
import { callOf, grantCallOf, memoryCluster, startAllocator } from '../support/in-memory.js';
import { storedSample } from '../support/samples.js';
import { finished } from '../support/scripted-store.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

describe.each([
  ['grants-1', false],
  ['grant-details-1', true],
  ['match-1', true],
])('the sample %s', (namespace, hasPendingGrant) => {
  async function open() {
    const json = storedSample(namespace);
    const grantedAt = Date.parse(json.metadata.annotations['agones.dev/last-allocated']);
    vi.setSystemTime(grantedAt);
    const cluster = memoryCluster();
    cluster.put(decodeGameServer(json));
    const allocator = await startAllocator(cluster);
    onTestFinished(() => allocator.close());
    const answer = async (promise, ms) => (await finished([promise], ms))[0];
    const named = (key) => grantCallOf(key, { namespace });
    const summary = () => {
      const { state, counters, lists } = cluster.servers.items.get(`${namespace}/lobby`);
      return [state, counters.get('players').count, lists.get('players').values];
    };
    return { allocator, answer, named, summary, grantedAt };
  }

  it('answers a repeated call with its grant', async () => {
    const { allocator, answer, summary } = await open();
    const json = { namespace, ...seatRequest({ lists: { players: { addValues: ['ann'] } } }) };
    const { isRepeat } = await answer(allocator.allocate(callOf(json, { idempotencyKey: 'ann' })));
    expect([isRepeat, summary()]).toEqual([true, ['Allocated', 2n, ['ann', 'bo']]]);
  });

  it('has grants that can be confirmed and released, down to a server with no seat taken', async () => {
    const { allocator, answer, named, summary, grantedAt } = await open();
    const { lapsesAt } = await answer(allocator.getGrant(named('bo')));
    expect(lapsesAt).toBe(hasPendingGrant ? grantedAt + 600_000 : undefined);
    expect(await answer(allocator.confirm(named('bo')))).toHaveProperty('lapsesAt', undefined);
    await answer(allocator.release(named('ann'), false));
    expect(summary()).toEqual(['Allocated', 1n, ['bo']]);
    // The sample does not say whether its game has written.
    const { kept } = await answer(allocator.release(named('bo'), false));
    expect([kept, summary()]).toEqual([[expect.stringContaining('not_counted')], ['Allocated', 0n, []]]);
  });
});

it("the sample sdk-write is known for the agent's, and shows a game nothing of it", () => {
  const json = storedSample('sdk-write');
  const { writeId, state, annotations } = decodeServedServer(json);
  expect(writeId).toBe(json.metadata.annotations['usher.dev/sdk-write']);
  expect([typeof writeId, state, annotations.has('usher.dev/sdk-write')]).toEqual(['string', 'Ready', false]);
});
