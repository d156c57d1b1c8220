import { once } from 'node:events';
import fs from 'node:fs';
import http2 from 'node:http2';
import net from 'node:net';
import tls from 'node:tls';
import { describe, expect, it, onTestFinished } from 'vitest';
import { UsherClient } from '#client';
import { parseClientPolicy } from '../../dist/net/tls/client-policy.js';
import { hashToken } from '../../dist/net/tls/tokens.js';
import { send } from '../support/http.js';
import { createPki } from '../support/pki.js';
import { freePort, inTurn, tempDir, until, writeFiles } from '../support/processes.js';
import { codeOf, settle, startDev, usher } from '../support/replica.js';

const REQUEST = { namespace: 'default' };
const hashOf = (token) => hashToken(token).toString('hex');
const lobby = (...tokens) => ({
  name: 'lobby',
  tokenSha256: tokens.map(hashOf),
  namespaces: ['default'],
  calls: ['Allocate'],
});
const DEV = { commonName: 'dev', namespaces: ['*'] };

async function serving(clients, env = {}, args = []) {
  const file = `${tempDir()}/policy`;
  const setPolicy = (rules) => fs.writeFileSync(file, JSON.stringify({ clients: rules }));
  setPolicy(clients);
  const dev = await startDev(args, { CLIENT_POLICY_FILE: file, ...env });
  onTestFinished(() => dev.stop());
  const bearing = (token) => dev.connect({ tls: { ca: dev.tls.ca }, token });
  const rest = (authorization, options) =>
    dev.rest(REQUEST, authorization && { authorization }, { cert: undefined, key: undefined, ...options });
  return { dev, setPolicy, bearing, rest };
}

describe('a token', () => {
  it('from `usher token` admits its client to its own calls, over gRPC, REST and the command line', async () => {
    const { token, tokenSha256 } = JSON.parse((await usher(['token', 'lobby', '--json'])).stdout);
    const { dev, bearing, rest } = await serving([{ ...lobby(), tokenSha256: [tokenSha256] }, DEV]);
    await bearing(token).allocate(REQUEST, { idempotencyKey: 'm' });
    const named = { ...REQUEST, idempotencyKey: 'm' };
    expect([(await dev.client.getGrant(named)).client, codeOf(await settle(bearing(token).release(named)))]).toEqual([
      'lobby',
      'PERMISSION_DENIED',
    ]);
    expect((await rest(`bearer ${token}`)).status).toBe(200);
    const file = `${writeFiles({ token: Buffer.from(`\ufeff${token}\r\n`, 'utf16le') })}/token`;
    expect(
      await usher(['allocate', '-a', dev.address, '--token-file', file], { env: { XDG_STATE_HOME: dev.stateHome } }),
    ).toMatchObject({ code: 0 });
    await until(
      'the log',
      () => dev.logs().filter(({ message, client }) => message === 'allocate' && client === 'lobby').length === 3,
    );
    expect(dev.child.output()).not.toContain(token);
  });

  it('is needed for all but the health check, and each refusal is counted', async () => {
    const { dev, bearing, rest } = await serving([lobby('right'), DEV]);
    const stranger = bearing(undefined);
    await until('a health check', () => stranger.status.state === 'up');
    const calls = [
      stranger.allocate(REQUEST),
      stranger.capacity(),
      stranger.hasGrant({ ...REQUEST, idempotencyKey: 'm' }),
      bearing('wrong').allocate(REQUEST),
    ];
    expect((await Promise.all(calls.map(settle))).map(codeOf)).toEqual(Array(4).fill('UNAUTHENTICATED'));
    for (const header of [undefined, 'Bearer ', 'right', 'Basic right', `Bearer ${hashOf('right')}`])
      expect(await rest(header), header).toMatchObject({ status: 401, headers: { 'www-authenticate': 'Bearer' } });
    expect(await dev.metric('usher_calls_total', 'UNAUTHENTICATED')).toBe(7);
  });

  it('does not excuse a bad certificate, replace a good one, or make a peer', async () => {
    const { dev, rest } = await serving([lobby('right'), DEV]);
    const { cert, key } = createPki().client;
    const forwarded = {
      authorization: 'Bearer right',
      'usher-forwarded-for': Buffer.from('{"user":"anyone"}').toString('base64url'),
    };
    expect([
      (await rest('Bearer right', { cert, key })).status,
      (await dev.rest(REQUEST, { authorization: 'Bearer for-someone-else' })).status,
      (await dev.rest(REQUEST, forwarded, { cert: undefined, key: undefined })).status,
      (
        await send(`http://${dev.address}/gameserverallocation`, {
          body: REQUEST,
          headers: { authorization: 'Bearer right' },
        })
      ).status,
    ]).toEqual([0, 200, 403, 0]);
  });

  it('is rotated and revoked on open connections', async () => {
    const { dev, setPolicy, bearing, rest } = await serving([lobby('old', 'new'), DEV]);
    const clients = [bearing('old'), bearing('new')];
    const codes = () =>
      Promise.all(clients.map(async (each) => codeOf(await settle(each.allocate(REQUEST, { idempotencyKey: 'm' })))));
    expect(await codes()).toEqual(['OK', 'OK']);
    setPolicy([lobby('new'), DEV]);
    await expect.poll(codes, { timeout: 20_000 }).toEqual(['UNAUTHENTICATED', 'OK']);
    setPolicy([DEV]);
    await expect.poll(codes, { timeout: 20_000 }).toEqual(['UNAUTHENTICATED', 'UNAUTHENTICATED']);
    expect([(await rest('Bearer new')).status, (await dev.rest(REQUEST)).status]).toEqual([0, 200]);
  });

  it('works in plaintext where TLS is off on purpose', async () => {
    const { dev } = await serving([lobby('right')], { DISABLE_TLS: 'true' });
    const call = async (token) => codeOf(await settle(dev.connect({ tls: false, token }).allocate(REQUEST)));
    expect([await call('right'), await call(undefined)]).toEqual(['OK', 'UNAUTHENTICATED']);
  });

  it("goes through a set under its client's name, and the other cluster's policy judges that", async () => {
    const ports = [await freePort(), await freePort()];
    const set = (at) => ({
      GRPC_PORT: ports[at],
      CLUSTER_NAME: `c${at}`,
      CLUSTER_SET: ports.map((port) => `127.0.0.1:${port}`).join(),
    });
    const [entry, far] = await Promise.all([
      serving([lobby('right')], set(0), ['--servers', '0']),
      serving([lobby('another'), DEV], set(1)),
    ]);
    const client = new UsherClient({ address: entry.dev.address, tls: { ca: entry.dev.tls.ca }, token: 'right' });
    onTestFinished(() => client.close());
    const { cluster } = await client.allocate(REQUEST, { idempotencyKey: 'm', waitMs: 20_000 });
    expect([
      cluster,
      (await far.dev.connect({ local: true }).getGrant({ ...REQUEST, idempotencyKey: 'm' })).client,
    ]).toEqual(['c1', 'lobby']);
    far.setPolicy([DEV]);
    await until('a refusal', async () => (await settle(client.allocate(REQUEST))).message?.includes('"lobby" may not'));
  });

  it.each([
    [{ name: 'a', namespaces: ['*'] }, 'tokenSha256: is empty'],
    [{ commonName: 'a', tokenSha256: [hashOf('t')], namespaces: ['*'] }, 'goes with name'],
    [{ ...lobby(), tokenSha256: ['usher_the-token-itself'] }, /^(?!.*itself).*64 hex digits/],
    [lobby(''), 'empty token'],
    [[lobby('t'), { ...lobby('t'), name: 'other' }], 'the same token'],
  ])('is refused in the rule %j', (rules, problem) => {
    expect(() => parseClientPolicy(Buffer.from(JSON.stringify({ clients: [rules].flat() })))).toThrow(problem);
  });
});

