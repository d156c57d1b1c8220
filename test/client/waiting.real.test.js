// The TypeScript client when no Pod is usable.
import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { UsherClient } from '#client';
import { fakeAllocator, granting, notRunning } from '../support/fake-allocator.js';
import { silentPort, startDns } from '../support/network.js';
import { countBy, freePort, launch, ROOT, times, until } from '../support/processes.js';
import { codeOf, settle, startDev } from '../support/replica.js';

const request = { namespace: 'default' };

function clientWith(options) {
  const client = new UsherClient({ tls: false, ...options });
  onTestFinished(() => client.close());
  return client;
}

describe('a call that finds no usable Pod', () => {
  it.each([
    ['no address', []],
    ['only a Pod that has gone', ['127.0.2.1']],
  ])('waits and resolves again while the name has %s', async (_what, ips) => {
    const [dns, server] = [await startDns('usher.test', ips), await fakeAllocator(granting('a'))];
    const client = clientWith({
      address: `usher.test:${server.port}`,
      dnsServers: [dns.address],
      refreshMs: 600_000,
    });
    await until('the bad news', () => client.status.state === 'down');
    const calls = Promise.all(times(200, () => settle(client.allocate(request))));
    await sleep(3000);
    dns.ips = ['127.0.0.1'];
    expect(countBy(await calls, codeOf)).toEqual({ OK: 200 });
  });

  it('tries a Pod that is not ready once, and then waits until it is', async () => {
    let answer = notRunning;
    const server = await fakeAllocator((...args) => answer(...args), { claimsUsher: true });
    server.setHealth('NOT_SERVING');
    const client = clientWith({ address: server.address });
    const calls = Promise.all(times(200, () => settle(client.allocate(request))));
    await sleep(3000);
    answer = granting('a');
    server.setHealth('SERVING');
    expect([countBy(await calls, codeOf), server.calls.length]).toEqual([{ OK: 200 }, 400]);
  });

  it.each([
    ['at its deadline', { timeoutMs: 500 }],
    ['at once without waitForReady', { timeoutMs: 600_000, waitForReady: false }],
  ])('fails %s, and says why', async (_when, options) => {
    const client = clientWith({ address: `127.0.0.1:${await freePort()}`, ...options });
    await until('the bad news', () => client.status.state === 'down');
    expect(await settle(client.allocate(request))).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining('ECONNREFUSED'),
      outcomeUnknown: false,
    });
  });

  it('ends when the client is closed', async () => {
    const client = clientWith({ address: `127.0.0.1:${await freePort()}` });
    const call = settle(client.allocate(request));
    await until('the bad news', () => client.status.state === 'down');
    client.close();
    expect(codeOf(await call)).toBe('CANCELLED');
  });
});

describe('close() lets the process end', () => {
  /** `closeWhen` is JavaScript that is given `client`. */
  function program(options, closeWhen) {
    const source = `import { UsherClient } from '#client';
      const client = new UsherClient(${JSON.stringify(options)});
      client.onStatus(() => console.log(client.status.state));
      ${closeWhen}`;
    const child = launch(process.execPath, ['--input-type=module', '--eval', source], { cwd: ROOT });
    onTestFinished(() => child.stop());
    return child;
  }
  const ends = (child) => expect.poll(() => child.exitCode, { timeout: 20_000 }).toBe(0);

  it('while a handshake gets no answer', async () => {
    await ends(
      program({ address: `127.0.0.1:${await silentPort()}`, tls: {} }, 'setTimeout(() => client.close(), 500)'),
    );
  });

  it('when it is called at any moment before the first connection', async () => {
    const options = { address: `127.0.0.1:${await silentPort()}`, tls: {} };
    const closeSoon = `for (let turns = 0; turns < 30; turns++) {
        const each = new UsherClient(${JSON.stringify(options)});
        for (let turn = 0; turn < turns; turn++) await (turn < 15 ? null : new Promise(setImmediate));
        each.close();
        await new Promise(setImmediate);
      }`;
    await ends(program(options, `client.close(); ${closeSoon}`));
  });

  it('after connections that failed, and whose server keeps them open', async () => {
    const server = net.createServer({ allowHalfOpen: true }, (socket) =>
      socket.on('error', () => {}).once('data', () => socket.end()),
    );
    const sockets = [];
    await once(server.on('connection', (socket) => sockets.push(socket)).listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => [server.close(), sockets.map((socket) => socket.destroy())]);
    const options = { address: `127.0.0.1:${server.address().port}`, tls: false };
    await ends(program(options, 'setTimeout(() => client.close(), 2000)'));
  });

  it('after many renewed connections, which leave no listeners behind', async () => {
    const { address, tls } = await startDev([], { MAX_CONNECTION_AGE: '100ms' });
    const closeWhen = `import { subscribe } from 'node:diagnostics_channel';
      let dials = 0;
      subscribe('net.client.socket', () => ++dials === 15 && setTimeout(() => client.close(), 50));`;
    const child = program({ address, tls }, closeWhen);
    await ends(child);
    expect(child.output()).not.toContain('MaxListenersExceededWarning');
  });

  it('when it is called on the news that the last Pod is leaving', async () => {
    const server = await fakeAllocator(granting('a'));
    const closeWhen =
      "client.onStatus(() => client.status.state === 'down' && !client.done && (client.done = true) && client.close())";
    const child = program({ address: server.address, tls: false }, closeWhen);
    await until('a connection', () => child.output().includes('up'));
    server.setHealth('NOT_SERVING');
    await ends(child);
  });
});
