// The issuer's care of the APIService, with the chart's settings and rights. test/e2e has it in front of real Pods.
import { X509Certificate } from 'node:crypto';
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { connectCluster } from '../../dist/app/parts/connect-cluster.js';
import { createLog } from '../../dist/base/log.js';
import { Metrics } from '../../dist/base/metrics.js';
import { ApiService } from '../../dist/issuer/api-service.js';
import { Backend } from '../../dist/issuer/backend.js';
import { GROUP_PATH, startBackend } from '../support/api-service.js';
import { addFleetCrds, addFleetObject } from '../support/fleet-objects.js';
import { helmOn, readSecret, UNCHECKED } from '../support/helm.js';
import { startIssuer } from '../support/issuer.js';
import { createPki } from '../support/pki.js';
import { base64 } from '../support/policies.js';
import { until } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';

const ALL = '/apis/apiregistration.k8s.io/v1/apiservices';
const PATH = `${ALL}/v1.allocation.agones.dev`;
const DEPLOYMENT = '/apis/apps/v1/namespaces/usher/deployments/usher-allocator';
const ROLE = 'usher-api-service-usher';
const VALUES = { allocator: { disableTLS: true, apiService: { enabled: true } } };
const OURS = { namespace: 'usher', name: 'usher-control-plane', port: 443 };
const AGONES = { namespace: 'agones-system', name: 'agones-controller-service', port: 443 };
const CONSENT = { 'usher.dev/hand-over-to': 'usher/usher-control-plane' };
const ROLLED_OUT = { replicas: 3, updatedReplicas: 3, readyReplicas: 3 };

