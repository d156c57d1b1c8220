// `usher join` on real API servers, with Helm. test/e2e/cluster-set has it in Pods, where it can dial.
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { findTool } from '../../scripts/tools.js';
import { linksAmong } from '../../dist/join/check.js';
import { parseCertificates } from '../../dist/net/tls/pem.js';
import { helmOn, readSecret } from '../support/helm.js';
import { startIssuer } from '../support/issuer.js';
import { ROOT, run } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';

const exportCrd = (group, version) => ({
  metadata: { name: `serviceexports.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved' } },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind: 'ServiceExport', plural: 'serviceexports' },
    versions: [{ name: version, served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
  },
});

describe('usher join', () => {
  const stages = { eu: useControlPlane(), us: useControlPlane() };
  const HEADLESS = { allocator: { service: { clusterIP: 'None' } } };

  const join = (...args) =>
    run(process.execPath, [`${ROOT}/dist/cli/main.js`, 'join', '--context', 'eu', '--context', 'us', ...args], {
      env: {
        ...process.env,
        PATH: path.dirname(findTool('helm')),
        KUBECONFIG: Object.entries(stages)
          .map(([name, { cluster }]) => cluster.kubeconfig(undefined, name))
          .join(path.delimiter),
      },
    });
  const secretIn = (name, namespace, secret) => readSecret(stages[name].cluster, namespace, secret);

  it('refuses before it changes anything, then keeps the CA of a running install, and can be run twice', async () => {
    const { eu, us } = stages;
    await eu.cluster.addCrd(exportCrd('net.gke.io', 'v1'));
    await helmOn(eu.cluster).install('usher', { ...HEADLESS, image: { repository: 'example.com:5000/u', tag: '7' } });
    await startIssuer(eu.cluster, 'usher');
    expect(await join()).toMatchObject({ code: 1, stderr: expect.stringContaining('us: it serves no ServiceExport') });
    await us.cluster.addCrd(exportCrd('multicluster.x-k8s.io', 'v1beta1'));
    expect(await join('--set', 'allocator.replicas=many')).toMatchObject({ code: 1, stderr: /helm failed.*replicas/s });
    expect((await join('--set', 'allocator.clusterName=prod')).stderr).toContain('one allocator.clusterName');

    const dry = await join('--dry-run');
    expect(parseAllDocuments(dry.stdout).map((each) => each.toJS())).toMatchObject([
      { allocator: { clusterName: 'eu', serviceExport: { apiGroup: 'net.gke.io', version: 'v1' } } },
      { image: { repository: 'example.com:5000/u', tag: '7' }, allocator: { serviceExport: { version: 'v1beta1' } } },
    ]);
    await expect(secretIn('eu', 'usher', 'usher-root')).rejects.toThrow('404');

    const ca = await secretIn('eu', 'usher', 'usher-allocator-ca');
    for (const summary of ['us gets the CA of eu', 'us keeps the CA in the Secret usher-root']) {
      const { code, stdout, stderr } = await join('--timeout', '0s');
      // No Pod runs here.
      expect([code, stdout]).toEqual([1, expect.stringContaining('rollout of usher-allocator has not ended')]);
      expect([stderr.includes(summary), stderr.includes('Upgrading')]).toEqual([true, summary.includes('gets')]);
      expect(await Promise.all(['eu', 'us'].map((name) => secretIn(name, 'usher', 'usher-root')))).toEqual([ca, ca]);
    }
    await us.cluster.must('GET', '/apis/multicluster.x-k8s.io/v1beta1/namespaces/usher/serviceexports/usher-allocator');
  });

  it("has two running installs keep their CAs and trust each other's, and prints their values", async () => {
    const cas = [];
    for (const [name, { cluster }] of Object.entries(stages)) {
      await helmOn(cluster).install('both', {});
      await startIssuer(cluster, 'both');
      cas.push(await secretIn(name, 'both', 'usher-allocator-ca'));
    }
    expect((await join('--installation', 'both')).stderr).toMatch(/not headless|no ServiceExport/);
    const { code, stdout } = await join('--installation', 'both', '--print', '--addresses', 'a.test:443,b.test:443');
    expect([code, parseAllDocuments(stdout)[1].toJS().allocator]).toEqual([
      0,
      {
        clusterName: 'us',
        clusterSet: { addresses: ['a.test:443', 'b.test:443'] },
        tls: { existingCASecret: 'usher-root' },
      },
    ]);
    const printsOf = (text) => parseCertificates(text).map(({ fingerprint }) => fingerprint);
    for (const [at, name] of ['eu', 'us'].entries()) {
      const root = await secretIn(name, 'both', 'usher-root');
      expect([root['tls.key'], printsOf(root['tls.crt'])]).toEqual([
        cas[at]['tls.key'],
        printsOf(cas[at]['tls.crt'] + cas[1 - at]['tls.crt']),
      ]);
    }
  });
});

describe('the check of usher join', () => {
  const ok = (cluster) => ({ address: `${cluster}:1`, cluster, problem: '' });
  const whole = [ok('EU'), ok('US')];
  const gapsWith = (...byPod) =>
    linksAmong([
      { context: 'eu', cluster: 'EU', byPod },
      { context: 'us', cluster: 'US', byPod: [whole] },
    ]).flatMap(({ from, to, problem }) => (problem ? `${from} ${to}` : []));

  it.each([
    ['none', [whole, whole], []],
    ['a cluster that one Pod does not find', [whole, [ok('EU')]], ['eu us']],
    ['a refusal', [[ok('EU'), { ...ok('US'), problem: 'not a peer' }]], ['eu us']],
    ['one silent address', [[...whole, { address: 'x:1', cluster: '', problem: 'no answer' }]], ['eu x:1']],
  ])('finds a gap in one direction: %s', (_name, byPod, expected) => {
    expect(gapsWith(...byPod)).toEqual(expected);
  });
});
