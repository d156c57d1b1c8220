import { Agent } from 'node:http';
import { describe, expect, it } from 'vitest';
import { seatRequest, seats } from '../support/fleet.js';
import { faultyLink } from '../support/network.js';
import { NODE_ADDRESSES, UNSCHEDULED } from '../support/node-scene.js';
import { inTurn, until } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';

const PLAYERS = '/v1beta1/counters/players';

describe("the agent's writes", () => {
  const stage = useControlPlane();

  it('record the address with RequestReady in one write, and obey the Node annotation only when standalone', async () => {
    const scene = await stage.node({
      annotations: { 'usher.dev/address': 'game.example.com' },
      labels: { 'topology.kubernetes.io/zone': 'z1', 'kubernetes.io/os': 'linux' },
    });
    const [a, b] = [await scene.addGame('a', UNSCHEDULED), await scene.addGame('b', UNSCHEDULED)];
    const agent = await scene.startAgent({ STANDALONE: 'false' });
    await a.rest('POST', '/ready', {});
    expect(await a.stored()).toMatchObject({
      metadata: { generation: 2 },
      status: {
        state: 'RequestReady',
        nodeName: scene.nodeName,
        address: '203.0.113.50',
        addresses: [...NODE_ADDRESSES, { type: 'PodIP', address: a.ip }],
        ports: [{ port: 7333 }],
      },
    });
    expect((await a.rest('GET', '/node')).json).toEqual({
      name: scene.nodeName,
      address: '203.0.113.50',
      addresses: NODE_ADDRESSES,
      zone: 'z1',
      os: 'linux',
    });

    await agent.stop();
    await scene.startAgent();
    await b.rest('POST', '/ready', {});
    expect((await b.stored()).status).toMatchObject({ state: 'Ready', address: 'game.example.com' });
  });

  it('never make a server Ready while its Node has no address', async () => {
    const scene = await stage.node({ addresses: [{ type: 'Hostname', address: 'box' }] });
    const game = await scene.addGame('a', UNSCHEDULED);
    await scene.startAgent();
    expect(await game.rest('POST', '/ready', {})).toMatchObject({
      status: 400,
      json: { message: expect.stringContaining('has no address') },
    });
    expect(await game.state()).toBe('Starting');
  });

  it('follow the REST routes of Agones', async () => {
    const scene = await stage.node();
    const game = await scene.addGame('a', { ...seats(5), lists: { 'a b': { capacity: 3, values: ['x'] } } });
    await scene.startAgent();
    const list = '/v1beta1/lists/a%20b';
    const steps = [
      [
        'PATCH',
        PLAYERS,
        '{"capacity":9223372036854775807,"count":"9007199254740993"}',
        200,
        { name: 'players', count: '9007199254740993', capacity: '9223372036854775807' },
      ],
      ['PATCH', PLAYERS, { capacity: 4 }, 200, { count: '4', capacity: '4' }],
      ['PATCH', PLAYERS, { countDiff: '-1' }, 200, { count: '3' }],
      ['PATCH', PLAYERS, { count: 5 }, 400, { code: 11 }],
      ['PATCH', PLAYERS, {}, 400, { code: 3 }],
      ['GET', PLAYERS, undefined, 200, { count: '3', capacity: '4' }],
      ['GET', '/v1beta1/counters/constructor', undefined, 404, { code: 5 }],
      ['POST', `${list}:addValue`, { value: 'y' }, 200, { name: 'a b', capacity: '3', values: ['x', 'y'] }],
      ['POST', `${list}:addValue`, { value: 'y' }, 409, { code: 6 }],
      ['POST', `${list}:removeValue`, { value: 'z' }, 404, { code: 5 }],
      ['POST', `${list}:removeValue`, { value: 'x' }, 200, { values: ['y'] }],
      ['PATCH', list, { values: ['p', 'y', 'q', 'r'] }, 200, { capacity: '3', values: ['y', 'p', 'q'] }],
      ['PATCH', `${list}?updateMask=capacity`, { capacity: 2, values: [] }, 200, { values: ['y', 'p'] }],
      ['PATCH', list, { capacity: 1001 }, 400, { code: 11 }],
      ['PUT', '/metadata/label', { key: '../fleet', value: 'x' }, 400, { code: 3 }],
      ['PUT', '/metadata/annotation', { key: 'big', value: 'x'.repeat(200_000) }, 400, { code: 3 }],
      ['PUT', '/metadata/annotation', { key: 'note', value: '"}}\n' }, 200, {}],
      ['POST', '/ready', '{', 400, { code: 3 }],
      ['POST', '/health', {}, 200, {}],
      ['POST', '/reserve', { seconds: '0' }, 200, {}],
      ['POST', '/allocate', {}, 200, {}],
      [
        'GET',
        '/gameserver',
        undefined,
        200,
        {
          object_meta: {
            name: 'a',
            annotations: { 'agones.dev/sdk-note': '"}}\n', 'agones.dev/last-allocated': expect.any(String) },
          },
          spec: { health: { period_seconds: 5 } },
          status: { state: 'Allocated' },
        },
      ],
      ['POST', '/ready', {}, 200, {}],
      ['GET', '/gameserver', undefined, 200, { status: { state: 'Ready' } }],
      ['POST', '/alpha/player/connect', {}, 404, { code: 5 }],
    ];
    for (const [method, path, body, status, json] of steps)
      expect(await game.rest(method, path, body), `${method} ${path}`).toMatchObject({ status, json });
  });

  it('lose no seat beside an allocator, and no change to cut connections', async () => {
    const scene = await stage.node();
    const game = await scene.addGame('a', { state: 'Ready', ...seats(1000) });
    const link = await faultyLink(stage.cluster.port);
    const agent = await scene.startAgent({ CALLS_BURST: '1000' }, link.port);
    const { client } = await stage.replica();
    const increment = () => game.rest('PATCH', PLAYERS, { countDiff: 1 });
    const [replies] = await Promise.all([
      inTurn(100, 10, increment),
      inTurn(100, 4, () => client.allocate({ namespace: scene.namespace, ...seatRequest() })),
    ]);
    const count = async () => (await game.stored()).status.counters.players.count;
    expect([new Set(replies.map(({ status }) => status)), await count()]).toEqual([new Set([200]), 200]);
    expect(await agent.metric('usher_sdk_writes_total', 'written')).toBeLessThan(100);

    const keepAlive = { agent: new Agent({ keepAlive: true }) };
    await until('the watch', async () => (await game.rest('GET', PLAYERS, undefined, keepAlive)).json.count === '200');
    link.holdReplies();
    const unanswered = game.rest('PATCH', PLAYERS, { countDiff: 1 }, keepAlive);
    await until('the write to land', async () => (await count()) === 201);
    link.cut();
    link.resume();
    expect([(await unanswered).json.count, await count()]).toEqual(['201', 201]);
  });

  it('never undo an allocation that they had not seen', async () => {
    const scene = await stage.node();
    const game = await scene.addGame('a', {
      state: 'Allocated',
      ...seats(8, 2),
      lists: { names: { capacity: 8, values: ['old'] } },
    });
    const link = await faultyLink(stage.cluster.port);
    const agent = await scene.startAgent({}, link.port);
    const { client } = await stage.replica();
    const options = { agent: new Agent({ keepAlive: true }) };
    await inTurn(4, 4, () => game.rest('GET', '/gameserver', undefined, options));

    link.stall();
    await client.allocate({ namespace: scene.namespace, ...seatRequest({ lists: { names: { addValues: ['new'] } } }) });
    const calls = [
      ['POST', '/ready', {}],
      ['POST', '/reserve', { seconds: 1 }],
      ['PATCH', PLAYERS, { count: 0 }],
      ['PATCH', '/v1beta1/lists/names', { values: [] }],
    ];
    const replies = Promise.all(calls.map((call) => game.rest(...call, options)));
    await agent.probe('/metrics');
    await game.rest('POST', '/health', {});
    link.resume();
    expect((await replies).map(({ status }) => status)).toEqual([200, 409, 200, 200]);
    expect((await game.stored()).status).toMatchObject({
      state: 'Allocated',
      counters: { players: { count: 1 } },
      lists: { names: { values: ['new'] } },
    });
  });
});
