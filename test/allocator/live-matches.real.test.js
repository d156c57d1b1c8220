// What only a real API server can show about keeping a match: saved copies, its clock and Node Leases.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { NODE_LEASES_PATH } from '../../dist/store/kubernetes/node-json.js';
import { seatRequest, seats } from '../support/fleet.js';
import { send } from '../support/http.js';
import { until } from '../support/processes.js';
import { settle } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

/** Past a new replica's 10 s, and the latest turn of a replica that did not make the grant. */
const LONGER_THAN_A_LAPSE_MS = 16_000;
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const clockOffBy = (ms) => {
  const code = `const R=Date,now=()=>R.now()+${ms};globalThis.Date=class extends R{constructor(...a){super(...(a.length?a:[now()]))}static now=now}`;
  return { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(code)}` };
};

describe('a live match', () => {
  const stage = useControlPlane();
  const stateOf = async (namespace) => (await stage.cluster.server(namespace, 'gs-0')).status.state;

  it.each([
    ['a replica is watching', true],
    ['none is', false],
  ])('outlasts an old copy of its annotations that is applied while %s', async (_case, isWatched) => {
    const { namespace, request } = await stage.fleet(1, seats(10));
    let replica = await stage.replica();
    const named = (idempotencyKey) => ({ namespace, idempotencyKey, gameServerName: 'gs-0' });
    for (const idempotencyKey of ['stays', 'goes'])
      await replica.client.allocate({ ...request, ...seatRequest() }, { idempotencyKey, confirmWithinMs: 3000 });
    const { annotations } = (await stage.cluster.server(namespace, 'gs-0')).metadata;
    await replica.client.confirm(named('stays'));
    await replica.client.release(named('goes'));

    if (!isWatched) await replica.stop();
    // A replica that is watching needs no mark of kubectl's to notice.
    const applied = !isWatched && { [LAST_APPLIED]: JSON.stringify({ metadata: { annotations } }) };
    await stage.cluster.patchServer(namespace, 'gs-0', { metadata: { annotations: { ...annotations, ...applied } } });
    if (!isWatched) replica = await stage.replica();
    await sleep(isWatched ? LONGER_THAN_A_LAPSE_MS : 0);

    const stateOfGrant = async (key) =>
      settle(replica.client.getGrant(named(key))).then((each) => each.state ?? each.code);
    expect([await stateOfGrant('stays'), await stateOfGrant('goes')]).toEqual([
      isWatched ? 'CONFIRMED' : 'NOT_FOUND',
      'NOT_FOUND',
    ]);
    await replica.client.allocate({ ...request, ...seatRequest() }, { idempotencyKey: 'next' });
    const { status } = await stage.cluster.server(namespace, 'gs-0');
    expect([await stateOfGrant('next'), status.state, status.counters.players.count]).toEqual([
      'CONFIRMED',
      'Allocated',
      2,
    ]);
    expect([
      await replica.metric('usher_grants_pending'),
      (await replica.client.release(named('next'))).outcome,
    ]).toEqual([0, 'RETURNED']);
  });

  it('keeps its server, and can release its seats, after its game has called sdk.Allocate()', async () => {
    const { namespace, request } = await stage.fleet(1, seats(10));
    await (await stage.replica()).client.allocate({ ...request, ...seatRequest() }, { idempotencyKey: 'match' });
    await stage.cluster.patchServer(namespace, 'gs-0', {
      metadata: { annotations: { 'agones.dev/last-allocated': new Date().toISOString() } },
    });
    const later = await stage.replica();
    expect(await later.client.release({ namespace, idempotencyKey: 'match' })).toMatchObject({
      outcome: 'RETURNED',
      kept: [expect.stringContaining('allocated_elsewhere')],
    });
    const { counters } = (await stage.cluster.server(namespace, 'gs-0')).status;
    expect([counters.players.count, await later.metric('usher_kept_servers_total', 'allocated_elsewhere')]).toEqual([
      0, 1,
    ]);
  });

  // Further behind, the replica would refuse the test's certificates as not yet valid.
  it.each([-240_000, 3_600_000])(
    "has its deadline by the API server's clock, on a replica that is off by %i ms",
    async (ms) => {
      const { namespace, request } = await stage.fleet(1);
      const { client } = await stage.replica({ env: clockOffBy(ms) });
      const before = Date.now();
      await client.allocate(request, { idempotencyKey: 'match', confirmWithinMs: 60_000 });
      const after = Date.now();
      const grantedAt = Date.parse((await client.getGrant({ namespace, idempotencyKey: 'match' })).lapsesAt) - 60_000;
      expect(grantedAt).toSatisfy((time) => time > before - 2000 && time < after + 2000);
    },
  );

  it("does not lapse until its Node's Lease is renewed", async () => {
    const { namespace, request } = await stage.fleet(1, { node: 'leased' });
    const { client, metric } = await stage.replica();
    const spec = () => ({ renewTime: new Date().toISOString().replace('Z', '000Z'), leaseDurationSeconds: 120 });
    await stage.cluster.must('POST', NODE_LEASES_PATH, { metadata: { name: 'leased' }, spec: spec() });
    await client.allocate(request, { idempotencyKey: 'match', confirmWithinMs: 1000 });
    await sleep(LONGER_THAN_A_LAPSE_MS);
    expect([await stateOf(namespace), await metric('usher_forbidden_requests_total', 'leases')]).toEqual([
      'Allocated',
      0,
    ]);
    await stage.cluster.must('PATCH', `${NODE_LEASES_PATH}/leased`, { spec: spec() });
    await until('the lapse', async () => (await stateOf(namespace)) === 'Shutdown');
  });

  it('is not cut off by the age of the connection on which its call waits', async () => {
    const { namespace, request } = await stage.fleet(1, { state: 'Scheduled' });
    const replica = await stage.replica({ env: { MAX_CONNECTION_AGE: '1s', MAX_CONNECTION_AGE_GRACE: '1s' } });
    const call = replica.grpc(request, { 'usher-wait': '20s' });
    await sleep(4000);
    await stage.cluster.patchServer(namespace, 'gs-0', { status: { state: 'Ready' } });
    expect((await call).code).toBe(0);
  });

  it('is never left without its terms or its key by a misspelt header', async () => {
    const { namespace, request, allocated } = await stage.fleet(1);
    const { rest, client, address, tls } = await stage.replica();
    for (const [header, nearest] of [
      ['usher-confirm-whitin', 'usher-confirm-within'],
      ['usher_wait', 'usher-wait'],
      ['idempotency_key', 'idempotency-key'],
    ]) {
      expect(await rest(request, { [header]: '5s' })).toMatchObject({
        status: 400,
        text: expect.stringContaining(`one is ${nearest}`),
      });
    }
    expect(await allocated()).toEqual([]);
    const headers = { 'idempotency-key': 'match', idempotency_key: 'a', 'x-idempotency-key': 'b' };
    const replies = [await rest(request, headers), await rest(request, headers)];
    expect(replies.map((each) => [each.status, each.headers['usher-repeat']])).toEqual([
      [200, undefined],
      [200, 'true'],
    ]);
    expect((await client.allocate(request, { idempotencyKey: 'match' })).isRepeat).toBe(true);
    const body = { namespace, idempotencyKey: 'match' };
    const release = await send(`https://${address}/v1/release`, {
      ...tls,
      body,
      headers: { 'usher-keep-server': 'true' },
    });
    expect([release.status, await allocated()]).toEqual([400, ['gs-0']]);
  });
});
