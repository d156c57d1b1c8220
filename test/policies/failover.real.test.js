import { describe, expect, it } from 'vitest';
import { fakeAllocator, granting, notRunning, refusing } from '../support/fake-allocator.js';
import { faultyLink, silentPort } from '../support/network.js';
import { freePort, inTurn, until } from '../support/processes.js';
import { codeOf } from '../support/replica.js';
import { useTwoClusters } from '../support/two-clusters.js';

describe('failing over', () => {
  const { home, far, scene } = useTwoClusters();
  const states = async ({ namespace }) => (await far.cluster.servers(namespace)).map(({ status }) => status.state);

  /** The preferred cluster has one server and is reached over a link. The home cluster comes second. */
  async function farFirst(peerOptions) {
    const parts = await scene({ homeServers: 3, farServers: 1 });
    const peer = await far.replica(peerOptions);
    const link = await faultyLink(peer.port);
    await parts.policy('far', 1, [`127.0.0.1:${link.port}`]);
    await parts.policy('home', 2);
    const entry = await parts.enter();
    await entry.untilPeer('far', 'up');
    const untilTaken = () => until('the grant to be written', async () => (await parts.away.allocated()).length === 1);
    return { ...parts, peer, link, entry, untilTaken };
  }

  it('passes peers that are silent or refuse connections, lists their causes, and returns once one is back', async () => {
    const { policy, enter } = await scene({ homeServers: 2, farServers: 1 });
    const port = await freePort();
    await policy('silent', 1, [`127.0.0.1:${await silentPort()}`]);
    await policy('refusing', 2, [`127.0.0.1:${port}`]);
    await policy('home', 3);
    const entry = await enter();
    expect((await entry.call({ timeoutMs: 3000 })).source).toBe('local');
    await entry.untilPeer('silent', 'down');
    expect((await entry.call()).source).toBe('local');
    expect(await entry.call()).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringMatching(/"silent".*no answer.*"refusing".*ECONNREFUSED.*"home": no capacity/),
    });
    expect(await entry.metric('usher_peer_up')).toBe(0);

    await far.replica({ env: { GRPC_PORT: port } });
    await entry.untilPeer('refusing', 'up');
    expect((await entry.call()).source).toBe(`127.0.0.1:${port}`);
    expect(await entry.metric('usher_peer_up', 'refusing')).toBe(1);
  });

  it.each([
    ['fails', refusing(13)],
    ['never answers', () => {}],
  ])('skips an Agones peer that is healthy but %s, asks it once, and returns after a probe', async (_fault, fault) => {
    const { policy, enter } = await scene({ homeServers: 5 });
    let answer = fault;
    const agones = await fakeAllocator((...args) => answer(...args), { pki: far.cluster.pki });
    const realCalls = () => agones.calls.filter(({ request }) => !JSON.stringify(request).includes('usher.dev/probe'));
    await policy('agones', 1, [agones.address]);
    await policy('home', 2);
    const entry = await enter();
    await entry.untilPeer('agones', 'up');
    expect(await inTurn(5, 1, async () => (await entry.call({ timeoutMs: 4000 })).source)).toEqual(
      Array(5).fill('local'),
    );
    expect([
      realCalls().length,
      await entry.stateOf('agones'),
      await entry.metric('usher_withdrawals_total', 'abandoned'),
    ]).toEqual([1, 'down', 1]);

    answer = granting('theirs');
    await entry.untilPeer('agones', 'up');
    expect((await entry.call()).gameServerName).toBe('theirs');
  });

  it('moves on from a peer that turns it away, without treating the call as lost', async () => {
    const { policy, enter } = await scene({ homeServers: 1 });
    const peer = await fakeAllocator(notRunning, { pki: far.cluster.pki, claimsUsher: true });
    await policy('busy', 1, [peer.address]);
    await policy('home', 2);
    const entry = await enter();
    await entry.untilPeer('busy', 'up');
    expect((await entry.call()).source).toBe('local');
    const marks = peer.calls.map(({ headers }) => headers['usher-retry']);
    // The second attempt is for another Pod behind the same endpoint.
    expect([marks, await entry.metric('usher_give_backs_pending')]).toEqual([[undefined, undefined], 0]);
  });

  it('asks again when the answer is lost, and so takes one server', async () => {
    const { near, away, link, entry, untilTaken } = await farFirst();
    link.holdReplies();
    const call = entry.call();
    await untilTaken();
    link.cut();
    link.resume();
    expect((await call).source).toBe(`127.0.0.1:${link.port}`);
    expect([await near.allocated(), await away.allocated()]).toEqual([[], ['gs-0']]);
  });

  it('moves on from a peer that is killed mid-call, whose successor then gives the grant back', async () => {
    const { away, request, peer, link, entry, untilTaken } = await farFirst();
    link.holdReplies();
    const call = entry.grpc(request);
    await untilTaken();
    await peer.stop();
    link.cut();
    link.resume();
    expect((await call).response.source).toBe('local');
    expect([await states(away), await entry.metric('usher_give_backs_pending')]).toEqual([['Allocated'], 1]);

    await far.replica({ env: { GRPC_PORT: peer.port } });
    await expect.poll(() => states(away), { timeout: 20_000 }).toEqual(['Shutdown']);
    await expect.poll(() => entry.metric('usher_withdrawals_total', 'given_back')).toBe(1);
  });

  it('leaves that grant alone if another call has been answered with it', async () => {
    const { away, peer, link, entry, untilTaken } = await farFirst();
    link.holdReplies();
    const call = entry.call({ idempotencyKey: 'match', isFirst: true });
    await untilTaken();
    expect((await call).source).toBe('local');
    expect(codeOf(await peer.client.allocate(away.request, { idempotencyKey: 'match' }))).toBe('OK');
    link.resume();
    await until('the refusal', () => entry.metric('usher_withdrawals_total', 'refused'));
    expect(await states(away)).toEqual(['Allocated']);
  });

  it('withdraws a forwarded call whose caller has left', async () => {
    const { near, away, link, entry, untilTaken } = await farFirst();
    const controller = new AbortController();
    link.holdReplies();
    const call = entry.call({ signal: controller.signal });
    await untilTaken();
    controller.abort();
    expect(codeOf(await call)).toBe('CANCELLED');
    await until('the call to end', async () => (await entry.metric('usher_calls_in_progress')) === 0);
    link.resume();
    await expect.poll(() => states(away), { timeout: 20_000 }).toEqual(['Shutdown']);
    expect(await near.allocated()).toEqual([]);
  });

  it('gives a marked retry its grant, though it now selects other policies or names other clusters', async () => {
    const { near, policy, enter, sharedPeer } = await scene({ homeServers: 1, farServers: 2 });
    await policy('home', 1, undefined, { labels: { region: 'eu' } });
    await policy('far', 2, [(await sharedPeer()).address], { labels: { region: 'us' } });
    const entry = await enter();
    const region = (region) => ({
      multiClusterSetting: { enabled: true, policySelector: { matchLabels: { region } } },
    });
    const first = await entry.call({ idempotencyKey: 'match' }, region('us'));
    const retry = { idempotencyKey: 'match', isRetry: true };
    const repeats = [
      await entry.call(retry, region('eu')),
      await entry.call(retry, region('none')),
      await entry.call({ ...retry, clusters: ['home'] }),
    ];
    expect([repeats, first.cluster, await near.allocated()]).toEqual([[first, first, first], 'far', []]);
  });

  it('tries just the clusters that usher-clusters names, in that order', async () => {
    const { request, policy, enter, sharedPeer } = await scene({ homeServers: 2, farServers: 1 });
    await policy('home', 1);
    await policy('far', 2, [(await sharedPeer()).address], { weight: 0 });
    const { rest } = await enter();
    const ask = async (names, body = request) => {
      const { status, headers, json } = await rest(body, { 'usher-clusters': names });
      return headers['usher-source-cluster'] ?? `${status} ${json.message}`;
    };
    expect([
      await ask('far, home'),
      await ask('far,home'),
      await ask('far'),
      await ask('fra'),
      await ask('far,,home'),
      await ask('home', { namespace: request.namespace }),
    ]).toEqual([
      'far',
      'home',
      expect.stringMatching(/^429/),
      expect.stringMatching(/^400 .*"fra": no selected policy/),
      expect.stringMatching(/^400 usher-clusters/),
      expect.stringMatching(/^400 .*needs multiClusterSetting/),
    ]);
  });

  it('gives a marked retry the grant that spilled over, though the first cluster now has room', async () => {
    const { near, policy, enter, sharedPeer } = await scene({ farServers: 2 });
    await policy('home', 1);
    await policy('far', 2, [(await sharedPeer()).address]);
    const first = await (await enter()).call({ idempotencyKey: 'match' });
    await home.cluster.addServer({ name: 'new', namespace: near.namespace });

    const other = await enter();
    const retry = { idempotencyKey: 'match', isRetry: true };
    expect(await other.call(retry)).toEqual(first);
    expect(codeOf(await other.call(retry, { scheduling: 'Distributed' }))).toBe('INVALID_ARGUMENT');
    expect(await near.allocated()).toEqual([]);
  });
});
