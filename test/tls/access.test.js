import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import http2 from 'node:http2';
import { expect, it } from 'vitest';
import { send } from '../support/http.js';
import { CONTROL_PLANE, describeWith } from '../support/needs.js';
import { CA, certificate } from '../support/openssl.js';
import { createPki, mountSecret, tlsFiles } from '../support/pki.js';
import { inTurn, until } from '../support/processes.js';
import { codeOf, settle } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const admits = async (replica, identity) =>
  (await send(`https://${replica.address}/v1/capacity`, { ca: replica.tls.ca, ...identity })).status === 200;
const failedReloads = (replica) => replica.metric('usher_reload_failures_total');

describeWith([...CONTROL_PLANE, 'openssl'], 'access', () => {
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
      reason: 'the client certificate is not from a trusted CA',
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
});
