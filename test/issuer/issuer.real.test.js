// The chart's certificates: its issuer on a real API server, with the rights that the chart gives it.
import { X509Certificate } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { issue, renewRoot } from '../../dist/net/tls/issue.js';
import { HELM_ISSUING_RELEASE, releasedSource } from '../support/checkout.js';
import { helmOn, podOf, readSecret, UNCHECKED } from '../support/helm.js';
import { send } from '../support/http.js';
import { startIssuer } from '../support/issuer.js';
import { CA, certificate } from '../support/openssl.js';
import { caWithSharedKey, createPki, mountSecret, tlsFiles } from '../support/pki.js';
import { base64 } from '../support/policies.js';
import { freePort, until } from '../support/processes.js';
import { logLines, startUsher } from '../support/replica.js';
import { storedSample } from '../support/samples.js';
import { useControlPlane } from '../support/scene.js';

const NAMES = ['ca', 'tls', 'client'];
const pairOf = (files) => ({ cert: files['tls.crt'], key: files['tls.key'] });
const clientOf = (files) => ({ ...pairOf(files), ca: files['ca.crt'] });
const filesIn = (dir) =>
  Object.fromEntries(readdirSync(`${dir}/..data`).map((file) => [file, readFileSync(`${dir}/${file}`, 'utf8')]));
/** A set of one: the port defaults to the Pod's own. */
const clusterSet = { addresses: ['127.0.0.1'] };
const daysLeft = (files) => (Date.parse(new X509Certificate(files['tls.crt']).validTo) - Date.now()) / 86_400_000;

