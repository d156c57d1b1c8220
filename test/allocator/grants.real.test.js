// What follows a grant, on a real API server.
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { seatRequest, seats } from '../support/fleet.js';
import { send } from '../support/http.js';
import { countBy, inTurn, times, until, writeFiles } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const LOBBY = { ...seats(10), lists: { players: { capacity: 10, values: [] } } };
const TRACE_ID = '0af7651916cd43dd8448eb211c80319c';

describe('a grant', () => {
  const stage = useControlPlane();
  const reasonsIn = async (namespace) =>
    (await stage.cluster.must('GET', `/api/v1/namespaces/${namespace}/events`)).items.map(({ reason }) => reason);

  it('is found, confirmed and released on any replica, with a line, a metric and an Event', async () => {
    const { namespace, request } = await stage.fleet(1);
    const [maker, other] = await Promise.all(times(2, () => stage.replica()));
    const named = { namespace, idempotencyKey: 'match "1"' };
    const options = {
      idempotencyKey: named.idempotencyKey,
      confirmWithinMs: 60_000,
      traceparent: `00-${TRACE_ID}-b7ad6b7169203331-01`,
    };
    const allocation = await maker.client.allocate(request, options);
    await maker.client.allocate(request, options);

    const found = await other.client.getGrant(named);
    expect(found).toMatchObject({ state: 'PENDING', client: 'matchmaker', allocation });
    expect(Date.parse(found.lapsesAt) - Date.parse(found.grantedAt)).toBe(60_000);
    expect(await other.client.confirm(named)).toMatchObject({ state: 'CONFIRMED', lapsesAt: '' });
    expect((await maker.client.getGrant(named)).state).toBe('CONFIRMED');
    expect(await other.client.release(named)).toEqual({ outcome: 'SHUT_DOWN', kept: [], gameServerName: 'gs-0' });
    const hinted = { ...named, gameServerName: 'gs-0' };
    expect([(await maker.client.release(hinted)).outcome, codeOf(await settle(maker.client.getGrant(hinted)))]).toEqual(
      ['NOT_FOUND', 'NOT_FOUND'],
    );

    const timed = { key: named.idempotencyKey, waitingMs: expect.any(Number), writingMs: expect.any(Number) };
    // Lines are written in batches, so they can trail a reply or an Event.
    await expect
      .poll(() => maker.logs().filter(({ message }) => message === 'allocate'))
      .toMatchObject([false, true].map((repeat) => ({ ...timed, repeat, traceId: TRACE_ID, confirmWithinMs: 60_000 })));
    await expect
      .poll(() => other.logs().find(({ message }) => message === 'release'))
      .toMatchObject({
        ...timed,
        outcome: 'SHUT_DOWN',
        server: 'gs-0',
      });
    expect(await other.metric('usher_releases_total', 'SHUT_DOWN')).toBe(1);
    await expect.poll(() => reasonsIn(namespace)).toContain('Released');
  });

  it('lapses once, after the replica that made it has died', async () => {
    const { namespace, request } = await stage.fleet(1);
    const [maker, ...others] = await Promise.all(times(3, () => stage.replica()));
    await maker.client.allocate(request, { idempotencyKey: 'lost', confirmWithinMs: 1000 });
    const { keyHash } = await until('its line', () => maker.logs().find(({ message }) => message === 'allocate'));
    await maker.stop();
    await until('the lapse', async () => (await reasonsIn(namespace)).includes('GrantLapsed'), 40, 200);
    const { status, metadata } = await stage.cluster.server(namespace, 'gs-0');
    expect([status.state, metadata.generation]).toEqual(['Shutdown', 3]);
    await expect
      .poll(() => others.flatMap(({ logs }) => logs()).filter(({ message }) => message === 'lapsed'))
      .toMatchObject([{ outcome: 'shutdown', keyHash }]);
    expect((await Promise.all(others.map(({ metric }) => metric('usher_lapses_total')))).sort()).toEqual([0, 1]);
  });

  it('leaves the seats exact when releases race with joins on three replicas', async () => {
    const { namespace, request } = await stage.fleet(1, {
      ...seats(100),
      lists: { players: { capacity: 100, values: [] } },
    });
    const replicas = await Promise.all(times(3, () => stage.replica()));
    const join = (index) =>
      replicas[index % 3].client.allocate(
        { ...request, ...seatRequest({ lists: { players: { addValues: [`p${index}`] } } }) },
        { idempotencyKey: `p${index}` },
      );
    await join(0);
    const outcomes = await inTurn(40, 10, async (index) => {
      await join(index + 1);
      if (index % 2) return [];
      return Promise.all(
        replicas.map(
          async ({ client }) =>
            (await client.release({ namespace, idempotencyKey: `p${index + 1}`, gameServerName: 'gs-0' })).outcome,
        ),
      );
    });
    const { counters, lists } = (await stage.cluster.server(namespace, 'gs-0')).status;
    expect([counters.players.count, lists.players.values.sort()]).toEqual([
      21,
      times(21, (index) => `p${2 * index}`).sort(),
    ]);
    expect(countBy(outcomes.flat())).toEqual({ RETURNED: 20, NOT_FOUND: 40 });
  });

  it('has the same calls over REST, under the client policy', async () => {
    const { namespace, request } = await stage.fleet(3, LOBBY);
    const policy = JSON.stringify({ clients: [{ commonName: 'matchmaker', namespaces: [namespace] }] });
    const { rest, address, tls } = await stage.replica({
      env: { CLIENT_POLICY_FILE: path.join(writeFiles({ policy }), 'policy') },
    });
    const get = (route, query) => send(`https://${address}/v1/${route}?${new URLSearchParams(query)}`, tls);
    const post = (route, body) => send(`https://${address}/v1/${route}`, { ...tls, body });
    const named = { namespace, idempotencyKey: 'a&b=c/d' };
    const seat = { ...request, ...seatRequest({ lists: { players: { addValues: ['ann'] } } }) };
    const { gameServerName } = (
      await rest(seat, { 'idempotency-key': named.idempotencyKey, 'usher-confirm-within': '1m' })
    ).json;

    expect((await get('grant', named)).json).toMatchObject({ state: 'PENDING', allocation: { gameServerName } });
    expect((await get('servers', { namespace, list: 'players', containsValue: 'ann' })).json).toMatchObject({
      servers: [
        {
          gameServerName,
          state: 'Allocated',
          counters: { players: { count: '1' } },
          pendingGrants: [{ client: 'matchmaker' }],
        },
      ],
    });
    const first = (await get('servers', { namespace, pageSize: 2 })).json;
    const second = (await get('servers', { namespace, pageSize: 2, pageToken: first.nextPageToken })).json;
    expect([[...first.servers, ...second.servers].map((each) => each.gameServerName), second.nextPageToken]).toEqual([
      ['gs-0', 'gs-1', 'gs-2'],
      '',
    ]);
    expect((await post('confirm', named)).json.state).toBe('CONFIRMED');
    expect((await post('release', { ...named, keepServer: true })).json.outcome).toBe('RETURNED');
    expect((await get('grant', { ...named, gameServerName })).status).toBe(404);

    const foreign = { ...named, namespace: 'default' };
    const refusals = [
      get('grant', foreign),
      post('confirm', foreign),
      post('release', foreign),
      get('servers', { namespace: 'default' }),
    ];
    expect((await Promise.all(refusals)).map(({ status }) => status)).toEqual([403, 403, 403, 403]);
    for (const [query, field] of [
      [{ state: 'Alocated' }, 'state'],
      [{ list: 'players' }, 'containsValue'],
      [{ allocatedBefore: 'yesterday' }, 'allocatedBefore'],
      [{ labelselector: 'a=b' }, 'labelselector'],
    ]) {
      expect(await get('servers', { namespace, ...query })).toMatchObject({
        status: 400,
        text: expect.stringContaining(field),
      });
    }
  });

  it('is refused with terms that could never be met', async () => {
    const { request, allocated } = await stage.fleet(1, LOBBY);
    const { rest } = await stage.replica();
    const terms = { 'idempotency-key': 'k', 'usher-confirm-within': '5s' };
    for (const [headers, cause] of [
      [{ 'usher-confirm-within': '5s' }, 'needs an idempotency-key'],
      [{ ...terms, 'usher-confirm-within': '2h' }, 'from 1s to 1h'],
      [{ 'idempotency-key': 'k', 'usher-confirm-labels': 'a=b' }, 'needs usher-confirm-within'],
      [{ ...terms, 'usher-confirm-labels': '' }, 'must not be empty'],
      [{ ...terms, 'usher-confirm-list': 'players' }, 'adds no values'],
      [{ ...terms, 'usher-reply-when': 'confirmed' }, 'needs usher-confirm-labels'],
    ]) {
      expect(await rest(request, headers)).toMatchObject({ status: 400, text: expect.stringContaining(cause) });
    }
    expect(await allocated()).toEqual([]);
  });
});
