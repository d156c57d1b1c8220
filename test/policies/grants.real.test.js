import { describe, expect, it } from 'vitest';
import { faultyLink } from '../support/network.js';
import { until } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';
import { useTwoClusters } from '../support/two-clusters.js';

describe('a grant in another cluster', () => {
  const { far, scene } = useTwoClusters();

  async function spilledOver() {
    const parts = await scene({ farServers: 1 });
    const peer = await far.replica();
    await parts.policy('home', 1);
    await parts.policy('far', 2, [peer.address]);
    const entry = await parts.enter();
    await entry.call({ idempotencyKey: 'match', confirmWithinMs: 60_000 });
    return { ...parts, peer, entry, named: { ...parts.request, idempotencyKey: 'match' } };
  }

  it('keeps its terms, and is found, confirmed and released through the policies', async () => {
    const {
      away,
      peer,
      entry: { client },
      named,
    } = await spilledOver();
    expect(await client.getGrant(named)).toMatchObject({ state: 'PENDING', allocation: { source: peer.address } });
    expect(codeOf(await settle(client.getGrant({ ...named, multiClusterSetting: undefined })))).toBe('NOT_FOUND');
    await client.confirm(named);
    expect((await peer.client.getGrant({ ...away.request, idempotencyKey: 'match' })).state).toBe('CONFIRMED');
    expect([(await client.release(named)).outcome, await away.allocated()]).toEqual(['SHUT_DOWN', []]);
    expect((await client.release(named)).outcome).toBe('NOT_FOUND');
  });

  it("is searched for without that counting as a caller's answer", async () => {
    const { near, away, request, policy, enter } = await scene({ homeServers: 1, farServers: 1 });
    const peer = await far.replica();
    await policy('home', 1);
    await policy('far', 2, [peer.address]);
    const entry = await enter();
    await entry.untilPeer('far', 'up');
    const call = { idempotencyKey: 'match', callId: 'lost' };
    const holders = [
      [entry.client, near],
      [peer.client, away],
    ];
    for (const [client, place] of holders) await client.allocate(place.request, call);
    expect((await entry.client.getGrant({ ...request, idempotencyKey: 'match' })).allocation.cluster).toBe('home');
    const outcomes = holders.map(([client, place]) => client.giveBack({ ...place.request, ...call }));
    expect(await Promise.all(outcomes)).toEqual(['REFUSED', 'GIVEN_BACK']);
  });

  it('is marked as a first call there, and withdrawn by a client that never got the reply', async () => {
    const { away, request, policy, enter } = await scene({ farServers: 1 });
    await policy('far', 1, [(await far.replica()).address]);
    const entry = await enter();
    await entry.untilPeer('far', 'up');
    const link = await faultyLink(entry.port);
    const client = entry.connect({ address: `127.0.0.1:${link.port}` });
    await client.capacity(request.namespace);
    link.holdReplies();
    const controller = new AbortController();
    const outcome = settle(client.allocate(request, { signal: controller.signal }));
    await until('the reply to be sent', () => entry.metric('usher_forwards_total', 'outcome="granted"'));
    const { metadata } = await far.cluster.server(away.namespace, 'gs-0');
    expect(metadata.annotations['usher.dev/grants']).toContain('!"]');
    controller.abort();
    link.resume();
    await outcome;
    await client.close();
    await expect.poll(away.allocated).toEqual([]);
  });

  it('is never called "not found" while that cluster cannot be asked', async () => {
    const { peer, entry, named } = await spilledOver();
    await peer.stop();
    const answers = await Promise.all(
      ['getGrant', 'confirm', 'release'].map((method) => settle(entry.client[method](named))),
    );
    expect(answers).toMatchObject(
      answers.map(() => ({ code: 'UNAVAILABLE', message: expect.stringContaining('"far"') })),
    );
  });
});
