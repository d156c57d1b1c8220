// The chart in two clusters with one CA, and the values of a cluster set.
import { X509Certificate } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { UsherClient } from '#client';
import { releasedSource } from '../support/checkout.js';
import { helmOn, podOf, readSecret } from '../support/helm.js';
import { send } from '../support/http.js';
import { startIssuer } from '../support/issuer.js';
import { startDns } from '../support/network.js';
import { createPki } from '../support/pki.js';
import { freePort, tempDir, writeFiles } from '../support/processes.js';
import { startUsher, usher } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const NAME = 'usher-allocator.usher.svc.clusterset.local';
const tls = { existingCASecret: 'usher-root' };
const SERVICE_EXPORT_CRD = {
  metadata: { name: 'serviceexports.net.gke.io' },
  spec: {
    group: 'net.gke.io',
    scope: 'Namespaced',
    names: { kind: 'ServiceExport', plural: 'serviceexports' },
    versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
  },
};

describe('the chart in several clusters', () => {
  const stages = { eu: useControlPlane(), us: useControlPlane() };

  it("lets one cluster's client and Pods call them all, with a CA from usher certs", async () => {
    const dir = tempDir();
    await usher(['certs', '--dir', dir, '--client', 'matchmaker']);
    const stringData = {
      'tls.crt': fs.readFileSync(`${dir}/ca.crt`, 'utf8'),
      'tls.key': fs.readFileSync(`${dir}/ca.key`, 'utf8'),
    };
    const [targetPort, metricsPort] = [await freePort(), await freePort()];
    const service = { clusterIP: 'None', http: { targetPort }, grpc: { targetPort } };
    const ips = { eu: '127.0.0.2', us: '127.0.0.3' };
    const peers = {};
    for (const [clusterName, { cluster }] of Object.entries(stages)) {
      await cluster.addFleet('default', 2);
      await cluster.namespace('usher');
      await cluster.must('POST', '/api/v1/namespaces/usher/secrets', {
        metadata: { name: 'usher-root' },
        type: 'kubernetes.io/tls',
        stringData,
      });
      await cluster.addCrd(SERVICE_EXPORT_CRD);
      const allocator = {
        clusterName,
        tls: { ...tls, extraIPs: Object.values(ips) },
        service,
        serviceExport: { enabled: true, apiGroup: 'net.gke.io' },
        serviceMetrics: { http: { targetPort: metricsPort } },
      };
      const helm = helmOn(cluster);
      // One cluster comes from the released chart.
      const isUpgraded = clusterName === 'eu';
      if (isUpgraded) {
        await helmOn(cluster, 'helm', `${await releasedSource()}/charts/usher`).install('usher', {
          allocator,
        });
      }
      const notes = await (isUpgraded
        ? helm.upgrade('usher', {}, '--reuse-values')
        : helm.install('usher', { allocator }));
      expect(notes).toContain(`The cluster set is on: each Pod answers for all clusters at ${NAME}.`);
      await startIssuer(cluster, 'usher');
      const { args, env } = await podOf(
        cluster,
        await cluster.must('GET', '/apis/apps/v1/namespaces/usher/deployments/usher-allocator'),
      );
      expect(fs.readdirSync(env.CLIENT_CA_DIR).filter((file) => !file.startsWith('..'))).toEqual([
        'usher-chart-ca.crt',
      ]);
      expect(env.CLUSTER_SET).toBe(NAME);
      const read = (file) => fs.readFileSync(`${env.CLUSTER_SET_TLS_DIR}/${file}`, 'utf8');
      peers[clusterName] = { cert: read('tls.crt'), key: read('tls.key'), ca: read('ca.crt') };
      // Only a cluster's own DNS knows that name.
      await startUsher(args, { ...env, CLUSTER_SET: Object.values(ips).join(), BIND_ADDRESS: ips[clusterName] });
    }

    for (const [from, to] of [
      ['eu', 'us'],
      ['us', 'eu'],
    ]) {
      expect(new X509Certificate(peers[from].cert).subject).toBe('CN=usher-peer');
      const reply = await send(`https://${ips[to]}:${targetPort}/v1/capacity`, { ...peers[from], servername: NAME });
      expect(reply).toMatchObject({ status: 200, headers: { 'usher-cluster': to } });
    }

    const dns = await startDns(NAME, Object.values(ips));
    for (const clientDir of [
      writeFiles(await readSecret(stages.eu.cluster, 'usher', 'usher-allocator-client')),
      `${dir}/clients/matchmaker`,
    ]) {
      const client = new UsherClient({
        address: `${NAME}:${targetPort}`,
        tls: { dir: clientDir },
        dnsServers: [dns.address],
      });
      onTestFinished(() => client.close());
      for (const cluster of Object.keys(stages)) {
        expect(await client.allocate({ namespace: 'default' }, { clusters: [cluster] })).toMatchObject({ cluster });
      }
    }
  });

  it('has cert-manager issue everything from that CA, and trusts clients by it', async () => {
    const objects = await helmOn().objects({ allocator: { tls: { ...tls, certManager: { enabled: true } } } });
    const specsOf = (wanted) =>
      objects.filter(({ kind }) => kind === wanted).map(({ metadata, spec }) => ({ name: metadata.name, ...spec }));
    const issuerRef = { name: 'usher-allocator-ca', kind: 'Issuer' };
    expect(specsOf('Issuer')).toEqual([{ name: issuerRef.name, ca: { secretName: 'usher-root' } }]);
    expect(specsOf('Certificate')).toMatchObject([
      { issuerRef, dnsNames: expect.arrayContaining([NAME]) },
      { issuerRef, commonName: 'matchmaker' },
      { issuerRef, commonName: 'operator' },
    ]);
    expect(specsOf('Deployment')[0].template.spec.volumes.at(-1).projected.sources).toEqual([
      { secret: { name: 'usher-root', items: [{ key: 'tls.crt', path: 'usher-chart-ca.crt' }] } },
    ]);
  });

  const pem = (name) => {
    const { cert: tlsCert, key: tlsKey } = createPki([name]).server;
    return { generateTLS: false, tlsCert, tlsKey, tls };
  };
  const certManager = { enabled: true, issuerRef: { name: 'company' } };
  it.each([
    ['its own CA', {}, `could not verify ${NAME}`],
    ["cert-manager's own CA", { tls: { certManager: { enabled: true } } }, `could not verify ${NAME}`],
    ['a shared issuer, and its own client CA', { tls: { certManager } }, 'only its own clients'],
    ['a certificate without the name', pem('usher.example.com'), `does not cover ${NAME}`],
    ['a certificate with the name', pem(NAME), undefined],
    ['a wildcard', pem('*.usher.svc.clusterset.local'), undefined],
    ['a shared CA', { tls }, undefined],
    ['no TLS', { disableTLS: true }, undefined],
  ])('exports only a name that clients can use: %s', async (_name, values, refusal) => {
    const rendered = helmOn().template({ allocator: { ...values, serviceExport: { enabled: true } } });
    await (refusal ? expect(rendered).rejects.toThrow(refusal) : expect(rendered).resolves.toContain('ServiceExport'));
  });

  it('refuses a CA that would go unused, and a name that a header cannot hold', async () => {
    const { refusal } = helmOn();
    expect(await refusal({ allocator: { tls: { ...tls, existingSecret: 'own' } } })).toContain(
      'nothing is issued from it',
    );
    expect(await refusal({ allocator: { clusterName: 'eu,us' } })).toContain('clusterName');
  });
});

