// One table of faults, over the Go client and the TypeScript one.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { hashToken } from '../../dist/net/tls/tokens.js';
import { fakeAllocator, granting, notRunning, overloaded, refusing } from '../support/fake-allocator.js';
import { faultyLink, startDns, tlsFront } from '../support/network.js';
import { createPki, tlsFiles } from '../support/pki.js';
import { freePort, run, until, writeFiles } from '../support/processes.js';
import { startDev } from '../support/replica.js';
import { buildGo, goDriver, typeScriptDriver } from './drivers.js';

let bin;
beforeAll(async () => (bin = await buildGo('test/clients/driver', 'clients/go/example')));

async function devWith(servers, env) {
  const dev = await startDev(['--servers', `${servers}`, '--refill', 'off'], env);
  onTestFinished(() => dev.stop());
  const allocated = async () =>
    (await dev.client.listServers({ namespace: 'default', state: 'Allocated' })).servers.map(
      (each) => each.gameServerName,
    );
  return Object.assign(dev, { allocated, grants: () => dev.metric('usher_calls_total', 'code="OK"') });
}

describe.each([
  ['Go', () => goDriver(`${bin}/driver`)],
  ['TypeScript', typeScriptDriver],
])('the %s client', (_language, driver) => {
  async function dial(settings) {
    const order = driver();
    await order({ do: 'dial', ...settings });
    return { order, allocate: (options) => order({ do: 'allocate', ...options }) };
  }

  /** Behind a link that can lose replies, once one call has got through. */
  async function linked(servers = 4) {
    const dev = await devWith(servers);
    const link = await faultyLink(dev.port);
    const client = await dial({ address: `127.0.0.1:${link.port}`, dir: dev.clientDir });
    const { server: first } = await client.allocate();
    async function loseReplyOf(options) {
      link.holdReplies();
      const answer = client.allocate(options);
      await until('the grant', async () => (await dev.grants()) === 2);
      return { answer };
    }
    return { dev, link, first, loseReplyOf, ...client };
  }

  async function scripted(...answers) {
    const fake = await fakeAllocator((call, reply) => (answers[fake.calls.length - 1] ?? answers.at(-1))(call, reply), {
      claimsUsher: true,
    });
    const marks = () =>
      fake.calls.map(({ headers }) => ['usher-first', 'usher-retry'].filter((name) => headers[name]).join());
    return { fake, marks, ...(await dial({ address: fake.address })) };
  }

  it('plays a match, and gives a repeated key the same server', async () => {
    const dev = await devWith(1);
    const { order, allocate } = await dial({ address: dev.address, dir: dev.clientDir });
    const { server } = await allocate({ key: 'm1', confirmWithinMs: 60_000 });
    expect([await allocate({ key: 'm1' }), await order({ do: 'confirm', of: server })]).toEqual([
      { server, isRepeat: true },
      {},
    ]);
    expect(await allocate()).toMatchObject({ code: 'NO_CAPACITY', outcomeUnknown: false });
    expect(await order({ do: 'release', of: server })).toEqual({ outcome: 'SHUT_DOWN' });
  });

  it.each([200, 503])('knows "no capacity" when its status is %i, and does not repeat the call', async (status) => {
    const dev = await devWith(0, { HTTP_UNALLOCATED_STATUS_CODE: status });
    const { allocate } = await dial({ address: dev.address, dir: dev.clientDir });
    expect([(await allocate()).code, await dev.metric('usher_calls_total')]).toEqual(['NO_CAPACITY', 1]);
  });

  it('takes one server when a reply is lost with its connection, and keeps it through the withdrawal', async () => {
    const { dev, link, first, loseReplyOf, order } = await linked();
    const { answer } = await loseReplyOf();
    link.cut();
    link.resume();
    const { server, isRepeat } = await answer;
    await order({ do: 'close' });
    expect([isRepeat, await dev.allocated()]).toEqual([true, [first, server].sort()]);
  });

  it('withdraws a call that timed out after its grant', async () => {
    const { dev, link, first, loseReplyOf } = await linked();
    const { answer } = await loseReplyOf({ timeoutMs: 1500 });
    expect(await answer).toMatchObject({ code: 'DEADLINE_EXCEEDED', outcomeUnknown: true });
    link.resume();
    await expect.poll(dev.allocated, { timeout: 20_000 }).toEqual([first]);
  });

  it('has withdrawn it when Close returns', async () => {
    const { dev, link, first, loseReplyOf, order } = await linked();
    await (
      await loseReplyOf({ timeoutMs: 1500 })
    ).answer;
    link.resume();
    await order({ do: 'close' });
    expect([await dev.allocated(), (await order({ do: 'allocate' })).code]).toEqual([[first], 'CANCELLED']);
  });

  it('withdraws a call that is still under way when it is closed', async () => {
    const { dev, link, first, loseReplyOf, order } = await linked();
    const { answer } = await loseReplyOf();
    link.silence();
    link.resume();
    const closed = order({ do: 'close' });
    expect(await answer).toMatchObject({ outcomeUnknown: true });
    await closed;
    expect(await dev.allocated()).toEqual([first]);
  });

  it("leaves the server to its caller's own retry", async () => {
    const { dev, link, first, loseReplyOf, order, allocate } = await linked();
    await (
      await loseReplyOf({ key: 'm2', timeoutMs: 1500 })
    ).answer;
    link.resume();
    const { server } = await allocate({ key: 'm2' });
    await order({ do: 'close' });
    expect([await dev.allocated(), await dev.metric('usher_give_backs_total', 'shutdown')]).toEqual([
      [first, server].sort(),
      0,
    ]);
  });

  it('leaves a connection that has gone silent', async () => {
    const { dev, link, first, allocate } = await linked();
    link.silence();
    const { server } = await allocate();
    expect(await dev.allocated()).toEqual([first, server].sort());
  });

  it('follows DNS to a new Pod, within one call', async () => {
    const old = await devWith(1);
    const dns = await startDns('usher.test', ['127.0.0.1']);
    const settings = { address: `usher.test:${old.port}`, dns: dns.address, serverName: 'localhost' };
    const { allocate } = await dial({ ...settings, dir: old.clientDir });
    await allocate();
    const next = await devWith(1, { GRPC_PORT: old.port, BIND_ADDRESS: '127.0.0.2' });
    await old.stop();
    dns.ips = ['127.0.0.2'];
    expect((await allocate({ timeoutMs: 15_000 })).server).toMatch(/^demo/);
    expect(await next.grants()).toBe(1);
  });

  it('takes a proxy that hangs up, while its backend restarts, for no refusal', async () => {
    const old = await devWith(1, { DISABLE_TLS: 'true' });
    const { port, ca } = await tlsFront(old.port);
    const { allocate } = await dial({ address: `127.0.0.1:${port}`, dir: writeFiles({ 'ca.crt': ca }) });
    await allocate();
    await old.stop();
    await sleep(2000);
    const answer = allocate({ timeoutMs: 20_000 });
    await devWith(1, { DISABLE_TLS: 'true', GRPC_PORT: old.port });
    expect(JSON.stringify(await answer)).not.toMatch(/certificate/);
  });

  it('waits for a server that has yet to start', async () => {
    const [port, earlier] = [await freePort(), await devWith(0)];
    const { allocate } = await dial({ address: `127.0.0.1:${port}`, dir: earlier.clientDir });
    const answer = allocate();
    await sleep(500);
    const dev = await devWith(1, { GRPC_PORT: port });
    expect([(await answer).server]).toEqual(await dev.allocated());
  });

  it('marks only the first attempt as first, and those after a doubt as retries', async () => {
    const { fake, marks, allocate } = await scripted(notRunning, refusing(14), granting('gs'));
    expect([(await allocate()).server, marks()]).toEqual(['gs', ['usher-first', '', 'usher-retry']]);
    expect(new Set(fake.calls.map(({ headers }) => headers['idempotency-key'])).size).toBe(1);
  });

  it("does not mark a caller's own key as first", async () => {
    const { marks, allocate } = await scripted(granting('gs'));
    await allocate({ key: 'own' });
    expect(marks()).toEqual(['']);
  });

  it.each([
    ['overload', overloaded, 1, { code: 'UNAVAILABLE', outcomeUnknown: false, retryAfterMs: 1000 }],
    ['an invalid request', refusing(3), 1, { code: 'INVALID_ARGUMENT', outcomeUnknown: false }],
    ['an outage', refusing(14), 5, { code: 'UNAVAILABLE', outcomeUnknown: true }],
  ])('bounds its attempts under %s', async (_name, answer, attempts, expected) => {
    const { fake, allocate } = await scripted(answer);
    expect(await allocate()).toMatchObject(expected);
    expect(fake.calls).toHaveLength(attempts);
  });

  it('never repeats a call to Agones, which ignores keys', async () => {
    const agones = await fakeAllocator(refusing(14));
    const { allocate } = await dial({ address: agones.address });
    expect((await allocate({ timeoutMs: 2000 })).code).toBe('UNAVAILABLE');
    expect(agones.calls.length).toBeLessThan(2);
  });

  it('calls with a token, and is told of a wrong one', async () => {
    const rule = { name: 'lobby', tokenSha256: [hashToken('right').toString('hex')], namespaces: ['*'] };
    const dev = await devWith(1, {
      CLIENT_POLICY_FILE: `${writeFiles({ policy: JSON.stringify({ clients: [rule] }) })}/policy`,
    });
    const call = async (token) =>
      (await dial({ address: dev.address, dir: writeFiles({ 'ca.crt': dev.tls.ca }), token })).allocate();
    expect([(await call('wrong')).code, (await call('right\n')).server]).toEqual([
      'UNAUTHENTICATED',
      expect.stringContaining('demo'),
    ]);
  });

  // Its deadline is past the test's own, so a client that waited it out would fail here.
  it.each([
    [
      'another CA',
      ({ tls }) => ({ files: { ...tls, ca: createPki().ca.cert } }),
      'not from a CA that this client trusts',
    ],
    ['another name', ({ tls }) => ({ files: tls, serverName: 'other.test' }), 'is for other names'],
    [
      'a foreign certificate',
      ({ tls }) => ({ files: { ...createPki().client, ca: tls.ca } }),
      'refused the client certificate',
    ],
    ['no certificate', ({ tls }) => ({ dir: writeFiles({ 'ca.crt': tls.ca }) }), 'demands a client certificate'],
    ['no TLS', () => ({}), 'the server uses TLS'],
    ['a server without TLS', ({ tls }) => ({ files: tls }), 'does not use TLS', { DISABLE_TLS: 'true' }],
  ])('names %s as the mistake, without waiting for its deadline', async (_name, settingsFor, words, env) => {
    const dev = await devWith(1, env);
    const { files, ...settings } = settingsFor(dev);
    const { allocate } = await dial({ address: dev.address, dir: files && writeFiles(tlsFiles(files)), ...settings });
    expect(await allocate({ timeoutMs: 600_000 })).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining(words),
      outcomeUnknown: false,
    });
  });

  it('takes up a mended certificate', async () => {
    const dev = await devWith(1);
    const dir = writeFiles(tlsFiles({ ...createPki().client, ca: dev.tls.ca }));
    const { allocate } = await dial({ address: dev.address, dir });
    expect((await allocate()).code).toBe('UNAVAILABLE');
    writeFiles(tlsFiles(dev.tls), dir);
    await until('a grant', async () => (await allocate()).server, 20, 200);
  });
});

it('the Go example plays a match, and then finds no server', async () => {
  const dev = await devWith(1);
  const play = () => run(`${bin}/example`, [dev.address, dev.clientDir, 'default', 'demo'], { env: {} });
  expect(await play()).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^Send the players to 127\.0\.0\.1:\d+\n$/),
    stderr: '',
  });
  expect(await play()).toMatchObject({ code: 1, stderr: expect.stringContaining('no available GameServer') });
});
