import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import http2 from 'node:http2';
import { describe, expect, it } from 'vitest';
import { send } from '../support/http.js';
import { CA, certificate } from '../support/openssl.js';
import { createPki, mountSecret, tlsFiles } from '../support/pki.js';
import { addPolicy } from '../support/policies.js';
import { inTurn, until } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const admits = async (replica, identity) =>
  (await send(`https://${replica.address}/v1/capacity`, { ca: replica.tls.ca, ...identity })).status === 200;
const failedReloads = (replica) => replica.metric('usher_reload_failures_total');

describe('access', () => {
  const stage = useControlPlane();
  const trusting = (files) => stage.replica({ env: { CLIENT_CA_DIR: mountSecret(files) } });

  it('takes every kind of bundle that Agones takes, and nobody else', async () => {
    const root = certificate('/CN=root', { extensions: CA });
    const [trustedMiddle, otherMiddle] = ['a', 'b'].map((name) =>
      certificate(`/CN=${name}`, { issuer: root, extensions: CA }),
    );
    const [lone, sibling] = ['lone', 'sibling'].map((name) => certificate(`/CN=${name}`, { issuer: otherMiddle }));
    const [nameless, alsoNameless, namelessStranger] = [1, 2, 3].map(() =>
      certificate('/', {
        rsa: true,
        extensions: ['extendedKeyUsage=serverAuth,clientAuth', 'basicConstraints=CA:FALSE'],
      }),
    );
    const farRoot = certificate('/CN=far', { rsa: true, extensions: CA });
    const farMiddle = certificate('/CN=far middle', { issuer: farRoot, extensions: CA });
    const far = certificate('/CN=far client', { issuer: farMiddle });

    const replica = await trusting({
      'two.crt': nameless.cert + alsoNameless.cert,
      'middle.pem': trustedMiddle.cert,
      'lone.crt': lone.cert,
      'far.crt': farRoot.cert,
      'root.txt': root.cert,
    });
    const good = [
      nameless,
      alsoNameless,
      lone,
      certificate('/CN=c', { issuer: trustedMiddle }),
      { ...far, cert: far.cert + farMiddle.cert },
    ];
    const bad = [
      {},
      namelessStranger,
      { ...sibling, cert: sibling.cert + otherMiddle.cert + root.cert },
      certificate('/CN=c', { issuer: lone }),
    ];
    expect(await Promise.all([...good, ...bad].map((each) => admits(replica, each)))).toEqual([
      ...good.map(() => true),
      ...bad.map(() => false),
    ]);
  });

  it('admits nobody with an empty folder, and logs refusals at a bounded rate', async () => {
    const replica = await trusting({});
    expect(await inTurn(60, 4, () => admits(replica, replica.tls))).not.toContain(true);
    expect(await replica.metric('usher_refused_connections_total')).toBe(60);
    const refusals = replica.logs().filter(({ message }) => message === 'refused a connection');
    expect(refusals[0]).toMatchObject({
      address: '127.0.0.1',
      cause: 'the client certificate is not from a trusted CA',
    });
    expect(refusals.length).toBeLessThan(50);
  });

  it("follows its client CAs, survives a bad one, and ends a removed CA's connections", async () => {
    const replica = await stage.replica();
    const [old, added] = [stage.cluster.pki, createPki()];
    const newcomer = { ...added.client, ca: old.ca.cert };
    const open = http2.connect(`https://${replica.address}`, old.client).on('error', () => {});
    await once(open, 'remoteSettings');

    mountSecret({ 'ca.crt': 'damaged', 'added.crt': added.ca.cert }, replica.CLIENT_CA_DIR);
    await until('the new CA', () => admits(replica, newcomer));
    expect([await admits(replica, old.client), await failedReloads(replica), open.destroyed]).toEqual([true, 1, false]);

    mountSecret({ 'added.crt': added.ca.cert }, replica.CLIENT_CA_DIR);
    await until('the connection to end', () => open.destroyed);
    expect([await admits(replica, old.client), await admits(replica, newcomer)]).toEqual([false, true]);
  });

  it('follows its own certificate from RSA to ECDSA and back, and keeps the last good one', async () => {
    const replica = await stage.replica();
    const rotated = certificate('/CN=rotated', { extensions: ['subjectAltName=IP:127.0.0.1'], flags: ['-days', '9'] });
    const presentsRotated = () => admits(replica, { ...replica.tls, ca: rotated.cert });
    mountSecret(tlsFiles(rotated), replica.TLS_DIR);
    await until('the new certificate', presentsRotated);
    expect(await replica.metric('usher_certificate_expiry_timestamp_seconds', '"server"')).toBe(
      Date.parse(new X509Certificate(rotated.cert).validTo) / 1000,
    );

    mountSecret(tlsFiles({ ...stage.cluster.pki.server, key: rotated.key }), replica.TLS_DIR);
    await until('the refusal', () => failedReloads(replica));
    expect(await presentsRotated()).toBe(true);
    mountSecret(tlsFiles(stage.cluster.pki.server), replica.TLS_DIR);
    await until('the first certificate', () => admits(replica, replica.tls));
  });

  it('limits each client to its namespaces on every API, and follows the policy file', async () => {
    const [mine, theirs] = [await stage.fleet(3), await stage.fleet(1)];
    const { pki } = stage.cluster;
    const [byName, bySan, byFingerprint, unnamed] = [
      pki.client,
      pki.issueClient('x', ['a.test']),
      pki.issueClient('y'),
      pki.issueClient('z'),
    ];
    const rules = [
      { commonName: 'matchmaker' },
      { san: 'a.test' },
      { fingerprint: new X509Certificate(byFingerprint.cert).fingerprint256 },
    ];
    const policy = (...namespaces) => ({
      'policy.json': JSON.stringify({ clients: rules.map((rule) => ({ ...rule, namespaces })) }),
    });
    const dir = mountSecret(policy(mine.namespace));
    const replica = await stage.replica({ env: { CLIENT_POLICY_FILE: `${dir}/policy.json` } });

    const statuses = ({ request }) =>
      Promise.all(
        [byName, bySan, byFingerprint, unnamed].map(async (each) => (await replica.rest(request, {}, each)).status),
      );
    expect([await statuses(mine), await statuses(theirs)]).toEqual([
      [200, 200, 200, 403],
      [403, 403, 403, 403],
    ]);
    const { client } = replica;
    const keyed = { ...theirs.request, idempotencyKey: 'k' };
    const calls = [
      client.allocate(theirs.request),
      client.dryRun(theirs.request),
      client.capacity(theirs.namespace),
      client.hasGrant(keyed),
      client.giveBack({ ...keyed, callId: 'c' }),
    ];
    expect(new Set((await Promise.all(calls.map(settle))).map(codeOf))).toEqual(new Set(['PERMISSION_DENIED']));
    expect((await client.capacity()).fleets.map(({ namespace }) => namespace)).toEqual([mine.namespace]);

    mountSecret(policy('*'), dir);
    await until('the new policy', async () => (await replica.rest(theirs.request)).status === 200);
  });

  it('limits a client to the calls that its rules name', async () => {
    const { namespace, request } = await stage.fleet(4);
    const callsOf = {
      dashboard: ['ListServers', 'GetCapacity'],
      lobby: ['Allocate', 'Confirm'],
      keeper: ['GetGrant', 'Release', 'DryRun'],
      operator: undefined,
    };
    const clients = Object.entries(callsOf).map(([commonName, calls]) => ({
      commonName,
      namespaces: [namespace],
      calls,
    }));
    const dir = mountSecret({ 'policy.json': JSON.stringify({ clients }) });
    const replica = await stage.replica({ env: { CLIENT_POLICY_FILE: `${dir}/policy.json` } });

    const allowed = {};
    for (const name of Object.keys(callsOf)) {
      const client = replica.connect({ tls: stage.cluster.pki.issueClient(name) });
      const keyed = { namespace, idempotencyKey: 'none' };
      const outcomes = {
        Allocate: client.allocate(request),
        GetGrant: client.getGrant(keyed),
        Confirm: client.confirm(keyed),
        Release: client.release(keyed),
        ListServers: client.listServers({ namespace }),
        DryRun: client.dryRun(request),
        GetCapacity: client.capacity(),
        GiveBack: client.giveBack({ ...keyed, callId: 'c' }),
      };
      const codes = await Promise.all(Object.values(outcomes).map(async (each) => (await settle(each))?.code));
      allowed[name] = Object.keys(outcomes).filter((_call, index) => codes[index] !== 'PERMISSION_DENIED');
    }
    expect(allowed).toEqual({
      dashboard: ['ListServers', 'GetCapacity'],
      lobby: ['Allocate', 'Confirm', 'GiveBack'],
      keeper: ['GetGrant', 'Release', 'DryRun'],
      operator: ['Allocate', 'GetGrant', 'Confirm', 'Release', 'ListServers', 'DryRun', 'GetCapacity', 'GiveBack'],
    });
  });

  it('lets no allocation policy lead a client into a namespace that it may not use', async () => {
    const [mine, theirs] = [await stage.fleet(1), await stage.fleet(2)];
    const namespaces = [mine.namespace, theirs.namespace];
    const labels = { to: 'theirs' };
    await addPolicy(stage.cluster, mine.namespace, { name: 'theirs', namespace: theirs.namespace, labels });
    await addPolicy(stage.cluster, mine.namespace, { name: 'mine', priority: 2 });
    const clients = [
      { commonName: 'matchmaker', namespaces: [mine.namespace] },
      { commonName: 'matchmaker', namespaces, calls: ['ListServers'] },
      { commonName: 'owner', namespaces },
    ];
    const dir = mountSecret({ 'policy.json': JSON.stringify({ clients }) });
    const replica = await stage.replica({
      env: { CLIENT_POLICY_FILE: `${dir}/policy.json`, NAMESPACES: namespaces.join() },
      values: { allocator: { namespaces, multiCluster: { enabled: true } } },
    });
    const request = { namespace: mine.namespace, multiClusterSetting: { enabled: true } };
    const keyed = { ...request, idempotencyKey: 'theirs' };
    const owner = replica.connect({ tls: stage.cluster.pki.issueClient('owner') });
    await owner.allocate(request, { idempotencyKey: 'theirs' });

    const { client } = replica;
    const aimed = { ...request, multiClusterSetting: { enabled: true, policySelector: { matchLabels: labels } } };
    expect(codeOf(await settle(client.allocate(aimed)))).toBe('PERMISSION_DENIED');
    expect([codeOf(await settle(client.allocate(request))), codeOf(await settle(client.allocate(request)))]).toEqual([
      'OK',
      'NO_CAPACITY',
    ]);
    expect((await client.release(keyed)).outcome).toBe('NOT_FOUND');
    expect([(await mine.allocated()).length, (await theirs.allocated()).length]).toEqual([1, 1]);
    expect((await owner.release(keyed)).outcome).not.toBe('NOT_FOUND');
  });
});