describe("the chart's APIService", () => {
  const stage = useControlPlane();
  const stored = () => stage.cluster.must('GET', PATH);
  const ca = async () => (await readSecret(stage.cluster, 'usher', 'usher-control-plane-tls'))['ca.crt'];
  const register = (service, annotations, spec) =>
    stage.cluster.must('POST', ALL, {
      metadata: { name: 'v1.allocation.agones.dev', annotations },
      spec: {
        group: 'allocation.agones.dev',
        version: 'v1',
        groupPriorityMinimum: 1000,
        versionPriority: 15,
        service,
        ...spec,
      },
    });
  async function setPods(counts) {
    const { metadata } = await stage.cluster.must('GET', DEPLOYMENT);
    await stage.cluster.must('PATCH', `${DEPLOYMENT}/status`, {
      status: { observedGeneration: metadata.generation, ...counts },
    });
  }

  let api;
  beforeAll(async () => {
    await helmOn(stage.cluster).install('usher', VALUES);
    const KUBECONFIG = stage.cluster.kubeconfig(await stage.cluster.tokenFor('usher', 'usher-issuer'));
    api = await connectCluster({ KUBECONFIG }, createLog('fatal'), new Metrics());
  });
  afterEach(() => stage.cluster.api('DELETE', PATH));
  afterAll(() => api.close());

  /** No Pod runs here, so `dialled` stands for what the API server's proxy says of one. Each pass is a minute later. */
  function keeper({ hasTrial = false } = {}) {
    const state = { now: Date.now(), dialled: 'EOF', changes: [] };
    const proxied = () => ({
      status: 503,
      text: JSON.stringify({ message: `error trying to reach service: ${state.dialled}` }),
    });
    const request = async (sent) => (sent.path.endsWith('/proxy/') ? proxied() : api.request(sent));
    const names = { namespace: 'usher', service: OURS.name };
    const backend = new Backend(
      { request },
      { ...names, deployment: 'usher-allocator' },
      () => state.now + performance.now(),
    );
    if (!hasTrial) backend.trial = () => judged('endpoints').then(() => ({ answer: 'served' }));
    const plan = { ...names, secret: 'usher-control-plane-tls', ownerRole: ROLE };
    const apiService = new ApiService(
      api,
      plan,
      backend,
      (change) => state.changes.push(change),
      () => state.now,
    );
    /** Resolves to the last pass's problem. */
    state.passes = async (count) => {
      let problem;
      for (let pass = 0; pass < count; pass++, state.now += 60_000)
        problem = await apiService.pass().catch((error) => error.message);
      return problem;
    };
    return state;
  }
  /** The API server writes its verdict soon after each change, which would fail a write over the earlier version. */
  const judged = (text) =>
    until('a verdict', async () => (await stored()).status.conditions?.[0].message.includes(text));

  it('gets a certificate without TLS elsewhere, and waits for Pods that the API server can reach', async () => {
    await setPods(ROLLED_OUT);
    const { logs } = await startIssuer(stage.cluster, 'usher', { isReady: false });
    // The proxy finds no endpoints here. Without the right to use it, this would be a 403.
    const reasons = () => logs().map(({ cause }) => cause);
    await expect.poll(reasons, { timeout: 20_000 }).toContainEqual(expect.stringMatching(/can reach.*\((404|503)\)$/));
    expect((await stage.cluster.api('GET', PATH)).status).toBe(404);

    const { items } = await stage.cluster.must('GET', '/api/v1/namespaces/usher/secrets?labelSelector=!owner');
    expect(items.map(({ metadata }) => metadata.name)).toEqual(['usher-control-plane-ca', 'usher-control-plane-tls']);
    const certificate = new X509Certificate(Buffer.from(items[1].data['tls.crt'], 'base64'));
    expect(certificate.checkHost('usher-control-plane.usher.svc')).toBeDefined();
    expect(certificate.verify(new X509Certificate(await ca()).publicKey)).toBe(true);
  });

  it('is made once a Pod is ready, with an owner, and is the only one that the issuer can touch', async () => {
    const issuer = keeper();
    await setPods({ ...ROLLED_OUT, readyReplicas: 0 });
    expect(await issuer.passes(2)).toContain('waits until a Pod');
    await setPods({ ...ROLLED_OUT, readyReplicas: 1 });
    await issuer.passes(2);
    await judged('endpoints');
    expect(await issuer.passes(2)).toMatch(/is not available: .*endpoints/);
    expect(issuer.changes).toEqual(['created it', 'calls reach Usher through it']);

    const role = await stage.cluster.must('GET', `/apis/rbac.authorization.k8s.io/v1/clusterroles/${ROLE}`);
    expect(await stored()).toMatchObject({
      metadata: { ownerReferences: [{ kind: 'ClusterRole', uid: role.metadata.uid }] },
      spec: { service: OURS, caBundle: base64(await ca()) },
    });
    for (const path of [ALL, `${ALL}/v1.apps`])
      expect((await api.request({ method: 'GET', path, timeoutMs: 5000 })).status).toBe(403);
  });

  it('is taken from Agones only with consent, after the rollout, and is let go again', async () => {
    const issuer = keeper();
    const claims = { 'meta.helm.sh/release-name': 'agones', 'cert-manager.io/inject-ca-from': 'a/b', note: 'stays' };
    await register(AGONES, claims, { insecureSkipTLSVerify: true });
    await judged('is not present');
    await setPods(ROLLED_OUT);
    expect(await issuer.passes(2)).toContain('leads to agones-system/agones-controller-service');

    await stage.cluster.must('PATCH', PATH, { metadata: { annotations: CONSENT } });
    await setPods({ ...ROLLED_OUT, updatedReplicas: 2 });
    expect(await issuer.passes(2)).toContain('waits until every Pod');
    await setPods(ROLLED_OUT);
    issuer.dialled = 'dial tcp 192.0.2.9:8444: i/o timeout';
    expect(await issuer.passes(2)).toContain('can reach');
    expect(issuer.changes).toEqual([]);

    issuer.dialled = 'EOF';
    await issuer.passes(1);
    const { metadata, spec } = await stored();
    expect([spec.service, spec.caBundle, spec.insecureSkipTLSVerify]).toEqual([OURS, base64(await ca()), undefined]);
    expect(Object.keys(metadata.annotations).filter((key) => !key.startsWith('argocd'))).toEqual([
      'helm.sh/resource-policy',
      'note',
    ]);

    // A consent that is given again is used up too.
    await judged('endpoints');
    await stage.cluster.must('PATCH', PATH, { metadata: { annotations: CONSENT } });
    await issuer.passes(1);
    await stage.cluster.must('PATCH', PATH, { spec: { service: AGONES } });
    await until('it to let go', async () => (await issuer.passes(2)).includes('is left alone'));
    const after = await stored();
    expect([after.spec.service, after.metadata.ownerReferences, after.metadata.annotations]).toEqual([
      AGONES,
      undefined,
      { note: 'stays' },
    ]);
  });

  it('goes back to the earlier backend if the hang-up was not Usher', async () => {
    const { cluster } = stage;
    const earlier = await startBackend(cluster);
    onTestFinished(() => earlier.stop());
    const before = await stored();
    await cluster.must('PATCH', PATH, { metadata: { annotations: CONSENT } });
    await setPods(ROLLED_OUT);
    expect(await keeper({ hasTrial: true }).passes(3)).toMatch(/was put back.*service unavailable/);
    await until('the earlier backend', async () => (await cluster.api('GET', GROUP_PATH)).status === 200);
    const { spec, metadata } = await stored();
    expect([spec, metadata.ownerReferences]).toEqual([before.spec, undefined]);
    // The values can be mended without a consent, which would start the next trial too soon.
    await helmOn(cluster).upgrade('usher', VALUES, '--dry-run=server', UNCHECKED);
  });

  it('is deleted again if it was new, and leads nowhere', async () => {
    await setPods(ROLLED_OUT);
    expect(await keeper({ hasTrial: true }).passes(2)).toContain('calls did not reach Usher');
    expect((await stage.cluster.api('GET', PATH)).status).toBe(404);
  });

  it.each(['helm', 'helm3'])('is not deleted by %s with an older values file, unless that is named', async (tool) => {
    const older = { allocator: { disableTLS: true, apiService: { enabled: false } } };
    const upgrade = (more) => helmOn(stage.cluster, tool).upgrade('usher', { ...older, ...more }, '--dry-run=server');
    await register(OURS);
    await expect(upgrade()).rejects.toThrow(/would delete the APIService.*remove={apiService}/);
    await upgrade({ remove: ['apiService'] });
    await stage.cluster.must('PATCH', PATH, { spec: { service: AGONES } });
    await upgrade();
  });

  it('is not taken over while Fleets are outside the namespaces that Usher serves', async () => {
    const { cluster } = stage;
    await addFleetCrds(cluster);
    await addFleetObject(cluster, 'default', { name: 'a' });
    await register(AGONES, CONSENT);
    const upgrade = (namespaces) =>
      helmOn(cluster).upgrade(
        'usher',
        { allocator: { ...VALUES.allocator, namespaces } },
        '--dry-run=server',
        UNCHECKED,
      );
    await expect(upgrade(['usher'])).rejects.toThrow('refuse those for the Fleets in default');
    await upgrade(['usher', 'default']);
  });

  it('trusts an earlier CA beside a new one for ten minutes', async () => {
    const [issuer, earlier] = [keeper(), createPki().ca.cert];
    await register(OURS, {}, { caBundle: base64(earlier) });
    await judged('endpoints');
    await issuer.passes(10);
    expect((await stored()).spec.caBundle).toBe(base64((await ca()) + earlier));
    await issuer.passes(2);
    expect([(await stored()).spec.caBundle, issuer.changes.length]).toEqual([base64(await ca()), 2]);
  });

  it.each(['helm', 'helm3'])('makes %s refuse while it leads elsewhere without consent', async (tool) => {
    const upgrade = () => helmOn(stage.cluster, tool).upgrade('usher', VALUES, '--dry-run=server');
    await register(AGONES, { 'usher.dev/hand-over-to': 'other/usher-control-plane' });
    await expect(upgrade()).rejects.toThrow(/leads to agones-system\/.*hand-over-to=usher\/usher-control-plane/);
    await stage.cluster.must('PATCH', PATH, { metadata: { annotations: CONSENT } });
    expect(await upgrade()).toContain('the issuer points the APIService');
  });
});
