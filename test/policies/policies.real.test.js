import { describe, expect, it } from 'vitest';
import { fakeAllocator, granting, refusing } from '../support/fake-allocator.js';
import { seatRequest, seats } from '../support/fleet.js';
import { faultyLink, startDns } from '../support/network.js';
import { createPki, mountSecret, tlsFiles } from '../support/pki.js';
import { base64, policiesPath, putClientSecret } from '../support/policies.js';
import { countBy, freePort, inTurn, times, until, writeFiles } from '../support/processes.js';
import { codeOf, usher } from '../support/replica.js';
import { useTwoClusters } from '../support/two-clusters.js';

describe('allocation policies', () => {
  const { home, far, scene } = useTwoClusters();

  it('are tried by priority, spill over, and explain a sell-out', async () => {
    const { away, request, policy, enter, sharedPeer } = await scene({ homeServers: 1, farServers: 1 });
    const peer = await sharedPeer();
    await policy('far', 2, [peer.address], { labels: { region: 'eu' } });
    await policy('home', 1);
    const entry = await enter();

    expect((await entry.call()).source).toBe('local');
    const { json } = await entry.rest({ ...request, metadata: { labels: { mode: 'ctf' } } });
    expect(json).toMatchObject({
      source: peer.address,
      address: '203.0.113.7',
      ports: [{ port: 7001 }],
      metadata: { labels: { mode: 'ctf' } },
    });
    expect(await away.allocated()).toEqual(['gs-0']);

    const { code, message, shortfalls } = await entry.call();
    expect([code, message]).toEqual([
      'NO_CAPACITY',
      expect.stringMatching(/cluster "home": no capacity.*1 Allocated.*cluster "far" at 127/),
    ]);
    expect(shortfalls.map(({ selector }) => selector)).toEqual(['home: any Ready server', 'far: any Ready server']);
    expect(await entry.stateOf('far')).toBe('up');
    expect(
      await entry.metric(
        'agones_gameserver_allocations_duration_seconds_count',
        'cluster_name="far",is_multicluster="true"',
      ),
    ).toBe(1);

    const only = (region) =>
      entry.call({}, { multiClusterSetting: { enabled: true, policySelector: { matchLabels: { region } } } });
    expect((await only('eu')).message).not.toContain('"home"');
    expect(codeOf(await only('us'))).toBe('FAILED_PRECONDITION');
  });

  it('share 300 keyed calls by weight, over one kept connection', async () => {
    const { policy, enter, sharedPeer } = await scene({ homeServers: 20, farServers: 20, extra: seats(50) });
    const link = await faultyLink((await sharedPeer()).port);
    await policy('home', 1, undefined, { weight: 30 });
    await policy('far', 1, [`127.0.0.1:${link.port}`], { weight: 70 });
    await policy('never', 1, ['127.0.0.1:1'], { weight: 0 });
    const entry = await enter();
    await entry.untilPeer('far', 'up');

    const call = (index) => entry.call({ idempotencyKey: `match-${index}` }, seatRequest());
    const outcomes = await inTurn(300, 32, call);
    const sources = countBy(outcomes, (each) => each.source ?? each.message);
    expect(Object.keys(sources)).toHaveLength(2);
    expect(Math.abs(sources.local - 90)).toBeLessThanOrEqual(25);
    for (const index of times(10, (n) => 290 + n)) expect((await call(index)).source).toBe(outcomes[index].source);
    expect(link.connections).toBe(1);
  });

  it('balance over a headless name', async () => {
    const { policy, enter } = await scene({ farServers: 30 });
    const port = await freePort();
    const peers = await Promise.all(
      times(3, (n) => far.replica({ env: { BIND_ADDRESS: `127.0.2.${n + 1}`, GRPC_PORT: port } })),
    );
    const dns = await startDns(
      'usher.test',
      peers.map(({ host }) => host),
    );
    await policy('far', 1, [`usher.test:${port}`]);
    const entry = await enter({ PEER_DNS_SERVERS: dns.address });
    for (const peer of peers) await until('a connection ahead of need', () => peer.metric('usher_connections'));
    expect(new Set(await inTurn(30, 1, async () => (await entry.call()).source))).toEqual(
      new Set([`usher.test:${port}`]),
    );
    for (const peer of peers) expect(await peer.metric('usher_calls_total', '"OK"')).toBeGreaterThanOrEqual(8);
  });

  it('apply live, as do their Secrets, of which no other is read', async () => {
    const { near, policy, enter } = await scene({ farServers: 2 });
    const peer = await far.replica();
    const entry = await enter({}, { values: { allocator: { multiCluster: { enabled: true, secretNames: ['far'] } } } });
    expect(codeOf(await entry.call())).toBe('FAILED_PRECONDITION');
    await policy('far', 1, [peer.address]);
    await entry.untilPeer('far', 'up');
    expect(codeOf(await entry.call())).toBe('OK');

    const rotated = createPki();
    mountSecret({ 'ca.crt': rotated.ca.cert }, peer.CLIENT_CA_DIR);
    await until('the cause', async () => (await entry.peers())[0].cause.includes("the Secret's certificate"));
    await putClientSecret(home.cluster, near.namespace, 'far', rotated.client);
    await entry.untilPeer('far', 'up');
    expect(codeOf(await entry.call())).toBe('OK');

    await home.cluster.must('DELETE', policiesPath(near.namespace, 'far'));
    await until('the connection to close', async () => (await peer.metric('usher_connections')) === 0);
    expect(codeOf(await entry.call())).toBe('FAILED_PRECONDITION');
  });

  it('that are broken are reported by name, and block no other', async () => {
    const { near, policy, enter } = await scene({ homeServers: 1 });
    await putClientSecret(home.cluster, near.namespace, 'mixed', {
      ...far.cluster.pki.client,
      key: home.cluster.pki.server.key,
    });
    const causes = {
      absent: [{ secretName: 'absent' }, 'Secret absent does not exist'],
      'bad-ca': [{ serverCa: base64('text') }, 'serverCa: it holds no PEM certificate'],
      'bad-endpoint': [{ allocationEndpoints: ['https://127.0.0.1/'] }, 'is not host:port'],
      'bad-namespace': [{ namespace: '../x' }, 'is not a namespace name'],
      unserved: [{ allocationEndpoints: [], namespace: 'other' }, 'not among'],
      mixed: [{ secretName: 'mixed' }, 'Secret mixed: the key does not belong'],
    };
    for (const [name, [fields]] of Object.entries(causes)) await policy(name, 1, ['127.0.0.1:1'], fields);
    await policy('home', 2);
    const entry = await enter();
    expect((await entry.call()).source).toBe('local');

    const { code, message } = await entry.call();
    const { stdout } = await usher([
      'capacity',
      '--address',
      entry.address,
      '--tls-dir',
      writeFiles(tlsFiles(entry.tls)),
    ]);
    expect(code).toBe('UNAVAILABLE');
    for (const [name, [, cause]] of Object.entries(causes)) {
      expect(message).toMatch(new RegExp(`policy ${name}: [^;]*${cause}`));
      expect(stdout).toMatch(new RegExp(`${name} .* broken .*${cause}`));
    }
  });

  it('are off without the right to read them, or by a setting', async () => {
    const { enter } = await scene({ homeServers: 2 });
    for (const entry of [await enter({}, { values: {} }), await enter({ DISABLE_MULTI_CLUSTER: 'true' })]) {
      expect(await entry.call()).toMatchObject({
        code: 'FAILED_PRECONDITION',
        message: expect.stringContaining('is off'),
      });
      expect(codeOf(await entry.call({}, { multiClusterSetting: {} }))).toBe('OK');
    }
  });

  it('forward the options and a key, with multi-cluster off, and know "no capacity" by its message', async () => {
    const { away, request, policy, enter } = await scene();
    const { pki } = far.cluster;
    const soldOut = await fakeAllocator(refusing(14, 'there is no available GameServer to allocate'), { pki });
    const second = await fakeAllocator(granting('theirs'), { pki });
    await policy('first', 1, [soldOut.address]);
    await policy('second', 2, [`127.0.0.1:${await freePort()}`, second.address]);
    const entry = await enter();

    const { response } = await entry.grpc(request, { 'usher-strict': 'true', 'usher-node-selector': 'zone in (b, a)' });
    expect(response).toMatchObject({ gameServerName: 'theirs', source: second.address });
    expect(second.calls).toEqual([
      {
        request: expect.objectContaining({ namespace: away.namespace }),
        headers: expect.objectContaining({
          'usher-strict': 'true',
          'usher-node-selector': 'zone in (a,b)',
          'idempotency-key': expect.any(String),
        }),
      },
    ]);
    expect(second.calls[0].request.multiClusterSetting).toBeUndefined();
    expect([soldOut.calls.length, await entry.stateOf('first')]).toEqual([1, 'up']);
  });

  it('make a call wait for any cluster, in order of arrival', async () => {
    const { near, away, policy, enter, sharedPeer } = await scene({ farServers: 1 });
    const peer = await sharedPeer();
    await policy('home', 1);
    await policy('far', 2, [peer.address]);
    const entry = await enter();
    expect((await entry.call({ waitMs: 100_000 })).source).toBe(peer.address);
    expect(codeOf(await entry.call({ waitMs: 300 }))).toBe('NO_CAPACITY');
    expect(codeOf(await entry.call({ waitMs: 100_000, timeoutMs: 1500 }))).toBe('NO_CAPACITY');

    const calls = [];
    for (const count of [1, 2, 3]) {
      calls.push(entry.call({ waitMs: 100_000 }));
      await until('the call to wait', async () => (await entry.metric('usher_calls_in_progress')) === count);
    }
    await far.cluster.addServer({ name: 'one', namespace: away.namespace });
    expect((await calls[0]).gameServerName).toBe('one');
    await until('the others to rest', async () => (await entry.metric('usher_calls_in_progress')) === 2);
    await home.cluster.addServer({ name: 'two', namespace: near.namespace });
    expect((await calls[1]).gameServerName).toBe('two');
    expect(await entry.stop('SIGTERM')).toBe(0);
    expect((await calls[2]).message).toContain('shutting down');
  });
});