describe('connections that have shown nothing', () => {
  /** Opens them one after another, and counts those that the server ends. */
  async function crowd(count, open) {
    let ended = 0;
    const sockets = await inTurn(count, 8, async () =>
      (await open())
        .on('error', () => {})
        .on('close', () => ended++)
        .resume(),
    );
    onTestFinished(() => sockets.forEach((each) => each.destroy()));
    return () => ended;
  }
  const opened = async (socket, event) => (await once(socket, event), socket);

  it('are bounded, and keep out neither a known caller nor a new one', async () => {
    const { dev, bearing, rest } = await serving([lobby('right')], { REQUEST_TIMEOUT: '5m' });
    const known = bearing('right');
    await known.allocate(REQUEST);
    const secureContext = tls.createSecureContext({ ca: dev.tls.ca });
    const strangers = await crowd(1010, () =>
      opened(tls.connect({ host: dev.host, port: dev.port, secureContext }), 'secureConnect'),
    );
    await expect.poll(strangers, { timeout: 20_000 }).toBe(10);
    const silent = await crowd(4100, () => opened(net.connect(dev.port, dev.host), 'connect'));
    await expect.poll(silent, { timeout: 20_000 }).toBe(4);
    expect([codeOf(await known.allocate(REQUEST)), (await rest('Bearer right')).status]).toEqual(['OK', 200]);
  });

  it('may hold only a few health checks open', async () => {
    const { dev } = await serving([lobby('right')]);
    const session = http2.connect(`https://${dev.address}`, { ca: dev.tls.ca });
    onTestFinished(() => session.destroy());
    const watch = () =>
      session
        .request({ ':method': 'POST', ':path': '/grpc.health.v1.Health/Watch', 'content-type': 'application/grpc' })
        .end(Buffer.alloc(5));
    const outcomes = await inTurn(20, 1, () =>
      once(watch(), 'response').then(
        () => 'open',
        () => 'refused',
      ),
    );
    expect(outcomes).toEqual([...Array(16).fill('open'), ...Array(4).fill('refused')]);
  });
});
