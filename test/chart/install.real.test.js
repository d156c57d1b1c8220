import { X509Certificate } from 'node:crypto';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { UsherClient } from '#client';
import { serversPath } from '../../dist/store/kubernetes/game-server-json.js';
import { helmOn, podOf, readSecret, UNCHECKED } from '../support/helm.js';
import { send } from '../support/http.js';
import { startIssuer } from '../support/issuer.js';
import { startDns } from '../support/network.js';
import { podsPath, UNSCHEDULED } from '../support/node-scene.js';
import { freePort, until, writeFiles } from '../support/processes.js';
import { codeOf, settle, startUsher } from '../support/replica.js';
import { useOwnControlPlane } from '../support/scene.js';

const SPLIT = {
  http: { port: 80, targetPort: 8081 },
  grpc: { port: 9000, targetPort: 9443, appProtocol: 'kubernetes.io/h2c' },
};
const MODES = {
  ClusterIP: () => [
    { serviceType: 'ClusterIP', internalTrafficPolicy: 'Local' },
    { type: 'ClusterIP', internalTrafficPolicy: 'Local' },
  ],
  'a fixed IP': (n) => [{ clusterIP: `192.0.2.${n + 2}` }, { type: 'LoadBalancer', clusterIP: `192.0.2.${n + 2}` }],
  headless: () => [
    { clusterIP: 'None', externalTrafficPolicy: 'Cluster' },
    { type: 'ClusterIP', clusterIP: 'None' },
  ],
  NodePort: (n) => [
    { serviceType: 'NodePort', grpc: { nodePort: 30001 + n } },
    { type: 'NodePort', ports: expect.arrayContaining([expect.objectContaining({ nodePort: 30001 + n })]) },
  ],
  LoadBalancer() {
    const fields = {
      loadBalancerIP: '203.0.113.9',
      loadBalancerSourceRanges: ['203.0.113.0/24'],
      externalTrafficPolicy: 'Local',
      ipFamilyPolicy: 'SingleStack',
      ipFamilies: ['IPv4'],
    };
    return [fields, { type: 'LoadBalancer', ...fields }];
  },
};