describe('the values of a cluster set', () => {
  const helm = helmOn();
  const EXPORTED = { service: { clusterIP: 'None' }, serviceExport: { enabled: true }, tls };
  const OWN = { existingSecret: 'server', existingClientCASecret: 'clients' };
  const COMPANY = { enabled: true, issuerRef: { name: 'company' } };
  const ipBlock = { cidr: '192.0.2.0/24' };

  async function render(values) {
    const objects = await helm.objects({ allocator: { ...EXPORTED, ...values } });
    const specOf = (...id) => objects.find(({ kind, metadata }) => `${kind},${metadata.name}` === id.join())?.spec;
    const envOf = (name) =>
      Object.fromEntries(
        specOf('Deployment', name)?.template.spec.containers[0].env.map((each) => [each.name, each.value]) ?? [],
      );
    const { volumes = [] } = specOf('Deployment', 'usher-allocator').template.spec;
    const volume = volumes.find(({ name }) => name === 'peer');
    const isIssued = Boolean(envOf('usher-issuer').PEER_SECRET ?? specOf('Certificate', 'usher-allocator-peer'));
    return { specOf, env: envOf('usher-allocator'), issuerEnv: envOf('usher-issuer'), volume, isIssued };
  }

  it.each([
    ['it is turned off', { clusterSet: { enabled: false } }],
    ['the exported Service is not headless', { service: {} }],
    ['nothing is exported', { serviceExport: {} }],
  ])('leave no trace when %s', async (_name, values) => {
    expect(await helm.template({ allocator: { ...EXPORTED, ...values } })).not.toMatch(/peer|PEER|CLUSTER_SET|DRAIN/);
  });

  const only = (secretName) => ({ secret: { secretName, items: [{ key: 'ca.crt', path: 'ca.crt' }] } });
  it.each([
    ['own Secrets', { tls: OWN, clusterSet: { existingSecret: 'mine' } }, { secret: { secretName: 'mine' } }],
    ['own Secrets and no mTLS', { tls: OWN, disableMTLS: true, clusterSet: { existingSecret: 'mine' } }, only('mine')],
    ['no mTLS', { disableMTLS: true }, only('usher-allocator-tls')],
    ['a shared issuer and no mTLS', { tls: { certManager: COMPANY }, disableMTLS: true }, only('usher-allocator-tls')],
    ['no TLS', { tls: {}, disableTLS: true }, undefined],
  ])('issue nothing, and mount only what is needed, with %s', async (_name, values, source) => {
    const { env, volume, isIssued } = await render(values);
    expect([env.CLUSTER_SET, volume, isIssued]).toEqual([NAME, source && { name: 'peer', ...source }, false]);
  });

  const addresses = ['EU.example.com.:443', 'us.example.com', '192.0.2.7:443', '[2001:db8::7]:443'];
  const LISTED = { service: {}, serviceExport: {}, clusterSet: { addresses, peerName: 'mesh' } };

  it("put a list's hosts in the issuer's server certificate, and drain", async () => {
    const { env, issuerEnv } = await render({ ...LISTED, drain: true });
    expect(env).toMatchObject({ CLUSTER_SET: addresses.join(), CLUSTER_SET_PEER_NAME: 'mesh', DRAIN: 'true' });
    expect(issuerEnv.SERVER_NAMES).toContain(`${NAME},eu.example.com,us.example.com,192.0.2.7,2001:db8::7`);
  });

  it('give the cluster its place, and name those that have left', async () => {
    const { env } = await render({
      clusterRegion: 'eu',
      clusterPriority: 1_000_000,
      clusterSet: { removed: ['a', 'b'] },
    });
    expect(env).toMatchObject({ CLUSTER_REGION: 'eu', CLUSTER_PRIORITY: '1000000', CLUSTER_SET_REMOVED: 'a,b' });
  });

  it("name the CAs that may make peers: the chart's, if it issues the peer, and those that are listed", async () => {
    const peerCasOf = async (clusterSet) => (await render({ clusterSet })).env.CLUSTER_SET_PEER_CAS;
    expect([await peerCasOf({ peerCAs: ['us.crt'] }), await peerCasOf({ existingSecret: 'mine' })]).toEqual([
      'usher-chart-ca.crt,us.crt',
      undefined,
    ]);
  });

  it("put them in cert-manager's, which issues the peer from the shared CA", async () => {
    const { specOf, issuerEnv } = await render({ ...LISTED, tls: { ...tls, certManager: { enabled: true } } });
    expect(specOf('Certificate', 'usher-allocator-tls')).toMatchObject({
      dnsNames: expect.arrayContaining(['eu.example.com', 'us.example.com']),
      ipAddresses: ['192.0.2.7', '2001:db8::7'],
    });
    expect(specOf('Certificate', 'usher-allocator-peer')).toMatchObject({
      commonName: 'mesh',
      usages: expect.arrayContaining(['client auth']),
      issuerRef: { name: 'usher-allocator-ca' },
    });
    expect(issuerEnv).toEqual({});
  });

  const MATCHMAKERS = { podSelector: { matchLabels: { a: 'b' } } };
  const closedTo = (...from) => ({ enabled: true, from, clusterSetFrom: [{ ipBlock }] });

  it("open only the peers' port to another cluster's range", async () => {
    const { specOf, env } = await render({ clusterSet: { peerPort: 8447 }, networkPolicy: closedTo(MATCHMAKERS) });
    const { podSelector, ingress } = specOf('NetworkPolicy', 'usher-allocator');
    expect(ingress.slice(0, 3)).toEqual([
      { ports: [{ port: 8443 }], from: [MATCHMAKERS] },
      { ports: [{ port: 8443 }], from: [{ podSelector }] },
      { ports: [{ port: 8447 }], from: [{ podSelector }, { ipBlock }] },
    ]);
    expect([env.CLUSTER_SET_PEER_PORT, specOf('Service', 'usher-allocator').ports.at(-1).port]).toEqual(['8447', 8447]);
  });

  it.each([
    ['a range that may call the API anyway', closedTo(MATCHMAKERS, { ipBlock })],
    ['Pods that are chosen by their labels', { ...closedTo(MATCHMAKERS), clusterSetFrom: [{ podSelector: {} }] }],
  ])('open the gRPC port alone to %s', async (_name, networkPolicy) => {
    const { specOf } = await render({
      service: { clusterIP: 'None', grpc: { port: 9000, targetPort: 9443 } },
      networkPolicy,
    });
    const { podSelector, ingress } = specOf('NetworkPolicy', 'usher-allocator');
    expect(ingress).toContainEqual({
      ports: [{ port: 9443 }],
      from: [{ podSelector }, ...networkPolicy.clusterSetFrom],
    });
  });

  const { cert: tlsCert, key: tlsKey } = createPki(['*.example.com']).server;
  const INLINE = { ...LISTED, generateTLS: false, tlsCert, tlsKey };

  it("take a server certificate that covers this cluster's address in a list", async () => {
    const { isIssued } = await render({ ...INLINE, clusterSet: { addresses: ['us.example.org', 'eu.example.com'] } });
    expect(isIssued).toBe(true);
  });

  const global = { annotations: { 'service.cilium.io/global': 'true' } };
  const needsSecret = 'Set allocator.clusterSet.existingSecret';
  it.each([
    ['one IP for all clusters', { service: {}, clusterSet: { enabled: true } }, `${NAME} is one IP address`],
    ["Cilium's one IP", { ...LISTED, service: global, clusterSet: { addresses: ['usher-allocator'] } }, 'not headless'],
    ['no gRPC', { service: { clusterIP: 'None', grpc: { enabled: false } } }, 'grpc.enabled=true'],
    ['nothing to dial', { serviceExport: {}, clusterSet: { enabled: true } }, 'nothing leads to the other clusters'],
    ['a URL', { clusterSet: { addresses: ['https://a.test'] } }, 'is not host or host:port'],
    ['a port out of range', { clusterSet: { addresses: ['a.test:70000'] } }, 'over 65535'],
    ["the client's name", { clusterSet: { peerName: 'matchmaker' } }, 'could then act as any caller'],
    ['a bare variable', { env: [{ name: 'CLUSTER_SET', value: 'a.test' }] }, 'Set it under allocator.clusterSet'],
    ['a CA for each cluster', { ...LISTED, tls: {} }, 'allocator.tls.existingCASecret'],
    ['a CA for each, and no mTLS', { ...LISTED, tls: {}, disableMTLS: true }, 'allocator.tls.existingCASecret'],
    ['own Secrets', { tls: OWN }, needsSecret],
    ['own Secrets and no mTLS', { tls: OWN, disableMTLS: true }, needsSecret],
    ['an untrusted CA', { generateClientTLS: false, tls: { ...tls, existingClientCASecret: 'clients' } }, needsSecret],
    ['an uncovered name', { ...INLINE, clusterSet: { addresses: ['a.test'] } }, 'does not cover a.test'],
    ['a closed NetworkPolicy', { networkPolicy: { enabled: true, from: [{ ipBlock }] } }, 'clusterSetFrom'],
    ['a range that would reach the API', { networkPolicy: closedTo(MATCHMAKERS) }, 'could call the API'],
    ["a peers' port without mTLS", { clusterSet: { peerPort: 8447 }, disableMTLS: true }, 'needs mTLS'],
    ["a peers' port that is taken", { clusterSet: { peerPort: 8443 } }, 'already another targetPort'],
  ])('are refused with %s', async (_name, values, message) => {
    await expect(helm.template({ allocator: { ...EXPORTED, ...values } })).rejects.toThrow(message);
  });
});
