// When a replica opens connections to the API server. Each is a handshake, which takes seconds on a busy one.
import { once } from 'node:events';
import https from 'node:https';
import { pipeline } from 'node:stream';
import { describe, expect, it, onTestFinished } from 'vitest';
import { seatRequest, seats } from '../support/fleet.js';
import { countBy, inTurn, until } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';

describe('a replica', () => {
  const stage = useControlPlane();

  /** A way to the API server on which requests that match `pattern` wait until `open` is called. */
  async function gate(pattern) {
    const { pki, port } = stage.cluster;
    let open;
    const opened = new Promise((resolve) => (open = resolve));
    const matched = [];
    const server = https.createServer(pki.server, async (incoming, reply) => {
      const { method, url: path, headers } = incoming;
      if (pattern.test(path)) await (matched.push(path), opened);
      const options = { host: '127.0.0.1', port, ca: pki.ca.cert, method, path, headers };
      const onward = https.request(options, (answer) => {
        reply.writeHead(answer.statusCode, answer.headers).flushHeaders();
        pipeline(answer, reply, () => {});
      });
      pipeline(incoming, onward, () => {});
      onward.on('error', () => reply.destroy());
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => (server.close(), server.closeAllConnections()));
    return { port: server.address().port, matched, open };
  }

  it('is not ready until its watch is open', async () => {
    const { port, matched, open } = await gate(/gameservers\?.*watch=/);
    const replica = await stage.replica({ apiPort: port, readyPath: '/live', env: { DISABLE_MULTI_CLUSTER: true } });
    const lists = () => replica.metric('usher_lists_total');
    await until('the lists and the watch', async () => matched.length > 0 && (await lists()) >= 2);
    expect((await replica.probe('/ready')).status).toBe(503);
    open();
    await until('readiness', async () => (await replica.probe('/ready')).status === 200);
  });

  it('sends the Events of a burst of calls one at a time', async () => {
    const { request } = await stage.fleet(1, seats(10));
    const { port, matched, open } = await gate(/\/events$/);
    const replica = await stage.replica({ apiPort: port });
    const outcomes = await inTurn(10, 5, () => replica.grpc({ ...request, ...seatRequest() }));
    await until('the first Event', () => matched.length > 0);
    expect([countBy(outcomes, ({ code }) => code), matched.length]).toEqual([{ 0: 10 }, 1]);
    open();
    await until('the other Events', () => matched.length === 10);
  });
});