for (const tool of ['helm', 'helm3']) {
  describe(`the chart, installed by ${tool}`, () => {
    const stage = useOwnControlPlane([]);
    let helm;
    let releases = 0;
    const get = (prefix, namespace, resource) =>
      stage.cluster.must('GET', `${prefix}/namespaces/${namespace}/${resource}/usher-allocator`);
    beforeAll(async () => {
      helm = helmOn(stage.cluster, tool);
      await helm.install('crds', { crds: { install: true }, allocator: { install: false } });
      await until(
        'the CRD',
        async () => (await stage.cluster.api('GET', '/apis/agones.dev/v1/gameservers')).status === 200,
      );
    });

    // The two Helms take turns, so that each mode and each kind of ports meets both.
    const cases = Object.keys(MODES).map((mode, index) => [
      mode,
      (index % 2 === 0) === (tool === 'helm') ? 'shared' : 'split',
    ]);
    it.each(cases)('lints, installs and upgrades %s with %s ports', async (mode, ports) => {
      const namespace = `release-${++releases}`;
      const [given, wanted] = MODES[mode](releases);
      const service = ports === 'split' ? { ...given, ...SPLIT, grpc: { ...SPLIT.grpc, ...given.grpc } } : given;
      await helm.lint({ allocator: { service } });
      const notes = await helm.install(namespace, { allocator: { service } });
      await helm.upgrade(namespace, { allocator: { service, replicas: 4 } }, UNCHECKED);

      const { spec } = await get('/api/v1', namespace, 'services');
      expect(spec).toMatchObject(wanted);
      expect(spec.ports.map(({ port, targetPort }) => `${port}>${targetPort}`)).toEqual(
        ports === 'split' ? ['80>8081', '9000>9443'] : ['443>8443'],
      );
      expect(notes).toContain(
        `gRPC  usher-allocator.${namespace}.svc.cluster.local:${spec.ports.at(-1)[mode === 'headless' ? 'targetPort' : 'port']}\n`,
      );
      expect((await get('/apis/apps/v1', namespace, 'deployments')).spec.replicas).toBe(4);
    });

    it("runs from the Deployment's own settings, and the chart's client outlives an upgrade", async () => {
      const [games, other] = [await stage.fleet(2), await stage.fleet(1)];
      const [targetPort, metricsPort] = [await freePort(), await freePort()];
      const allocator = {
        service: { clusterIP: 'None', http: { targetPort }, grpc: { targetPort } },
        serviceMetrics: { http: { targetPort: metricsPort } },
        clientPolicy: { clients: [{ commonName: 'matchmaker', namespaces: [games.namespace] }] },
      };
      const startPod = async () => {
        const { args, env } = await podOf(stage.cluster, await get('/apis/apps/v1', 'live', 'deployments'));
        return startUsher(args, env);
      };
      await helm.install('live', { allocator });
      const issuer = await startIssuer(stage.cluster, 'live');
      const first = await startPod();
      const name = 'usher-allocator.live.svc.cluster.local';
      const dns = await startDns(name, ['127.0.0.1']);
      const secret = await readSecret(stage.cluster, 'live', 'usher-allocator-client');
      const client = new UsherClient({
        address: `${name}:${targetPort}`,
        tls: { dir: writeFiles(secret) },
        dnsServers: [dns.address],
        maxAttempts: 10,
      });
      onTestFinished(() => client.close());
      expect(codeOf(await settle(client.allocate(games.request)))).toBe('OK');
      expect(codeOf(await settle(client.allocate(other.request)))).toBe('PERMISSION_DENIED');
      expect(first.logs().filter(({ severity }) => severity !== 'info')).toEqual([]);

      const serverSecret = () => readSecret(stage.cluster, 'live', 'usher-allocator-tls');
      const before = await serverSecret();
      await helm.upgrade('live', { allocator: { ...allocator, logLevel: 'debug' } });
      expect(await serverSecret()).toEqual(before);

      await helm.upgrade('live', {
        allocator: { ...allocator, namespaces: [games.namespace], tls: { extraDNSNames: ['usher.example.com'] } },
      });
      await issuer.child.stop();
      await startIssuer(stage.cluster, 'live');
      const { subjectAltName } = new X509Certificate((await serverSecret())['tls.crt']);
      for (const covered of ['usher.example.com', 'usher-allocator.live.svc.clusterset.local'])
        expect(subjectAltName).toContain(covered);
      expect(await readSecret(stage.cluster, 'live', 'usher-allocator-client')).toEqual(secret);
      await first.stop();
      await startPod();
      expect(codeOf(await settle(client.allocate(games.request)))).toBe('OK');
    });

    it('keeps the replicas that run when an autoscaler takes over', async () => {
      const path = '/apis/apps/v1/namespaces/scaled/deployments/usher-allocator';
      const after = async (allocator) => {
        await helm.upgrade('scaled', { allocator });
        return (await stage.cluster.must('GET', path)).spec.replicas;
      };
      await helm.install('scaled', { allocator: { replicas: 5 } });
      expect(await after({ autoscaling: { enabled: true } })).toBe(5);
      const scale = await stage.cluster.must('GET', `${path}/scale`);
      await stage.cluster.must('PUT', `${path}/scale`, { ...scale, spec: { replicas: 8 } });
      expect([await after({ autoscaling: { enabled: true } }), await after({ replicas: null })]).toEqual([8, 8]);
    });

    it('installs an agent for Linux and Windows, whose own rights are enough', async () => {
      const windows = { enabled: true, image: { repository: 'example.com/usher-windows', tag: 1 } };
      const values = {
        allocator: { install: false },
        agent: { enabled: true, standalone: true, hostPort: { enabled: true }, windows },
      };
      await helm.lint(values);
      await helm.install('agents', values);
      const list = async (prefix, resource) =>
        (await stage.cluster.must('GET', `${prefix}/namespaces/agents/${resource}`)).items;
      const [linux, onWindows] = await list('/apis/apps/v1', 'daemonsets');
      expect(onWindows.spec.template.spec).toMatchObject({
        nodeSelector: { 'kubernetes.io/os': 'windows' },
        containers: [{ image: 'example.com/usher-windows:1', ports: [{ hostPort: 9357 }, { hostPort: 9358 }, {}] }],
      });
      expect((await list('/api/v1', 'services'))[0].spec).toMatchObject({
        internalTrafficPolicy: 'Local',
        clusterIP: expect.stringMatching(/^192/),
      });
      const [{ from }] = (await list('/apis/networking.k8s.io/v1', 'networkpolicies'))[0].spec.ingress;
      expect(from).toEqual([
        { namespaceSelector: {}, podSelector: { matchLabels: { 'agones.dev/role': 'gameserver' } } },
      ]);

      const scene = await stage.node();
      const game = await scene.addGame('a', UNSCHEDULED);
      const { env } = await podOf(stage.cluster, linux, { 'spec.nodeName': scene.nodeName });
      const { metadata } = await stage.cluster.must('POST', podsPath('agents'), {
        metadata: { name: 'agent' },
        spec: { ...linux.spec.template.spec, nodeName: scene.nodeName },
      });
      const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name: metadata.name, uid: metadata.uid };
      const token = await stage.cluster.tokenFor('agents', 'usher-agent', { boundObjectRef });
      await scene.startAgent({ ...env, ...stage.cluster.podEnvironment(token) });

      await scene.addGame('far', { node: 'another' });
      const patch = async (name, status, bearer = token) => {
        const headers = { authorization: `Bearer ${bearer}`, 'content-type': 'application/merge-patch+json' };
        const url = `https://127.0.0.1:${stage.cluster.port}${serversPath(scene.namespace, name)}?dryRun=All`;
        return (await send(url, { method: 'PATCH', body: { status }, headers, ca: stage.cluster.pki.ca.cert })).status;
      };
      await until('its admission policy', async () => (await patch('far', { state: 'Shutdown' })) === 403);
      expect([(await game.rest('POST', '/ready', {})).status, await game.state()]).toEqual([200, 'Ready']);
      expect([
        await patch('a', { state: 'Shutdown' }),
        await patch('a', { nodeName: 'another' }),
        await patch('far', { nodeName: scene.nodeName }),
        await patch('a', { state: 'Shutdown' }, await stage.cluster.tokenFor('agents', 'usher-agent')),
      ]).toEqual([200, 403, 403, 403]);
      await expect(helm.upgrade('agents', { allocator: values.allocator })).rejects.toThrow(
        'would delete the node agent',
      );
    });

    it('installs its optional objects, explains an impossible upgrade, and keeps its CRDs', async () => {
      const on = { enabled: true };
      const values = {
        allocator: {
          autoscaling: on,
          networkPolicy: { ...on, from: ['*'] },
          multiCluster: { ...on, secretNames: ['far'] },
        },
        monitoring: { dashboard: on },
      };
      await helm.install('extras', values);
      expect((await get('/apis/autoscaling/v2', 'extras', 'horizontalpodautoscalers')).spec.minReplicas).toBe(3);
      expect((await get('/apis/networking.k8s.io/v1', 'extras', 'networkpolicies')).spec.ingress).toHaveLength(2);
      await expect(helm.upgrade('extras', values, '--set', 'allocator.service.clusterIP=None')).rejects.toThrow(
        'delete the Service first',
      );
      await helm.uninstall('crds');
      expect((await stage.cluster.api('GET', '/apis/agones.dev/v1/gameservers')).status).toBe(200);
    });
  });
}
