// A set on a laptop, and what is said of one that is set up wrongly.
import { describe, expect, it, onTestFinished } from 'vitest';
import { inSet, untilJoined } from '../support/cluster-set.js';
import { startDns } from '../support/network.js';
import { createPki, mountSecret, tlsFiles } from '../support/pki.js';
import { freePort, inTurn, tempDir, until } from '../support/processes.js';
import { startDev, usher } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const problemsOf = (pod) =>
  pod.logs().filter(({ message, severity }) => message === 'cluster set' && severity === 'error');

describe('usher dev', () => {
  it('is a set when several start at once, with no certificates yet', async () => {
    const ports = await inTurn(2, 1, freePort);
    const env = { XDG_STATE_HOME: tempDir(), CLUSTER_SET: ports.map((port) => `127.0.0.1:${port}`).join() };
    const pods = await Promise.all(
      ports.map((GRPC_PORT) => startDev(['--servers', '1', '--refill', 'off'], { ...env, GRPC_PORT })),
    );
    onTestFinished(() => Promise.all(pods.map(({ stop }) => stop())));
    await untilJoined(pods[0], 1);
    expect(await inTurn(3, 1, async () => (await pods[0].rest({ namespace: 'default' })).status)).toEqual([
      200, 200, 429,
    ]);
  });

  it('refuses a CLUSTER_SET that is no list of addresses', async () => {
    const { code, stderr } = await usher(['dev', '--cluster-set', 'https://usher.test/']);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/CLUSTER_SET .*must be names or IP addresses/)]);
  });
});

describe('a set that is set up wrongly', () => {
  const stage = useControlPlane();

  it('keeps a replica unready until it has a peer certificate, and reports a name that does not resolve', async () => {
    const { pki } = stage.cluster;
    const { request } = await stage.fleet(0);
    const dns = await startDns('usher.test', ['127.0.0.1']);
    const dir = mountSecret({});
    const env = { CLUSTER_SET: 'usher.test,misspelt.test', CLUSTER_SET_TLS_DIR: dir, PEER_DNS_SERVERS: dns.address };
    const pod = await stage.replica({ env, readyPath: '/live' });
    const untilUnready = (pattern) =>
      expect.poll(async () => (await pod.probe('/ready')).text, { timeout: 10_000 }).toMatch(pattern);
    await untilUnready(/CLUSTER_SET_TLS_DIR .*no tls\.crt/);
    expect(await pod.metric('usher_cluster_set_problems', 'no_certificate')).toBe(1);
    mountSecret(tlsFiles(pki.client), dir);
    await untilUnready(/"matchmaker", but a peer's common name must be "usher-peer"/);

    mountSecret(tlsFiles(pki.issueClient('usher-peer')), dir);
    await until('the report', () => problemsOf(pod).length > 1);
    expect(problemsOf(pod)).toMatchObject([
      { problem: 'no_certificate' },
      { problem: 'unresolved', cause: expect.stringContaining('misspelt.test') },
    ]);
    expect([(await pod.probe('/ready')).status, await pod.metric('usher_cluster_set_problems')]).toEqual([200, 1]);
    expect(await pod.grpc(request)).toMatchObject({ code: 14, message: expect.stringContaining('misspelt.test') });
  });

  it('reports a cluster that does not trust the peer certificate, does not take it for a peer, or serves no set', async () => {
    const { pki } = stage.cluster;
    const { request } = await stage.fleet(0);
    const other = await stage.replica({ env: { CLUSTER_NAME: 'us', CLUSTER_SET_PEER_NAME: 'neighbour' } });
    mountSecret({ 'ca.crt': createPki().ca.cert }, other.CLIENT_CA_DIR);
    await until('the other CA', async () => (await other.rest(request)).status === 0);
    const pod = await stage.replica({ env: { CLUSTER_NAME: 'eu', ...inSet(pki, [other.address]) } });
    await until('the report', () => problemsOf(pod).length > 0);
    expect(problemsOf(pod)).toMatchObject([
      { problem: 'silent_address', cause: expect.stringContaining('refused the client certificate') },
    ]);

    mountSecret({ 'ca.crt': pki.ca.cert }, other.CLIENT_CA_DIR);
    await untilJoined(pod, 1);
    expect(await pod.grpc(request)).toMatchObject({
      code: 14,
      message: expect.stringContaining('only "neighbour" may'),
    });
    expect([
      await pod.metric('usher_cluster_set_problems', 'outside'),
      await pod.metric('usher_cluster_set_problems', 'refused'),
    ]).toEqual([1, 1]);
  });
});
