import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { describe, expect, it, onTestFinished } from 'vitest';
import { isNoCapacity, UsherClient } from '#client';
import { issue } from '../../dist/net/tls/issue.js';
import { clientOf, fakeAllocator, granting, refusing } from '../support/fake-allocator.js';
import { createPki, mountSecret, tlsFiles } from '../support/pki.js';
import { inTurn, until } from '../support/processes.js';
import { codeOf, settle, startDev } from '../support/replica.js';

const request = { namespace: 'default' };
const USHER = { claimsUsher: true };

describe('the TypeScript client', () => {
  it('retries on another address with the same key, marked as a retry', async () => {
    const [failing, working] = [await fakeAllocator(refusing(14), USHER), await fakeAllocator(granting('a'), USHER)];
    const client = await clientOf([failing, working]);
    await until('a retry', async () => (await client.allocate(request)) && failing.calls.length > 0);
    expect(working.calls.at(-1).headers).toMatchObject({
      'idempotency-key': failing.calls[0].headers['idempotency-key'],
      'usher-retry': 'true',
    });
  });

  it('destroys no socket in the callback of a call that was under way when it was closed', async () => {
    let answer;
    const server = await fakeAllocator((...args) => (answer = () => granting('a')(...args)), USHER);
    const sockets = [];
    const noteSocket = ({ socket }) => sockets.push(socket);
    subscribe('net.client.socket', noteSocket);
    onTestFinished(() => unsubscribe('net.client.socket', noteSocket));
    const client = await clientOf([server]);
    const call = client.allocate(request);
    await until('the call', () => answer);
    client.close();
    answer();
    await call;
    expect(sockets.map(({ destroyed }) => destroyed)).toEqual([false]);
    await until('the socket to close', () => sockets[0].destroyed);
  });

  it('never repeats a call that may have run on Agones, which ignores keys', async () => {
    const agones = await fakeAllocator(refusing(14));
    expect(await settle((await clientOf([agones])).allocate(request))).toMatchObject({
      code: 'UNAVAILABLE',
      outcomeUnknown: true,
    });
    expect(agones.calls).toHaveLength(1);
  });

  it.each([
    ['an error', refusing(8, 'there is no available GameServer to allocate')],
    ['an empty reply', granting('')],
  ])('does not take "no capacity", as %s, for proof that a lost attempt got nothing', async (_form, soldOut) => {
    const answers = [refusing(14), soldOut, soldOut];
    const client = await clientOf([await fakeAllocator((...args) => answers.shift()(...args), USHER)]);
    expect(await settle(client.allocate(request))).toMatchObject({ code: 'NO_CAPACITY', outcomeUnknown: true });
    expect(await settle(client.allocate(request))).toMatchObject({ code: 'NO_CAPACITY', outcomeUnknown: false });
  });

  it.each([{ idempotencykey: 'a' }, { waitMs: '5s' }, { nodeSelector: { a: 'b' } }])(
    'refuses the options %j',
    async (options) => {
      const client = await clientOf([await fakeAllocator(granting('a'))]);
      expect(await settle(client.allocate(request, options))).toMatchObject({
        code: 'INVALID_ARGUMENT',
        message: expect.stringContaining(Object.keys(options)[0]),
      });
    },
  );

  it.each([undefined, ''])('refuses containsValue: %j, which would match any server', async (containsValue) => {
    const server = await fakeAllocator(granting('a'));
    const client = await clientOf([server]);
    const errors = [
      await settle(client.allocate({ ...request, gameServerSelectors: [{ lists: { players: { containsValue } } }] })),
      await settle(client.listServers({ ...request, list: 'players', containsValue })),
    ];
    expect(errors).toMatchObject(
      errors.map(() => ({ code: 'INVALID_ARGUMENT', message: expect.stringContaining('containsValue') })),
    );
    expect(server.calls).toEqual([]);
  });

  it('gives replies that survive JSON.stringify, and still have bigints', async () => {
    const { client } = await startDev();
    const allocation = await client.allocate(request, { idempotencyKey: 'a' });
    const { servers } = await client.listServers(request);
    for (const reply of [
      allocation,
      servers[0],
      (await client.getGrant({ ...request, idempotencyKey: 'a' })).allocation,
    ]) {
      expect(reply.counters).toEqual({ players: { count: 0n, capacity: 10n } });
      expect(JSON.parse(JSON.stringify(reply))).toMatchObject({
        counters: { players: { capacity: '10' } },
        lists: { names: { capacity: '10' } },
      });
    }
  });

  it('names its own expired certificate as the cause', async () => {
    const pki = createPki();
    const { address } = await fakeAllocator(granting('a'), { pki });
    const expired = issue({ role: 'client', commonName: 'old', days: -1, issuer: pki.ca });
    const client = new UsherClient({ address, tls: { ca: pki.ca.cert, ...expired }, waitForReady: false });
    onTestFinished(() => client.close());
    expect((await settle(client.allocate(request))).message).toMatch(/client certificate expired/);
  });

  it('keeps its retries within a budget', async () => {
    const server = await fakeAllocator(refusing(14), USHER);
    const client = await clientOf([server]);
    await inTurn(500, 100, () => settle(client.allocate(request)));
    expect(server.calls.length).toBeGreaterThan(600);
    expect(server.calls.length).toBeLessThanOrEqual(500 + 100 + 0.2 * 500);
  });

  it('ends a call on its deadline or its signal, and the server stops working on it', async () => {
    const dev = await startDev(['--servers', '0']);
    const controller = new AbortController();
    const aborted = settle(dev.client.allocate(request, { waitMs: 60_000, signal: controller.signal }));
    await until('the call to wait', () => dev.metric('usher_calls_in_progress'));
    controller.abort();
    expect(codeOf(await aborted)).toBe('CANCELLED');
    await expect.poll(() => dev.metric('usher_calls_in_progress')).toBe(0);

    const mute = await clientOf([await fakeAllocator(() => {}, USHER)]);
    expect(await settle(mute.allocate(request, { timeoutMs: 200 }))).toMatchObject({
      code: 'DEADLINE_EXCEEDED',
      outcomeUnknown: true,
      idempotencyKey: expect.any(String),
    });
  });

  it('has a typed error for no capacity, with its causes', async () => {
    const { client } = await startDev(['--servers', '1', '--refill', 'off']);
    await client.allocate(request);
    const error = await settle(client.allocate(request));
    expect([isNoCapacity(error), error.shortfalls]).toEqual([
      true,
      [{ selector: 'any Ready server', matchedLabels: 1, ruledOut: { Allocated: 1 } }],
    ]);
  });

  it('follows its certificate files when they are rotated', async () => {
    const dev = await startDev();
    const dir = mountSecret(tlsFiles({ ...createPki().client, ca: dev.tls.ca }));
    const client = dev.connect({ tls: { dir }, refreshMs: 100 });
    expect(codeOf(await settle(client.allocate(request)))).toBe('UNAVAILABLE');
    mountSecret(tlsFiles(dev.tls), dir);
    await until('a connection', () => client.status.state === 'up');
    expect(codeOf(await settle(client.allocate(request)))).toBe('OK');
  });
});
