import { once } from 'node:events';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { serversPath } from '../../dist/store/kubernetes/game-server-json.js';
import { seatRequest, seats } from '../support/fleet.js';
import { faultyLink } from '../support/network.js';
import { countBy, inTurn, times, until } from '../support/processes.js';
import { useOwnControlPlane } from '../support/scene.js';

const namesOf = (outcomes) => outcomes.flatMap(({ response }) => (response ? [response.gameServerName] : [])).sort();

describe('when things go wrong', () => {
  const stage = useOwnControlPlane();

  async function behindLink() {
    const link = await faultyLink(stage.cluster.port);
    return { link, replica: await stage.replica({ apiPort: link.port }) };
  }

  it('cut connections leave exactly the answered servers Allocated', async () => {
    const { request, allocated } = await stage.fleet(200);
    const { link, replica } = await behindLink();
    const outcomes = await inTurn(150, 16, (index) => (index % 40 === 20 && link.cut(), replica.grpc(request)));
    expect(namesOf(outcomes).length).toBeGreaterThan(100);
    await expect.poll(allocated, { timeout: 15_000 }).toEqual(namesOf(outcomes));
  });

  it('grants whose callers have left are given back: whole servers to Shutdown, seats by count', async () => {
    const [whole, shared] = [await stage.fleet(4), await stage.fleet(1, seats(10))];
    const { link, replica } = await behindLink();
    const seat = { ...shared.request, ...seatRequest() };
    await Promise.all([replica.grpc(seat), ...times(5, () => replica.grpc({ namespace: 'none' }))]);
    // Writes need pooled connections, because a new handshake would be held up too.
    const warm = await stage.fleet(8);
    await Promise.all(times(8, () => replica.grpc(warm.request, { 'usher-wait': '5s' })));
    const count = async () => (await stage.cluster.server(shared.namespace, 'gs-0')).status.counters.players.count;

    link.holdReplies();
    const outcomes = await Promise.all([
      replica.grpc(seat, {}, 800),
      ...times(3, () => replica.grpc(whole.request, {}, 800)),
    ]);
    expect(namesOf(outcomes)).toEqual([]);
    await until('the writes to land', async () => (await whole.allocated()).length === 3 && (await count()) === 2);
    link.resume();

    const states = async () => countBy(await stage.cluster.servers(whole.namespace), ({ status }) => status.state);
    await expect.poll(states, { timeout: 15_000 }).toEqual({ Shutdown: 3, Ready: 1 });
    await expect.poll(count, { timeout: 15_000 }).toBe(1);
    expect(await shared.allocated()).toEqual(['gs-0']);
  });

  it('copies of one key get one server, on any replica and after a restart', async () => {
    const { request, allocated } = await stage.fleet(40);
    const replicas = await Promise.all(times(3, () => stage.replica()));
    const granted = [];
    for (const key of ['a', 'b', 'c', 'd']) {
      const outcomes = await Promise.all(
        times(6, (index) => replicas[index % 3].grpc(request, { 'idempotency-key': key })),
      );
      expect(namesOf(outcomes)).toEqual(times(6, () => outcomes[0].response.gameServerName));
      granted.push(outcomes[0].response.gameServerName);
    }
    await expect.poll(allocated, { timeout: 15_000 }).toEqual(granted.toSorted());
    await Promise.all(replicas.map((replica) => replica.stop()));
    expect(namesOf([await (await stage.replica()).grpc(request, { 'idempotency-key': 'c' })])).toEqual([granted[2]]);
  });

  it('a watch that goes silent is replaced with no call to prompt it', async () => {
    const { namespace } = await stage.fleet(0);
    const { link, replica } = await behindLink();
    const seen = () => replica.metric('usher_gameservers', `"${namespace}"`);
    await stage.cluster.addServer({ name: 'early', namespace });
    await until('the watch to work', seen);
    link.silence();
    await stage.cluster.addServer({ name: 'late', namespace });
    expect(await seen()).toBe(1);
    await expect.poll(seen, { timeout: 60_000 }).toBe(2);
  });

  it('an API server that is down gives UNAVAILABLE and shows in probes, and an expired watch is listed again', async () => {
    const { namespace, request } = await stage.fleet(2);
    const replica = await stage.replica();
    await stage.cluster.apiServer.stop();
    expect((await replica.grpc(request)).code).toBe(14);
    await until('unreadiness', async () => (await replica.probe('/ready')).status === 503);
    expect(await replica.metric('usher_watch_stale_seconds')).toBeGreaterThan(0);
    expect((await replica.grpc({ namespace: 'empty' })).code).toBe(14);
    expect((await replica.rest(request)).headers['usher-not-run']).toBe('true');

    // Changes that it misses, and a second restart after which the API server cannot replay them.
    replica.child.kill('SIGSTOP');
    await stage.cluster.startApiServer();
    await stage.cluster.addServer({ name: 'new', namespace });
    for (const name of ['gs-0', 'gs-1']) await stage.cluster.must('DELETE', serversPath(namespace, name));
    await stage.cluster.apiServer.stop();
    await stage.cluster.startApiServer();
    replica.child.kill('SIGCONT');

    const granted = await until('an allocation', async () => (await replica.grpc(request)).response);
    expect(granted.gameServerName).toBe('new');
    expect(await replica.metric('usher_lists_total', 'gameservers')).toBe(2);
    expect((await replica.probe('/ready')).status).toBe(200);
  });

  it('no write is sent before Retry-After has passed', async () => {
    const { request } = await stage.fleet(5);
    const { pki, port } = stage.cluster;
    const writes = [];
    const proxy = https.createServer(pki.server, (incoming, reply) => {
      const { method, url: path, headers } = incoming;
      if (method === 'PATCH' && writes.push(performance.now()) === 1)
        return reply.writeHead(429, { 'retry-after': '2' }).end();
      const relay = (answer) => (reply.writeHead(answer.statusCode, answer.headers).flushHeaders(), answer.pipe(reply));
      incoming.pipe(
        https
          .request({ host: '127.0.0.1', port, ca: pki.ca.cert, method, path, headers }, relay)
          .on('error', () => reply.destroy()),
      );
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => (proxy.close(), proxy.closeAllConnections()));

    const replica = await stage.replica({ apiPort: proxy.address().port });
    const first = replica.grpc(request);
    await until('the refusal', () => replica.metric('usher_write_duration_seconds_count', 'throttled'));
    await sleep(100);
    expect(await replica.grpc(request, {}, 500)).toEqual({ code: 14, message: expect.stringContaining('slow down') });
    expect(namesOf(await Promise.all([first, replica.grpc(request)]))).toHaveLength(2);
    expect(Math.min(...writes.slice(1)) - writes[0]).toBeGreaterThan(1990);
  });
});
