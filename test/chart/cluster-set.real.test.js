// The steps of docs/multi-cluster.md that give several clusters one trust root.
import fs from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { UsherClient } from '#client';
import { helmOn, podOf, readSecret } from '../support/helm.js';
import { startIssuer } from '../support/issuer.js';
import { startDns } from '../support/network.js';
import { createPki } from '../support/pki.js';
import { freePort, tempDir, writeFiles } from '../support/processes.js';
import { startUsher, usher } from '../support/replica.js';
import { useOwnControlPlane } from '../support/scene.js';

const NAME = 'usher-allocator.usher.svc.clusterset.local';
const tls = { existingCASecret: 'usher-root' };

describe('the chart in several clusters', () => {
  const stages = { eu: useOwnControlPlane(), us: useOwnControlPlane() };

  it("lets one cluster's client call them all, with a CA from usher certs", async () => {
    const dir = tempDir();
    await usher(['certs', '--dir', dir, '--client', 'matchmaker']);
    const stringData = {
      'tls.crt': fs.readFileSync(`${dir}/ca.crt`, 'utf8'),
      'tls.key': fs.readFileSync(`${dir}/ca.key`, 'utf8'),
    };
    const [targetPort, metricsPort] = [await freePort(), await freePort()];
    const service = { clusterIP: 'None', http: { targetPort }, grpc: { targetPort } };
    const ips = [];
    for (const [clusterName, { cluster }] of Object.entries(stages)) {
      await cluster.addFleet('default', 2);
      await cluster.namespace('usher');
      await cluster.must('POST', '/api/v1/namespaces/usher/secrets', {
        metadata: { name: 'usher-root' },
        type: 'kubernetes.io/tls',
        stringData,
      });
      await helmOn(cluster).install('usher', {
        allocator: { clusterName, tls, service, serviceMetrics: { http: { targetPort: metricsPort } } },
      });
      await startIssuer(cluster, 'usher');
      const { args, env } = await podOf(
        cluster,
        await cluster.must('GET', '/apis/apps/v1/namespaces/usher/deployments/usher-allocator'),
      );
      expect(fs.readdirSync(env.CLIENT_CA_DIR).filter((file) => !file.startsWith('..'))).toEqual([
        'usher-chart-ca.crt',
      ]);
      ips.push(`127.0.0.${ips.length + 2}`);
      await startUsher(args, { ...env, BIND_ADDRESS: ips.at(-1) });
    }

    const dns = await startDns(NAME, ips);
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
      { issuerRef },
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