describe("the chart's issuer", () => {
  const stage = useControlPlane();
  let installs = 0;

  /** A namespace for one release. Its Secrets are named without `usher-allocator-`. */
  async function place(namespace = `issuer-${++installs}`) {
    const { cluster } = stage;
    await cluster.namespace(namespace);
    const secrets = `/api/v1/namespaces/${namespace}/secrets`;
    const pathOf = (name) => `${secrets}/usher-allocator-${name}`;
    const read = (name) => readSecret(cluster, namespace, `usher-allocator-${name}`);
    return {
      namespace,
      read,
      all: () => Promise.all(NAMES.map(read)),
      versions: () =>
        Promise.all(NAMES.map(async (name) => (await cluster.must('GET', pathOf(name))).metadata.resourceVersion)),
      exists: async (name) => (await cluster.api('GET', pathOf(name))).status === 200,
      remove: (name) => cluster.must('DELETE', pathOf(name)),
      create: (name, stringData) =>
        cluster.must('POST', secrets, {
          metadata: { name: `usher-allocator-${name}` },
          type: 'kubernetes.io/tls',
          stringData,
        }),
      async change(name, files) {
        const secret = await cluster.must('GET', pathOf(name));
        for (const [file, text] of Object.entries(files)) secret.data[file] = base64(text);
        await cluster.must('PUT', pathOf(name), secret);
      },
      install: (allocator) => helmOn(cluster).install(namespace, { allocator }, ...(allocator ? [] : [UNCHECKED])),
      issuer: (options) => startIssuer(cluster, namespace, options),
      async allocator() {
        const deployment = await cluster.must(
          'GET',
          `/apis/apps/v1/namespaces/${namespace}/deployments/usher-allocator`,
        );
        const { args, env } = await podOf(cluster, deployment);
        const port = await freePort();
        const { stop, child } = await startUsher(args, {
          ...env,
          GRPC_PORT: port,
          HTTP_PORT: port,
          METRICS_PORT: await freePort(),
        });
        onTestFinished(() => stop());
        const servername = `usher-allocator.${namespace}.svc.cluster.local`;
        const admits = async (tls) =>
          (await send(`https://127.0.0.1:${port}/v1/capacity`, { servername, agent: false, ...tls })).status === 200;
        return { ...env, admits, logs: () => logLines(child) };
      },
    };
  }

  it('issues each certificate for its one use, and then only what is missing', async () => {
    const at = await place();
    await at.install();
    const first = await at.issuer();
    const [ca, server, client] = await at.all();
    const { admits } = await at.allocator();
    expect([await admits(clientOf(client)), await admits(clientOf(server))]).toEqual([true, false]);
    expect([server, client].map((files) => new X509Certificate(files['tls.crt']).keyUsage)).toEqual([
      ['1.3.6.1.5.5.7.3.1'],
      ['1.3.6.1.5.5.7.3.2'],
    ]);

    const versions = await at.versions();
    await first.child.stop();
    await at.issuer();
    expect(await at.versions()).toEqual(versions);

    await at.remove('tls');
    await until('the server Secret', () => at.exists('tls'));
    await at.change('client', { 'tls.key': 'damaged' });
    await until('the client Secret', async () => (await at.read('client'))['tls.key'] !== 'damaged');
    expect(await admits(clientOf(await at.read('client')))).toBe(true);
    expect(await at.read('ca')).toEqual(ca);
    expect(await (await at.allocator()).admits(clientOf(client))).toBe(true);
  });

  it('agrees on one CA when several start at once', async () => {
    const at = await place();
    await at.install();
    const issuers = await Promise.all([at.issuer(), at.issuer(), at.issuer()]);
    const issued = issuers.flatMap(({ logs }) => logs().flatMap(({ secret }) => secret ?? []));
    expect(issued.sort()).toEqual(['ca', 'client', 'client-operator', 'tls'].map((each) => `usher-allocator-${each}`));
  });

  it('may touch no other Secret, and gives the allocator no key of the CA', async () => {
    const at = await place();
    await at.install();
    const token = await stage.cluster.tokenFor(at.namespace, 'usher-issuer');
    const secrets = `https://127.0.0.1:${stage.cluster.port}/api/v1/namespaces/${at.namespace}/secrets`;
    const ask = async (path, options) => {
      const headers = { authorization: `Bearer ${token}` };
      return (await send(secrets + path, { ca: stage.cluster.pki.ca.cert, headers, ...options })).status;
    };
    const other = { method: 'POST', body: { metadata: { name: 'other' } } };
    expect([await ask(''), await ask('/other'), await ask('', other), await ask('/usher-allocator-ca')]).toEqual([
      403, 403, 403, 404,
    ]);
    await at.issuer();
    const { CLIENT_CA_DIR } = await at.allocator();
    expect(readdirSync(`${CLIENT_CA_DIR}/..data`)).toEqual(['usher-chart-ca.crt']);
  });

  it('makes no new CA while certificates of a lost one remain', async () => {
    const at = await place();
    await at.install();
    const { logs } = await at.issuer();
    const [ca, ...certificates] = await at.all();
    await at.remove('ca');
    const { cause: reason } = await until('the refusal', () => logs().find(({ message }) => message === 'not ready'));
    expect(reason).toMatch(
      /Restore it, or start again by also deleting usher-allocator-tls and usher-allocator-client/,
    );
    expect([await at.read('tls'), await at.read('client')]).toEqual(certificates);

    for (const name of ['tls', 'client']) await at.remove(name);
    await until('a new start', () => at.exists('client'));
    expect((await at.read('ca'))['tls.crt']).not.toBe(ca['tls.crt']);
  });

  it('renews all three before they expire, and old and new work together', async () => {
    const at = await place();
    await at.install();
    // Certificates are valid from five minutes ago, so these are in the last third of their life.
    const days = 140 / 86_400;
    const ca = issue({ role: 'ca', commonName: 'nearly over', days });
    const names = [`usher-allocator.${at.namespace}.svc.cluster.local`];
    const [server, client] = [{ role: 'server', names }, { role: 'client' }].map((order) => ({
      ...issue({ commonName: 'matchmaker', ...order, days, issuer: ca }),
      ca: ca.cert,
    }));
    for (const [name, pair] of Object.entries({ ca, tls: server, client })) await at.create(name, tlsFiles(pair));
    const replica = await at.allocator();

    await at.issuer();
    const renewed = await at.all();
    expect(renewed.map((files) => Math.round(daysLeft(files)))).toEqual([3650, 3650, 3650]);
    const bothWork = async () =>
      expect([await replica.admits(client), await replica.admits(clientOf(renewed[2]))]).toEqual([true, true]);
    await bothWork();
    mountSecret(renewed[1], replica.TLS_DIR);
    mountSecret({ 'usher-chart-ca.crt': renewed[0]['tls.crt'] }, replica.CLIENT_CA_DIR);
    const later = await at.allocator();
    await bothWork();
    expect([await later.admits(client), await later.admits(clientOf(renewed[2]))]).toEqual([true, true]);
  });

  it('keeps its clients when the values name another CA, and then rotates with no failed call', async () => {
    const at = await place();
    await at.install();
    await (await at.issuer()).child.stop();
    const [old, next] = [pairOf(await at.read('ca')), caWithSharedKey('next')];
    let client = clientOf(await at.read('client'));
    await at.create('root', tlsFiles(next));
    await helmOn(stage.cluster).upgrade(at.namespace, {
      allocator: { tls: { existingCASecret: 'usher-allocator-root' } },
    });
    const { logs } = await at.issuer({ isReady: false });
    expect(logs().at(-1).cause).toContain('its CA would no longer be trusted');
    const replica = await at.allocator();

    const results = [];
    let isRotating = true;
    const load = (async () => {
      while (isRotating && results.length < 20_000) results.push(await replica.admits(client));
    })();
    const reloads = () =>
      replica.logs().filter(({ message, setting }) => message === 'reloaded' && setting === 'CLIENT_CA_DIR').length;
    for (const cas of [[old, next], [next, old], [next]]) {
      const cert = cas.map((each) => each.cert).join('');
      await at.change('root', tlsFiles({ cert, key: cas[0].key }));
      await until('the issuer', async () => (await at.read('client'))['ca.crt'] === cert);
      const [server, before] = [await at.read('tls'), reloads()];
      mountSecret(server, replica.TLS_DIR);
      mountSecret({ 'usher-chart-ca.crt': server['ca.crt'] }, replica.CLIENT_CA_DIR);
      await until('the replica', () => reloads() > before);
      client = clientOf(await at.read('client'));
    }
    isRotating = false;
    await load;
    expect([results.length > 10, results.filter((each) => !each), await replica.admits(client)]).toEqual([
      true,
      [],
      true,
    ]);
  });

  it("issues from a user's ECDSA CA once it is there, and never changes it", async () => {
    const at = await place();
    await at.install({ tls: { existingCASecret: 'usher-allocator-root' } });
    const { logs } = await at.issuer({ isReady: false });
    expect(logs().at(-1).cause).toContain('has no Secret usher-allocator-root with tls.crt and tls.key');
    const root = certificate('/O=Straße/CN=root', { extensions: CA, flags: ['-utf8'] });
    const { metadata } = await at.create('root', tlsFiles(root));
    await until('the client Secret', () => at.exists('client'));
    expect(await (await at.allocator()).admits({ ...pairOf(await at.read('client')), ca: root.cert })).toBe(true);
    const path = `/api/v1/namespaces/${at.namespace}/secrets/${metadata.name}`;
    expect((await stage.cluster.must('GET', path)).metadata.resourceVersion).toBe(metadata.resourceVersion);
    expect(await at.exists('ca')).toBe(false);
  });

  it("moves to a user's own server certificate, and copies the client Secret", async () => {
    const [at, other] = [await place(), await place()];
    const tls = { clientSecretNamespaces: [other.namespace] };
    await at.install({ tls });
    await (await at.issuer()).child.stop();
    const own = certificate('/CN=own', {
      extensions: [`subjectAltName=DNS:usher-allocator.${at.namespace}.svc.cluster.local`],
    });
    const allocator = { tls, generateTLS: false, tlsCert: own.cert, tlsKey: own.key };
    await helmOn(stage.cluster).upgrade(at.namespace, { allocator, remove: ['serverCertificate'] });
    await at.issuer();
    expect(await (await at.allocator()).admits(clientOf(await other.read('client')))).toBe(true);
    const copy = await stage.cluster.must(
      'GET',
      `/api/v1/namespaces/${other.namespace}/secrets/usher-allocator-client`,
    );
    expect(copy.metadata.ownerReferences).toMatchObject([{ kind: 'Role', name: `usher-issuer-${at.namespace}` }]);
  });

  it('keeps a peer that verifies the server, follows its name, and never copies it', async () => {
    const [at, other] = [await place(), await place()];
    const pki = createPki([`usher-allocator.${at.namespace}.svc.cluster.local`]);
    await at.create('root', tlsFiles(pki.ca));
    const tls = { existingCASecret: 'usher-allocator-root', clientSecretNamespaces: [other.namespace] };
    // This certificate comes without its root.
    const allocator = { tls, clusterSet, generateTLS: false, tlsCert: pki.server.cert, tlsKey: pki.server.key };
    const subject = async () => new X509Certificate((await at.read('peer'))['tls.crt']).subject;
    await at.install(allocator);
    await (await at.issuer()).child.stop();
    expect(await subject()).toBe('CN=usher-peer');

    await helmOn(stage.cluster).upgrade(at.namespace, {
      allocator: { ...allocator, clusterSet: { ...clusterSet, peerName: 'mesh' } },
    });
    const { logs } = await at.issuer();
    const { admits, CLUSTER_SET_TLS_DIR } = await at.allocator();
    expect([await subject(), await admits(clientOf(filesIn(CLUSTER_SET_TLS_DIR)))]).toEqual(['CN=mesh', true]);
    expect(logs().flatMap(({ secret }) => secret ?? [])).toEqual(['usher-allocator-peer']);
    expect([await other.exists('peer'), await other.read('client')]).toEqual([false, await at.read('client')]);
  });

  // The test writes the Secrets that the rendered Certificates ask of cert-manager, in the form that it documents.
  it.each(['client', 'peer'])(
    "joins cert-manager's %s certificate to the CA of the server's own issuer",
    async (role) => {
      const at = await place();
      const certManager = { enabled: true, issuerRef: { name: 'company', kind: 'ClusterIssuer' } };
      const allocator =
        role === 'peer'
          ? { clusterSet, tls: { certManager, existingCASecret: 'usher-allocator-root' } }
          : { tls: { certManager } };
      const objects = await helmOn().objects({ allocator }, '--namespace', at.namespace);
      const [company, own] = [createPki([`usher-allocator.${at.namespace}.svc.cluster.local`]), createPki()];
      await at.create('root', tlsFiles(own.ca));
      for (const object of objects) {
        const { apiVersion, kind, metadata, spec } = object;
        if (kind === 'Certificate') {
          const { ca, server, issueClient } = spec.issuerRef.name === 'company' ? company : own;
          const pair = spec.isCA ? ca : spec.usages.includes('server auth') ? server : issueClient(spec.commonName);
          await at.create(spec.secretName.replace('usher-allocator-', ''), tlsFiles({ ...pair, ca: ca.cert }));
        } else if (/^(?:Deployment|ServiceAccount|(?:Cluster)?Role(?:Binding)?)$/.test(kind)) {
          const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
          const prefix = apiVersion === 'v1' ? '/api' : '/apis';
          await stage.cluster.must('POST', `${prefix}/${apiVersion}${scope}/${kind.toLowerCase()}s`, object);
        }
      }
      await at.issuer();
      const { admits, CLUSTER_SET_TLS_DIR } = await at.allocator();
      const files = role === 'peer' ? filesIn(CLUSTER_SET_TLS_DIR) : await at.read('client');
      expect([await admits(clientOf(files)), await admits(company.client)]).toEqual([true, false]);

      const renewed = own.issueClient('matchmaker');
      await at.change('client-key', tlsFiles(renewed));
      await until('the renewal', async () => (await at.read('client'))['tls.crt'] === renewed.cert);
      expect((await at.read('client'))['ca.crt']).toBe(company.ca.cert);
    },
  );

  it('takes over the Secrets of the stored sample, and keeps their CA', async () => {
    const at = await place('usher');
    for (const secret of storedSample('issued-for'))
      await stage.cluster.must('POST', '/api/v1/namespaces/usher/secrets', secret);
    const ca = await at.read('ca');
    await at.install();
    await at.issuer();
    const [{ 'tls.key': key }, server] = await at.all();
    const { publicKey } = new X509Certificate(ca['tls.crt']);
    expect([key, new X509Certificate(server['tls.crt']).verify(publicKey)]).toEqual([ca['tls.key'], true]);
  });

  for (const tool of ['helm', 'helm3']) {
    it(`keeps the CA and the clients that Helm issued through ${tool} upgrade`, async () => {
      const [at, other] = [await place(), await place()];
      const tls = { clientSecretNamespaces: [other.namespace] };
      const oldChart = `${await releasedSource(HELM_ISSUING_RELEASE)}/charts/usher`;
      await helmOn(stage.cluster, tool, oldChart).install(at.namespace, { allocator: { tls } });
      const [ca, server, client] = await at.all();

      const helm = helmOn(stage.cluster, tool);
      await helm.upgrade(at.namespace, {}, '--reuse-values');
      await helm.upgrade(at.namespace, { allocator: { tls: { ...tls, extraDNSNames: ['Usher.example.com'] } } });
      expect(await helm.manifest(at.namespace)).not.toContain('kind: Secret');
      expect([...(await at.all()), await other.read('client')]).toEqual([ca, server, client, client]);

      await at.issuer();
      expect([await at.read('ca'), await at.read('client'), await other.read('client')]).toEqual([ca, client, client]);
      const { admits } = await at.allocator();
      expect(await admits({ ...clientOf(client), servername: 'usher.example.com' })).toBe(true);
      expect(await admits(clientOf(await at.read('tls')))).toBe(false);

      // Helm's CA has its own encoding and key identifier, which a renewal must keep.
      const { cert } = renewRoot(pairOf(ca), 1);
      expect(await admits({ ...clientOf(client), ca: cert })).toBe(true);
    });
  }
});
