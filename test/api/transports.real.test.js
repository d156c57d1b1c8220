import { once } from 'node:events';
import http2 from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';
import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { findTool } from '../../scripts/tools.js';
import { send } from '../support/http.js';
import { freePort, run, succeed, times, USHER } from '../support/processes.js';
import { codeOf, settle, startDev } from '../support/replica.js';

const BODY = '{"namespace":"default"}';
const REST = { ':method': 'POST', ':path': '/gameserverallocation' };
const GRPC = {
  ':method': 'POST',
  ':path': '/allocation.AllocationService/Allocate',
  'content-type': 'application/grpc',
};
const FRAME = Buffer.from('\0\0\0\0\x09\x0a\x07default', 'latin1');

function frameOf(message, isCompressed) {
  const prefix = Buffer.from([Number(isCompressed), 0, 0, 0, 0]);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

function session({ address, tls: identity }, options) {
  const opened = http2.connect(`https://${address}`, { ...identity, ...options }).on('error', () => {});
  onTestFinished(() => opened.destroy());
  return opened;
}
const ask = async (opened, headers, body) =>
  Buffer.concat(await opened.request(headers).end(body).toArray()).toString('latin1');

/** For the tests that need no settings of their own. */
let shared;
beforeAll(async () => (shared = await startDev(['--servers', '50'])));

describe('outside clients', () => {
  const files = (...flags) =>
    flags.flatMap((flag, index) => [flag, `${shared.clientDir}/${['ca.crt', 'tls.crt', 'tls.key'][index]}`]);
  const grpcurl = (flags, ...words) =>
    run(findTool('grpcurl'), [...files('-cacert', '-cert', '-key'), ...flags, shared.address, ...words]);
  const curl = (...args) => succeed(findTool('curl'), ['-sS', '-w', '%{http_version} %{http_code}', ...args]);

  it.each([
    ['--http1.1', '1.1'],
    ['--http2', '2'],
    ['--no-alpn', '1.1'],
  ])('curl %s allocates over mTLS', async (flag, version) => {
    const url = `https://${shared.address}/gameserverallocation`;
    const [reply, status] = (await curl(flag, ...files('--cacert', '--cert', '--key'), '-d', BODY, url)).split('\n');
    expect(status).toBe(`${version} 200`);
    expect(JSON.parse(reply)).toMatchObject({
      counters: { players: { count: '0', capacity: '10' } },
      lists: { names: { values: [] } },
    });
  });

  it('curl allocates in plaintext, over both versions of HTTP', async () => {
    const url = `http://${(await startDev([], { DISABLE_TLS: 'true' })).address}/gameserverallocation`;
    expect(await curl('--http1.1', '-d', BODY, url)).toMatch(/1\.1 200$/);
    expect(await curl('--http2-prior-knowledge', '-d', BODY, url)).toMatch(/2 200$/);
  });

  it('grpcurl finds and calls every service through reflection', async () => {
    expect((await grpcurl([], 'list')).stdout.trim().split('\n')).toEqual([
      'allocation.AllocationService',
      'grpc.health.v1.Health',
      'usher.v1.Usher',
    ]);
    expect((await grpcurl([], 'grpc.health.v1.Health/Check')).stdout).toContain('"SERVING"');
    expect((await grpcurl([], 'usher.v1.Usher/GetCapacity')).stdout).toContain('"fleet": "demo"');
    const body = '{"namespace":"default","counters":{"players":{"action":"Increment","amount":3}}}';
    expect(
      JSON.parse((await grpcurl(['-d', body], 'allocation.AllocationService/Allocate')).stdout).counters.players.count,
    ).toBe('3');
  });

  it('grpcurl shows the details of "no capacity"', async () => {
    const { stderr } = await grpcurl(['-d', '{"namespace":"empty"}'], 'allocation.AllocationService/Allocate');
    expect(stderr).toMatch(/ResourceExhausted[^]*google\.rpc\.ErrorInfo[^]*LABELS_MATCH_NOTHING/);
  });
});

describe('ports and connections', () => {
  it.each([[['h2']], [['http/1.1', 'h2']]])(
    'a proxy that offers %j gets gRPC and REST on one connection',
    async (ALPNProtocols) => {
      const opened = session(shared, {
        createConnection: () => tls.connect({ ...shared.tls, host: shared.host, port: shared.port, ALPNProtocols }),
      });
      expect(await ask(opened, REST, BODY)).toContain('"gameServerName":"demo-');
      expect(await ask(opened, GRPC, FRAME)).toContain('demo-');
    },
  );

  it('two ports each serve their own API', async () => {
    const HTTP_PORT = await freePort();
    const dev = await startDev([], { HTTP_PORT });
    const request = { namespace: 'default' };
    expect((await send(`https://127.0.0.1:${HTTP_PORT}/gameserverallocation`, { ...dev.tls, body: BODY })).status).toBe(
      200,
    );
    expect((await dev.rest(BODY)).status).toBe(404);
    expect(codeOf(await settle(dev.client.allocate(request)))).toBe('OK');
    expect(codeOf(await settle(dev.connect({ address: `127.0.0.1:${HTTP_PORT}` }).allocate(request)))).toBe(
      'UNIMPLEMENTED',
    );
  });

  it.each([
    ['503', 14],
    ['200', 0],
  ])('the status of "no capacity" can be %s, and the client still knows it', async (status, code) => {
    const dev = await startDev(['--servers', '0'], { HTTP_UNALLOCATED_STATUS_CODE: status });
    expect(await dev.rest(BODY)).toMatchObject({ status: Number(status), json: { code } });
    expect(codeOf(await settle(dev.client.allocate({ namespace: 'default' })))).toBe('NO_CAPACITY');
  });

  it.each([
    ['gzip', 2, gzipSync],
    ['gzip', 8, gzipSync],
    ['identity', 8, (bytes) => bytes],
  ])('a %s request of %i MiB is invalid, and not "no capacity"', async (encoding, mebibytes, compress) => {
    const body = frameOf(compress(Buffer.alloc(mebibytes * 1024 * 1024)), encoding === 'gzip');
    const stream = session(shared).request({ ...GRPC, 'grpc-encoding': encoding });
    const [headers] = await once(stream.on('error', () => {}).end(body), 'response');
    expect([headers['grpc-status'], decodeURI(headers['grpc-message'])]).toEqual([
      '3',
      'the request exceeds the limit of 1 MiB',
    ]);
  });

  it('compressed calls count at their full size towards the 64 MiB in progress', async () => {
    const opened = session(await startDev(['--servers', '0']));
    // A field that Usher does not know, of 1,000,000 bytes.
    const padding = Buffer.concat([Buffer.from([0xa2, 0x06, 0xc0, 0x84, 0x3d]), Buffer.alloc(1_000_000)]);
    const body = frameOf(gzipSync(Buffer.concat([FRAME.subarray(5), padding])), true);
    const statusOfCall = async () => {
      const stream = opened.request({ ...GRPC, 'grpc-encoding': 'gzip', 'usher-wait': '20s' });
      return (await once(stream.on('error', () => {}).end(body), 'response'))[0]['grpc-status'];
    };
    expect(await Promise.race(times(80, statusOfCall))).toBe('14');
  });

  it('a compressed REST body is refused by name, and a character set in that header is not', async () => {
    expect(await shared.rest(gzipSync(BODY), { 'content-encoding': 'gzip' })).toMatchObject({
      status: 400,
      json: { message: expect.stringContaining('must not be compressed, but its content-encoding is gzip') },
    });
    expect((await shared.rest(BODY, { 'content-encoding': 'utf-8' })).status).toBe(200);
  });

  it('slow, silent and idle connections are closed, but a waiting call is not', async () => {
    const dev = await startDev(['--servers', '0'], { REQUEST_TIMEOUT: '1s', IDLE_TIMEOUT: '1s' });
    const closesAfter = (text) => {
      const socket = tls.connect({ ...dev.tls, host: dev.host, port: dev.port }, () => socket.write(text));
      return new Promise((resolve) =>
        socket
          .on('error', () => {})
          .on('close', resolve)
          .resume(),
      );
    };
    const slowStream = session(dev)
      .request(GRPC)
      .on('error', () => {});
    slowStream.write(FRAME.subarray(0, 6));
    const [waited] = await Promise.all([
      dev.rest(BODY, { 'usher-wait': '4s' }),
      closesAfter(''),
      closesAfter('POST /gameserverallocation HTTP/1.1\r\nHost'),
      closesAfter('POST /gameserverallocation HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{'),
      closesAfter('GET /v1/capacity HTTP/1.1\r\nHost: a\r\n\r\n'),
      new Promise((resolve) => slowStream.on('close', resolve).resume()),
      once(session(dev), 'close'),
    ]);
    expect(waited.status).toBe(429);
    await expect.poll(() => dev.metric('usher_connections'), { timeout: 10_000 }).toBe(0);
  });

  it('a call that was sent while the replica stalled is not refused when its connection is aged out', async () => {
    const dev = await startDev([], { MAX_CONNECTION_AGE: '2s' });
    const opened = session(dev);
    await ask(opened, REST, BODY);
    dev.child.kill('SIGSTOP');
    const reply = ask(opened, REST, BODY).catch(({ message }) => message);
    await sleep(2500);
    dev.child.kill('SIGCONT');
    expect(await reply).toContain('gameServerName');
  });

  it('an old connection is told to go, and its call under way is still answered', async () => {
    const opened = session(await startDev(['--servers', '0'], { MAX_CONNECTION_AGE: '500ms' }));
    const events = [];
    opened.once('goaway', () => events.push('goaway'));
    events.push(JSON.parse(await ask(opened, { ...REST, 'usher-wait': '3s' }, BODY)).code);
    expect(events).toEqual(['goaway', 8]);
  });
});

describe("on the image's version of Node", () => {
  it('connections with health watches are aged out under load, and the replica stops cleanly', async () => {
    const command = [findTool('node-lts'), USHER, 'dev', '--servers', '1000'];
    const dev = await startDev([], { MAX_CONNECTION_AGE: '200ms' }, { command });
    const clients = times(4, () => dev.connect({ maxAttempts: 5, waitForReady: true, timeoutMs: 10_000 }));
    for (let round = 0; round < 40; round++) {
      await Promise.all([sleep(100), ...clients.map((client) => client.allocate({ namespace: 'default' }))]);
    }
    dev.child.kill('SIGTERM');
    await dev.child.exited;
    expect(dev.child.exitCode, dev.child.output().slice(-2000)).toBe(0);
  });
});
