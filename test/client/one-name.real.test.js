// Two real control planes, whose Pods are behind one DNS name.
import { describe, expect, it, onTestFinished } from 'vitest';
import { UsherClient } from '#client';
import { send } from '../support/http.js';
import { faultyLink, startDns } from '../support/network.js';
import { countBy, freePort, inTurn, times, until } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';
import { useControlPlane, useOwnControlPlane } from '../support/scene.js';

const NAME = 'usher.test';

describe('several clusters behind one name', () => {
  const stages = { eu: useControlPlane(), us: useOwnControlPlane() };
  let scenes = 0;

  /** `layout` has each cluster's numbers of Pods and of servers. */
  async function clusterSet(layout) {
    const namespace = `set-${++scenes}`;
    const { pki } = stages.eu.cluster;
    const port = await freePort();
    const places = Object.entries(layout)
      .flatMap(([cluster, [pods]]) => times(pods, () => cluster))
      .map((cluster, index) => ({ cluster, ip: `127.0.0.${index + 2}` }));
    const start = async (place) => {
      const env = { BIND_ADDRESS: place.ip, GRPC_PORT: port, CLUSTER_NAME: place.cluster, NAMESPACES: namespace };
      return { ...place, ...(await stages[place.cluster].replica({ pki, env })) };
    };
    for (const [cluster, [, servers]] of Object.entries(layout)) {
      await stages[cluster].cluster.namespace(namespace);
      await stages[cluster].cluster.addFleet(namespace, servers);
    }
    const pods = await Promise.all(places.map(start));
    const dns = await startDns(
      NAME,
      places.map(({ ip }) => ip),
    );
    const newClient = (options) => {
      const client = new UsherClient({
        address: `${NAME}:${port}`,
        tls: pki.client,
        dnsServers: [dns.address],
        ...options,
      });
      onTestFinished(() => client.close());
      return client;
    };
    const client = newClient();
    await until(
      'every Pod',
      () => client.clusters.reduce((sum, { servingPods }) => sum + servingPods, 0) === pods.length,
    );
    const allocatedIn = async (cluster) =>
      (await stages[cluster].cluster.allocatedNames(namespace)).map((name) => `${cluster} ${name}`);
    return {
      request: { namespace },
      pods,
      dns,
      client,
      newClient,
      restart: ({ cluster, ip }) => start({ cluster, ip }),
      addServer: (cluster, name) => stages[cluster].cluster.addServer({ namespace, name }),
      allocated: async () => (await Promise.all(Object.keys(layout).map(allocatedIn))).flat(),
    };
  }
  const placeOf = ({ cluster, gameServerName }) => `${cluster} ${gameServerName}`;

  it("are searched for a key without that counting as a caller's answer", async () => {
    const { request, pods, newClient, allocated } = await clusterSet({ eu: [1, 1], us: [1, 1] });
    const grant = { ...request, idempotencyKey: 'match' };
    const direct = pods.map(({ connect, tls }) => connect({ tls: { ...tls, serverName: NAME } }));
    for (const client of direct) await client.allocate(request, { idempotencyKey: 'match', callId: 'lost' });
    // With two grants, only the one that the key leads to is answered.
    expect((await newClient().getGrant(grant)).allocation.cluster).toBe('eu');
    const outcomes = await Promise.all(direct.map((client) => client.giveBack({ ...grant, callId: 'lost' })));
    expect([outcomes, (await allocated()).length]).toEqual([['REFUSED', 'GIVEN_BACK'], 1]);
  });

  it('name themselves in every reply, alike within a cluster and differently across', async () => {
    const replicas = await Promise.all([
      stages.eu.replica(),
      stages.eu.replica({ env: { KUBECONFIG: stages.eu.cluster.kubeconfig() } }),
      stages.us.replica(),
    ]);
    const [first, second, other] = await Promise.all(
      replicas.map(async ({ rest, probe, client, address, tls }) => {
        const replies = [await rest({}), await send(`https://${address}/nowhere`, tls), await probe('/ready')];
        await client.capacity();
        return [...new Set([...replies.map(({ headers }) => headers['usher-cluster']), client.clusters[0].name])];
      }),
    );
    expect([first, other]).toEqual([second, [expect.stringMatching(/^cluster-\w{10}$/)]]);
    expect(first).toEqual([expect.not.stringContaining(other[0])]);
  });

  it('get calls evenly over their Pods, and grant every server before any "no capacity"', async () => {
    const { request, pods, client, allocated } = await clusterSet({ eu: [2, 70], us: [1, 20] });
    await inTurn(60, 6, () => client.allocate(request));
    expect(await Promise.all(pods.map(({ metric }) => metric('usher_calls_total')))).toEqual([20, 20, 20]);
    expect(countBy(await inTurn(30, 6, () => client.allocate(request)), ({ cluster }) => cluster)).toEqual({ eu: 30 });
    const error = await settle(client.allocate(request));
    expect([error.code, error.shortfalls.map(({ selector }) => selector).sort(), (await allocated()).length]).toEqual([
      'NO_CAPACITY',
      ['eu: any Ready server', 'us: any Ready server'],
      90,
    ]);
    expect((await client.capacity(request.namespace)).fleets).toMatchObject([
      { cluster: 'eu', states: { Allocated: 70 } },
      { cluster: 'us', states: { Allocated: 20 } },
    ]);
    const listed = [];
    for await (const server of client.servers({ ...request, pageSize: 16 })) listed.push(placeOf(server));
    expect(listed).toEqual(await allocated());
  });

  it('give a key one server, whichever new process sends it', async () => {
    const { request, newClient, allocated } = await clusterSet({ eu: [1, 16], us: [2, 16] });
    const round = (client) =>
      Promise.all(
        times(16, async (index) => placeOf(await client.allocate(request, { idempotencyKey: `match-${index}` }))),
      );
    const first = await round(newClient());
    expect([await round(newClient()), await allocated()]).toEqual([first, first.toSorted()]);
    expect(Object.keys(countBy(first, (place) => place.slice(0, 2))).sort()).toEqual(['eu', 'us']);
  });

  it('find a key wherever it is, for a marked retry and for the calls that follow a grant', async () => {
    const { request, client, newClient, addServer, allocated, pods, dns } = await clusterSet({
      eu: [1, 0],
      us: [1, 1],
    });
    const [options, named] = [
      { idempotencyKey: 'match', clusters: ['eu', 'us'] },
      { ...request, idempotencyKey: 'match' },
    ];
    await client.allocate(request, { ...options, confirmWithinMs: 60_000 });
    await addServer('eu', 'new');
    await expect.poll(async () => (await client.dryRun(request)).allocation?.cluster).toBe('eu');

    const other = newClient({ refreshMs: 100 });
    const answers = [
      await client.allocate(request, options),
      await other.allocate(request, { ...options, isRetry: true }),
    ];
    answers.push((await other.getGrant(named)).allocation, (await other.confirm(named)).allocation);
    expect([answers.map(placeOf), await allocated()]).toEqual([times(4, () => 'us gs-0'), ['us gs-0']]);
    expect([(await other.release(named)).outcome, codeOf(await settle(other.getGrant(named)))]).toEqual([
      'SHUT_DOWN',
      'NOT_FOUND',
    ]);
    expect(placeOf(await client.allocate(request, options))).toBe('eu new');

    // As in a real set, the cluster's Pods then leave DNS.
    await pods[0].stop();
    dns.ips = [pods[1].ip];
    await until('the Pod to be forgotten', () => other.clusters.some(({ pods }) => pods === 0));
    expect(await settle(other.release(named))).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining('"eu"'),
    });
    expect((await other.capacity()).unanswered).toEqual([{ cluster: 'eu', cause: 'its Pods have left DNS' }]);
  });

  it('are tried only as a call names them', async () => {
    const { request, client } = await clusterSet({ eu: [1, 2], us: [1, 1] });
    const outcomeOf = async (clusters) =>
      settle(client.allocate(request, { clusters })).then((each) => each.code ?? each.cluster);
    expect(await inTurn(5, 1, (index) => outcomeOf([['us', 'eu'], ['us', 'eu'], ['us'], ['asia'], []][index]))).toEqual(
      ['us', 'eu', 'NO_CAPACITY', 'UNAVAILABLE', 'INVALID_ARGUMENT'],
    );
  });

  it('serve waiting calls from whichever gets a server, also one that joins during the wait', async () => {
    const { request, pods, dns, client, newClient, addServer } = await clusterSet({ eu: [1, 0], us: [1, 0] });
    const calls = times(4, (index) => client.allocate(request, { waitMs: 30_000, idempotencyKey: `match-${index}` }));
    const refusals = () => Promise.all(pods.map(({ metric }) => metric('usher_calls_total', 'NO_CAPACITY')));
    await until('a round of each', async () => (await refusals()).reduce((sum, each) => sum + each) >= 4);
    await Promise.all(times(4, (index) => addServer('us', `late-${index}`)));
    expect((await Promise.all(calls)).map(({ cluster }) => cluster)).toEqual(times(4, () => 'us'));

    dns.ips = [pods[0].ip];
    const call = newClient({ refreshMs: 100 }).allocate(request, { waitMs: 60_000 });
    await until('the call to wait', () => pods[0].metric('usher_calls_in_progress'));
    await addServer('us', 'joins');
    dns.ips = pods.map(({ ip }) => ip);
    expect(placeOf(await call)).toBe('us joins');
  });

  it('settle a lost answer where it arose, and withdraw it only if that cluster stays away', async () => {
    const { request, pods, newClient, allocated } = await clusterSet({ eu: [1, 2], us: [1, 1] });
    const link = await faultyLink(pods[0].port, pods[0].ip);
    const client = newClient({
      address: [`127.0.0.1:${link.port}`, pods[1].address],
      tls: { ...pods[0].tls, serverName: NAME },
    });
    await client.capacity();
    const loseAnswer = async (grants) => {
      link.holdReplies();
      const call = client.allocate(request, { clusters: ['eu', 'us'] });
      await until('the grant', async () => (await allocated()).length === grants);
      return { call };
    };
    const first = await loseAnswer(1);
    link.cut();
    link.resume();
    expect(placeOf(await first.call)).toBe('eu gs-0');
    await expect.poll(() => client.clusters[0].pendingWithdrawals, { timeout: 15_000 }).toBe(0);

    const second = await loseAnswer(2);
    expect([placeOf(await second.call), client.clusters[0].pendingWithdrawals]).toEqual(['us gs-0', 1]);
    link.resume();
    await expect.poll(allocated, { timeout: 30_000 }).toEqual(['eu gs-0', 'us gs-0']);
  });

  it.each(['dies', 'goes silent'])(
    'fail no call, and leak no server, when a Pod and then a whole cluster %s under load',
    async (fault) => {
      const { request, pods, client, restart, allocated } = await clusterSet({ eu: [1, 160], us: [2, 100] });
      const { cluster } = stages.us;
      const strike = (child) => (fault === 'dies' ? child.stop() : child.kill('SIGSTOP'));
      const outcomes = await inTurn(160, 16, async (index) => {
        if (index === 40) await strike(pods[1].child);
        if (index === 100) await Promise.all([pods[2].child, cluster.apiServer].map(strike));
        return settle(client.allocate(request, index % 2 ? { idempotencyKey: `match-${index}` } : {}));
      });
      const owed = client.clusters.find(({ name }) => name === 'us').pendingWithdrawals;
      if (fault === 'dies') await cluster.startApiServer().then(() => restart(pods[1]));
      else for (const child of [cluster.apiServer, pods[1].child, pods[2].child]) child.kill('SIGCONT');

      expect([countBy(outcomes, codeOf), owed > 0]).toEqual([{ OK: 160 }, true]);
      await until(
        'the withdrawals',
        () => client.clusters.every(({ pendingWithdrawals }) => pendingWithdrawals === 0),
        60,
      );
      await expect.poll(allocated, { timeout: 60_000, interval: 500 }).toEqual(outcomes.map(placeOf).sort());
    },
  );
});
