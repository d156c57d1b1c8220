// Two real control planes, whose replicas are a set behind one DNS name, and callers that know nothing of that.
import fs from 'node:fs';
import { describe, expect, it } from 'vitest';
import { inSet, restOf, untilJoined } from '../support/cluster-set.js';
import { seatRequest, seats } from '../support/fleet.js';
import { startDns } from '../support/network.js';
import { createPki } from '../support/pki.js';
import { countBy, freePort, inTurn, times, until, writeFiles } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const IPS = { eu: '127.0.3.1', us: '127.0.3.2' };

describe('a cluster set', () => {
  const stages = { eu: useControlPlane(), us: useControlPlane() };
  let [pki, scenes] = [undefined, 0];

  async function startSet(sizes, envs = {}) {
    pki ??= createPki(Object.values(IPS));
    const [namespace, port] = [`pool-${++scenes}`, await freePort()];
    const dns = await startDns('usher.test', Object.values(IPS));
    const start = async (name) => {
      const { cluster, replica } = stages[name];
      await cluster.namespace(namespace);
      for (const index of times(sizes[name], Number))
        await cluster.addServer({ namespace, name: `${name}-${index}`, ...seats(3) });
      // Without a port, the set's is the replica's own.
      const set = { ...inSet(pki, ['usher.test']), PEER_DNS_SERVERS: dns.address };
      const pod = await replica({
        pki,
        env: { ...set, BIND_ADDRESS: IPS[name], GRPC_PORT: port, CLUSTER_NAME: name, ...envs[name] },
      });
      return { ...pod, call: restOf(pod) };
    };
    const [eu, us] = await Promise.all([start('eu'), start('us')]);
    for (const pod of [eu, us]) await untilJoined(pod, 1);
    const sum = async (...args) => (await eu.metric(...args)) + (await us.metric(...args));
    return { eu, us, dns, namespace, request: { namespace }, sum, turn: (index) => [eu, us][index % 2] };
  }

  it('is one pool, with one server for a key, whichever Pod is asked', async () => {
    const { eu, us, namespace, request, sum, turn } = await startSet({ eu: 3, us: 3 });
    const seat = { ...request, ...seatRequest() };
    const key = (index) => ({ 'idempotency-key': `player-${index}`, 'usher-confirm-within': '1m' });
    const seated = await inTurn(6, 1, (index) => turn(index).grpc(seat, key(index)));
    const names = seated.map(({ response }) => response.gameServerName);
    expect(Object.values(countBy(names))).toEqual([3, 3]);
    const repeats = await inTurn(6, 1, (index) => turn(index + 1).rest(seat, key(index)));
    expect(
      repeats.map(({ json, headers }) => [
        json.gameServerName,
        headers['usher-source-cluster'],
        headers['usher-cluster'],
      ]),
    ).toEqual(names.map((name, index) => [name, name.slice(0, 2), index % 2 ? 'eu' : 'us']));

    const named = { namespace, idempotencyKey: 'player-0' };
    const far = names[0].startsWith('eu') ? us : eu;
    const { json: confirmed } = await far.call('/v1/confirm', named);
    expect(confirmed).toMatchObject({
      state: 'CONFIRMED',
      client: 'matchmaker',
      allocation: { counters: { players: { count: '3' } } },
    });
    expect((await far.call('/v1/release', named)).json).toMatchObject({
      outcome: 'RETURNED',
      gameServerName: names[0],
    });
    expect((await far.call('/v1/confirm', named)).status).toBe(404);

    const rest = await inTurn(5, 1, () => eu.rest(request));
    expect(rest.map(({ status }) => status)).toEqual([200, 200, 200, 200, 429]);
    expect(
      rest
        .map(({ headers }) => headers['usher-source-cluster'])
        .slice(0, 4)
        .join(),
    ).toMatch(/^(eu,)+us/);
    expect(rest[4].json.details.map(({ metadata }) => metadata.selector)).toEqual([
      'eu: any Ready server',
      'us: any Ready server',
    ]);
    const counts = [
      ['usher_calls_total'],
      ['usher_confirms_total'],
      ['usher_releases_total'],
      ['agones_gameserver_allocations_duration_seconds_count', 'fleet_name="arena"'],
    ];
    expect(await Promise.all(counts.map((args) => sum(...args)))).toEqual([17, 2, 1, 16]);

    const waiting = eu.grpc(request, { 'usher-wait': '20s' });
    await until('the call to wait', () => eu.metric('usher_calls_in_progress'));
    await stages.us.cluster.addServer({ namespace, name: 'us-late' });
    expect((await waiting).response).toMatchObject({ gameServerName: 'us-late', source: us.address });
  });

  it('is read as a whole, names a cluster that it leaves out, and never takes that one for empty', async () => {
    const { eu, us, dns, namespace, request, turn } = await startSet({ eu: 2, us: 3 }, { eu: { DRAIN: 'true' } });
    const listed = [];
    for (let token = '', page = 0; page === 0 || token; page++) {
      const { json } = await turn(page).call(`/v1/servers?namespace=${namespace}&pageSize=3&pageToken=${token}`);
      listed.push(json.servers.map(({ cluster, gameServerName }) => `${cluster} ${gameServerName}`));
      token = json.nextPageToken;
    }
    expect(listed).toEqual([
      ['eu eu-0', 'eu eu-1', 'us us-0'],
      ['us us-1', 'us us-2'],
    ]);
    expect((await eu.client.capacity(namespace)).fleets).toMatchObject([
      { cluster: 'eu', states: { Ready: 2 }, draining: true },
      { cluster: 'us', states: { Ready: 3 } },
    ]);
    expect(await eu.client.dryRun(request)).toMatchObject({
      allocation: { cluster: 'us' },
      selector: 'any Ready server',
    });
    expect((await eu.rest(request, { 'usher-local': 'true' })).json.message).toContain(
      '2 in a cluster that is draining',
    );

    // A key that the client makes up stays near, and needs no other cluster for a seat there.
    const takeSeat = () => us.client.allocate({ ...request, ...seatRequest() });
    await takeSeat();
    const own = us.connect({ local: true });
    await until('its watch', async () => (await own.capacity(namespace)).fleets[0].states.Allocated);
    const requests = await us.metric('usher_cluster_set_requests_total');
    await takeSeat();
    expect(await us.metric('usher_cluster_set_requests_total')).toBe(requests);

    // The client makes one call, and the Pod does the rest.
    const asked = await eu.metric('usher_calls_total');
    expect((await eu.client.allocate(request, { idempotencyKey: 'far', callId: 'mine' })).cluster).toBe('us');
    expect(await eu.metric('usher_calls_total')).toBe(asked + 1);
    expect(await eu.client.giveBack({ namespace, idempotencyKey: 'far', callId: 'mine' })).toBe('GIVEN_BACK');

    await us.stop();
    dns.ips = [IPS.eu];
    const [capacity, page, dryRun, ...errors] = await Promise.all(
      [
        eu.client.capacity(namespace),
        eu.client.listServers(request),
        eu.client.dryRun(request),
        eu.client.allocate(request),
        eu.client.confirm({ namespace, idempotencyKey: 'far' }),
        eu.client.release({ namespace, idempotencyKey: 'far' }),
      ].map(settle),
    );
    expect([capacity, page, dryRun]).toMatchObject(times(3, () => ({ unanswered: [{ cluster: 'us' }] })));
    expect(errors).toMatchObject(times(3, () => ({ code: 'UNAVAILABLE', message: expect.stringContaining('"us"') })));
    expect([page.servers.length, await eu.metric('usher_cluster_set_up', '"us"')]).toEqual([2, 0]);
  });

  it("applies the allocating cluster's client policy to the original caller, for whom only a peer can vouch", async () => {
    const clients = [{ commonName: 'matchmaker', namespaces: ['*'], calls: ['Allocate', 'GetGrant'] }];
    const CLIENT_POLICY_FILE = `${writeFiles({ 'policy.json': JSON.stringify({ clients }) })}/policy.json`;
    const { eu, us, namespace, request } = await startSet({ eu: 0, us: 3 }, { us: { CLIENT_POLICY_FILE } });
    const as = (pod, name) => restOf({ ...pod, tls: pki.issueClient(name) });
    expect((await eu.rest(request, { 'idempotency-key': 'match' })).status).toBe(200);
    expect(codeOf(await settle(eu.client.release({ namespace, idempotencyKey: 'match' })))).toBe('PERMISSION_DENIED');
    expect((await as(eu, 'guest')('/gameserverallocation', request)).json.message).toMatch(
      /"us": client "guest" may not/,
    );

    const caller = { address: '', identity: { commonName: 'matchmaker', altNames: [], fingerprint: '' } };
    const vouch = { 'usher-forwarded-for': Buffer.from(JSON.stringify(caller)).toString('base64url') };
    const statusOf = async (pod, name, headers) =>
      (await as(pod, name)('/gameserverallocation', request, headers)).status;
    expect([
      await statusOf(us, 'guest', vouch),
      await statusOf(us, 'usher-peer'),
      await statusOf(us, 'usher-peer', { 'usher-forwarded-for': '!' }),
      // A forwarded call is never forwarded again.
      await statusOf(eu, 'usher-peer', vouch),
      await statusOf(us, 'usher-peer', vouch),
    ]).toEqual([403, 403, 400, 429, 200]);
  });

  it('tells apart two clusters that claim one name, and reports them', async () => {
    const { eu, request } = await startSet({ eu: 1, us: 1 }, { us: { CLUSTER_NAME: 'eu' } });
    const outcomes = await inTurn(3, 1, () => eu.rest(request, { 'usher-clusters': 'eu' }));
    expect(outcomes.map(({ status }) => status)).toEqual([200, 200, 429]);
    await expect.poll(() => eu.metric('usher_cluster_set_problems', 'same_name')).toBe(1);
  });

  it("keeps a cluster's derived name when its CA is rotated", async () => {
    const { cluster, replica } = stages.eu;
    const { SERVICE_ACCOUNT_DIR } = cluster.podEnvironment(await cluster.chartAccount());
    fs.appendFileSync(`${SERVICE_ACCOUNT_DIR}/ca.crt`, stages.us.cluster.pki.ca.cert);
    const pods = await Promise.all([replica(), replica({ env: { SERVICE_ACCOUNT_DIR } })]);
    const names = await Promise.all(pods.map(async ({ probe }) => (await probe('/ready')).headers['usher-cluster']));
    expect(names).toEqual([expect.stringMatching(/^cluster-/), names[0]]);
  });
});
