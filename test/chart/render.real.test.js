import fs from 'node:fs';
import { describe, expect, it } from 'vitest';
import { NAMED_CALLS } from '../../dist/protocol/calls.js';
import { CHART, envOf, helmOn, podIn } from '../support/helm.js';
import { createPki } from '../support/pki.js';
import { writeFiles } from '../support/processes.js';

const EVERYTHING = { namespaces: ['*'], calls: ['*'] };

const probe = { initialDelaySeconds: 3, periodSeconds: 3, failureThreshold: 3 };
const tolerations = [{ key: 'agones.dev/agones-system', operator: 'Equal', value: 'true', effect: 'NoExecute' }];
const port = { enabled: true, appProtocol: '', port: 443, targetPort: 8443, nodePort: 0 };

/** The keys and defaults of `agones.allocator` in Agones 1.60. */
const AGONES_DEFAULTS = {
  install: true,
  replicas: 3,
  pdb: { enabled: false, minAvailable: 1 },
  updateStrategy: {},
  logLevel: 'info',
  apiServerQPS: 400,
  apiServerQPSBurst: 500,
  annotations: {},
  resources: {},
  env: [],
  tolerations,
  topologySpreadConstraints: [],
  healthCheck: { ...probe, timeoutSeconds: 1 },
  readiness: probe,
  service: {
    name: 'agones-allocator',
    serviceType: 'LoadBalancer',
    externalTrafficPolicy: 'Cluster',
    clusterIP: '',
    loadBalancerIP: '',
    loadBalancerSourceRanges: [],
    annotations: {},
    ipFamilyPolicy: '',
    ipFamilies: [],
    http: { ...port, portName: 'https', unallocatedStatusCode: 429 },
    grpc: { ...port, portName: 'grpc' },
  },
  serviceMetrics: {
    name: 'agones-allocator-metrics-service',
    annotations: {},
    http: { enabled: true, port: 8080, portName: 'http' },
  },
  disableSecretCreation: false,
  generateTLS: true,
  tlsCert: '',
  tlsKey: '',
  generateClientTLS: true,
  clientCAs: {},
  disableMTLS: false,
  disableTLS: false,
  remoteAllocationTimeout: '10s',
  totalRemoteAllocationTimeout: '30s',
  allocationBatchWaitTime: '500ms',
  processor: {
    replicas: 2,
    maxBatchSize: 100,
    pullInterval: '200ms',
    tolerations,
    grpc: { port: 9090 },
    pdb: { minAvailable: 1 },
  },
};

const EXISTING = { tls: { existingSecret: 'mine', existingClientCASecret: 'theirs' } };
const HEADLESS = { service: { clusterIP: 'None' } };
const ofKind = (objects, wanted) => objects.filter(({ kind }) => kind === wanted);

for (const tool of ['helm', 'helm3']) {
  describe(`the chart, rendered by ${tool}`, () => {
    const helm = helmOn(undefined, tool);
    const render = (allocator, ...flags) => helm.objects({ allocator }, ...flags);
    const serviceOf = async (...args) =>
      ofKind(await render(...args), 'Service').find(({ metadata }) => !metadata.name.includes('metrics'));

    it("takes Agones' default block, and the keys that users add to it", async () => {
      const added = {
        labels: { team: 'a' },
        nodeSelector: { pool: 'system' },
        affinity: { nodeAffinity: {} },
        pdb: { enabled: true, maxUnavailable: '50%' },
      };
      expect((await serviceOf(AGONES_DEFAULTS)).metadata.name).toBe('agones-allocator');
      const objects = await render({ ...AGONES_DEFAULTS, ...added });
      expect(ofKind(objects, 'PodDisruptionBudget')[0].spec.maxUnavailable).toBe('50%');
      expect(ofKind(objects, 'Deployment')[0].spec.template).toMatchObject({
        metadata: { labels: { team: 'a' } },
        spec: { nodeSelector: { pool: 'system', 'kubernetes.io/os': 'linux' }, affinity: added.affinity, tolerations },
      });
    });

    const deploymentOf = async (allocator) => ofKind(await render({ ...EXISTING, ...allocator }), 'Deployment')[0].spec;

    it('has the defaults that a pasted block leaves to the chart', async () => {
      const { template } = await deploymentOf({ annotations: { 'prometheus.io/path': '/mine' } });
      expect(template.spec.tolerations).toEqual(tolerations);
      expect(template.spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution).toEqual([
        { weight: 1, preference: { matchExpressions: [{ key: 'agones.dev/agones-system', operator: 'Exists' }] } },
      ]);
      expect(template.metadata.annotations).toEqual({
        'prometheus.io/scrape': 'true',
        'prometheus.io/port': '8080',
        'prometheus.io/path': '/mine',
      });
    });

    it('takes a key that is null as one that is not set', async () => {
      const keys = [
        'replicas',
        'tlsCert',
        'disableTLS',
        'logLevel',
        'annotations',
        'labels',
        'healthCheck',
        'resources',
      ];
      const nulls = Object.fromEntries(keys.map((key) => [key, null]));
      const [{ spec }] = ofKind(await render(nulls), 'Deployment');
      expect(spec).not.toHaveProperty('replicas');
      expect(JSON.stringify(spec)).not.toMatch(/<nil>|null/);
      expect((await deploymentOf({ replicas: 0 })).replicas).toBe(0);
    });

    it.each([
      [{ limits: { cpu: 0.1, memory: '128Mi' } }, { requests: {}, limits: { cpu: 0.1, memory: '128Mi' } }],
      [{ requests: { memory: '2G' } }, { requests: { cpu: '250m', memory: '2G' }, limits: {} }],
      [{ limits: { memory: '0.5Gi' } }, { requests: { cpu: '250m', memory: '256Mi' }, limits: { memory: '0.5Gi' } }],
    ])('drops only the default resources that contradict %j', async (resources, wanted) => {
      expect((await deploymentOf({ resources })).template.spec.containers[0].resources).toEqual(wanted);
    });

    it.each([
      [{}, 1, undefined],
      [{ apiService: { enabled: true } }, 2, '16'],
      [{ apiService: { enabled: true }, autoscaling: { enabled: true, maxReplicas: 12 } }, 2, '4'],
      [{ apiService: { enabled: true }, flowControl: { enabled: false } }, 0, '6'],
      [{ apiService: { enabled: true }, flowControl: { shares: 60 } }, 2, '32'],
      [{ namespaces: ['games'], readNodes: false }, 0, undefined],
    ])('with %j, has %i priority levels, and lets %s calls wait on a replica', async (allocator, levels, waiting) => {
      const objects = await helmOn().objects({ allocator });
      const count = (wanted) => objects.filter(({ kind }) => kind === wanted).length;
      expect([count('PriorityLevelConfiguration'), count('FlowSchema')]).toEqual([levels, levels]);
      expect(envOf(podIn(objects, 'usher-allocator')).APISERVICE_MAX_WAITING).toBe(waiting);
    });

    it.each([
      [{ service: {} }, 0, '0', 1],
      [{}, 68, '30s', '100%'],
      [{ maxConnectionAge: '1m' }, 101, '1m', '100%'],
      [{ maxConnectionAge: '10s', dnsCacheSeconds: 5 }, 40, '10s', '100%'],
      [{ maxConnectionAge: '1h' }, 335, '1h', '100%'],
      [{ maxConnectionAge: '0s' }, 335, '0s', '100%'],
      [{ env: [{ name: 'MAX_CONNECTION_AGE', value: '2m' }] }, 167, '2m', '100%'],
      [{ updateStrategy: { type: 'RollingUpdate' } }, 68, '30s', '100%'],
      [{ updateStrategy: { rollingUpdate: { maxSurge: 2 } } }, 68, '30s', 2],
      [{ minReadySeconds: 0 }, 0, '30s', 1],
    ])('paces a headless rollout with %j', async (values, minReadySeconds, age, maxSurge) => {
      const spec = await deploymentOf({ service: { clusterIP: 'None' }, ...values });
      expect(spec).toMatchObject({ minReadySeconds, strategy: { rollingUpdate: { maxSurge, maxUnavailable: 0 } } });
      expect(spec.template.spec.containers[0].env).toContainEqual({ name: 'MAX_CONNECTION_AGE', value: age });
    });

    it.each([
      [{}, 'usher-agent-non-preempting-usher', ['usher-agent-non-preempting-usher Never']],
      [{ priorityClassName: 'mine' }, 'mine', []],
      [{ createPriorityClass: false }, undefined, []],
    ])('gives the agent a priority with %j', async (agent, used, made) => {
      const objects = await helm.objects({ allocator: EXISTING, agent: { enabled: true, ...agent } });
      expect(ofKind(objects, 'DaemonSet')[0].spec.template.spec.priorityClassName).toBe(used);
      expect(ofKind(objects, 'PriorityClass').map((each) => `${each.metadata.name} ${each.preemptionPolicy}`)).toEqual(
        made,
      );
    });

    it('names nothing as Agones does, and runs three locked-down replicas', async () => {
      const objects = await render({});
      expect(objects.filter(({ metadata }) => !metadata.name.startsWith('usher-'))).toEqual([]);
      expect(ofKind(objects, 'Deployment')[0].spec).toMatchObject({
        replicas: 3,
        template: {
          spec: {
            securityContext: { runAsNonRoot: true },
            containers: [
              { securityContext: { readOnlyRootFilesystem: true }, startupProbe: { httpGet: { path: '/live' } } },
            ],
          },
        },
      });
    });

    it('goes headless on one value, and leaves out what no longer applies', async () => {
      const service = { externalTrafficPolicy: 'Local', loadBalancerIP: '192.0.2.9', http: { nodePort: 30443 } };
      const { spec } = await serviceOf({ ...EXISTING, service }, '--set', 'allocator.service.clusterIP=None');
      expect(spec).toEqual({
        type: 'ClusterIP',
        clusterIP: 'None',
        selector: expect.anything(),
        ports: [{ name: 'https', protocol: 'TCP', port: 443, targetPort: 8443 }],
      });
    });

    it.each([
      [{ service: { clusterIP: 'None', serviceType: 'LoadBalancer' } }, /clusterIP=None.*serviceType=LoadBalancer/],
      [{ service: { clusterIp: 'None' } }, /clusterIp/],
      [{ replica: 2 }, /replica/],
      [{ service: { grpc: { serviceType: 'ClusterIP' } } }, /serviceType/],
      [{ service: { clusterIP: 'none' } }, /capital N/],
      [{ tls: { extraIPs: ['a.test'] } }, /extraDNSNames/],
      [{ clientCAs: { a: 'certs/ca.crt' } }, /clientCAs\.a is not PEM/],
      [{ generateTLS: false, tlsCert: 'a.crt', tlsKey: 'a.key' }, /tlsCert is not PEM/],
      [{ tls: { ...EXISTING.tls, clientSecretNamespaces: ['a'] } }, /no client certificate to copy/],
      [{ service: { grpc: { targetPort: 9443 } } }, /http\.targetPort=8443 and grpc\.targetPort=9443/],
      [{ service: { http: { enabled: false }, grpc: { enabled: false } } }, /both false/],
      [{ ...HEADLESS, updateStrategy: { type: 'Recreate' } }, /updateStrategy\.type=Recreate/],
      [{ ...HEADLESS, updateStrategy: { rollingUpdate: { maxUnavailable: '25%' } } }, /maxUnavailable=25%/],
      [{ ...HEADLESS, updateStrategy: { rollingUpdate: { maxSurge: 0 } } }, /maxSurge=0/],
      [{ ...HEADLESS, env: [{ name: 'MAX_CONNECTION_AGE', valueFrom: {} }] }, /MAX_CONNECTION_AGE must have a value/],
      [{ env: [{ name: 'GRPC_PORT', value: '9000' }] }, /GRPC_PORT would move a port/],
      [{ multiCluster: { enabled: true } }, /every Secret in the cluster/],
      [{ topologySpreadConstraints: [{ labelSelector: { matchLabels: { a: 'b' } } }] }, /Constraints\[0\].*no Pod/],
      [{ tls: { extraDNSNames: ['a.test,b.test'] } }, /is not a DNS name/],
      [{ clientPolicy: { clients: [{ san: 'a', namespaces: ['a'], calls: ['release'] }] } }, /calls/],
      [{ clientPolicy: { clients: [{ namespaces: ['a'], calls: ['Release'] }] } }, /clients/],
      [{ generateTLS: false }, /generateTLS is false/],
      [{ tls: { existingSecret: 'mine' } }, /No client would be trusted/],
      [{ disableMTLS: true, clientPolicy: { clients: [{ commonName: 'ann', namespaces: ['*'] }] } }, /needs mTLS/],
      [{ clients: { lobby: { namespaces: ['*'], calls: null } } }, /calls/],
      [{ clients: { 'usher-peer': EVERYTHING } }, /another use for that name/],
      [{ clients: { lobby: EVERYTHING }, clientPolicy: { enabled: false } }, /needs the client policy/],
      [
        { clients: { lobby: EVERYTHING }, tls: { existingClientCASecret: 'mine' } },
        /would refuse the clients of your own CAs/,
      ],
      [{ clients: { lobby: EVERYTHING }, disableMTLS: true }, /needs a certificate/],
    ])('refuses %j', async (allocator, message) => expect(await helm.refusal({ allocator })).toMatch(message));

    it('refuses a certificate and a key that are swapped', async () => {
      const { cert: tlsKey, key: tlsCert } = createPki().server;
      expect(await helm.refusal({ allocator: { generateTLS: false, tlsCert, tlsKey } })).toContain('swapped');
    });

    it('renders valid labels as a dependency, with a version as Flux sets it', async () => {
      const version = `0.1.0+${'3f9c2ab71d04'.repeat(5)}`;
      const dependencies = [{ name: 'usher', version, condition: 'usher.enabled' }];
      const parent = { apiVersion: 'v2', name: 'platform', version: '1.0.0', dependencies };
      const dir = writeFiles({ 'Chart.yaml': JSON.stringify(parent) });
      fs.cpSync(CHART, `${dir}/charts/usher`, { recursive: true });
      const own = { apiVersion: 'v2', name: 'usher', version, appVersion: '0.1.0+1' };
      fs.writeFileSync(`${dir}/charts/usher/Chart.yaml`, JSON.stringify(own));
      const objects = await helmOn(undefined, tool, dir).objects({ usher: { enabled: true } });
      const labels = objects.flatMap(({ metadata }) => Object.values(metadata.labels));
      expect(labels).toContain('0.1.0_1');
      expect(labels.filter((value) => !/^[a-z\d](?:[-\w.]{0,61}[a-z\d])?$/i.test(value))).toEqual([]);
    });

    it('refuses a tag in image.repository, and takes a port there', async () => {
      expect(await helm.refusal({ image: { repository: 'example.com/usher:0.1.0' } })).toContain('image.tag');
      expect(await helm.template({ image: { repository: 'example.com:5000/usher' } })).toContain(':5000/usher:0');
    });

    it.each([
      ['the defaults', {}],
      ['existing Secrets', EXISTING],
      ['cert-manager', { tls: { certManager: { enabled: true } } }],
    ])('renders the same every time with %s', async (_source, allocator) => {
      expect(await helm.template({ allocator })).toBe(await helm.template({ allocator }));
      expect(ofKind(await render(allocator), 'Secret')).toEqual([]);
    });

    it.each([
      ['multicluster.x-k8s.io', 'v1alpha1'],
      ['net.gke.io', 'v1'],
    ])('exports the Service through %s', async (apiGroup, version) => {
      const [exported] = ofKind(
        await render({ ...EXISTING, serviceExport: { enabled: true, apiGroup } }),
        'ServiceExport',
      );
      expect(exported).toMatchObject({ apiVersion: `${apiGroup}/${version}`, metadata: { name: 'usher-allocator' } });
    });

    it('grants Secrets only for multi-cluster, and Nodes unless told not to', async () => {
      const rights = async (allocator) =>
        (await render({ ...EXISTING, ...allocator })).flatMap(({ kind, rules = [] }) =>
          rules.map(({ resources, resourceNames = [] }) => [kind, resources, ...resourceNames].join(' ')),
        );
      const namespaced = ['gameservers', 'fleets', 'gameserversets', 'events'];
      const [nodes, roles] = [['ClusterRole nodes', 'ClusterRole leases'], namespaced.map((each) => `Role ${each}`)];
      expect(await rights({})).toEqual([...namespaced.map((each) => `ClusterRole ${each}`), ...nodes]);
      expect(await rights({ namespaces: ['a'] })).toEqual([...nodes, ...roles]);
      expect(await rights({ namespaces: ['a'], readNodes: null })).toEqual([...nodes, ...roles]);
      expect(await rights({ namespaces: ['a'], readNodes: false })).toEqual(roles);
      expect(await rights({ multiCluster: { enabled: true, secretNames: ['far'] } })).toContain(
        'ClusterRole secrets far',
      );
      expect(await rights({ multiCluster: { enabled: true }, namespaces: ['a'] })).toContain('Role secrets');
    });

    it('gives a stopping Pod the time that its settings ask for, and lets an unready one be evicted', async () => {
      const graceWith = async (env) => (await deploymentOf({ env })).template.spec.terminationGracePeriodSeconds;
      const slow = [{ name: 'READINESS_SHUTDOWN_DURATION', value: '1m30s' }];
      expect([await graceWith([]), await graceWith(slow)]).toEqual([60, 140]);
      expect(ofKind(await render({}), 'PodDisruptionBudget')[0].spec.unhealthyPodEvictionPolicy).toBe('AlwaysAllow');
    });

    const role = 'multicluster.agones.dev/role';
    it.each([
      [{ matchLabels: { [role]: 'allocator' } }],
      [{ matchLabels: { [role]: 'allocator', app: 'renamed', release: 'prod', heritage: 'Helm' } }],
      [{ matchExpressions: [{ key: role, operator: 'In', values: ['allocator'] }] }],
      [{ matchExpressions: [{ key: role, operator: 'Exists' }] }],
      [{ matchLabels: { app: 'agones' } }],
    ])("points a selector for Agones' allocator at its own Pods: %j", async (labelSelector) => {
      const term = { topologyKey: 'kubernetes.io/hostname', labelSelector };
      const controller = {
        ...term,
        labelSelector: { matchLabels: { app: 'agones', 'agones.dev/role': 'controller' } },
      };
      const { selector, template } = await deploymentOf({
        topologySpreadConstraints: [term],
        affinity: {
          podAntiAffinity: {
            requiredDuringSchedulingIgnoredDuringExecution: [{ ...term, namespaces: ['agones-system'] }, controller],
            preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: term }],
          },
        },
      });
      const own = { ...term, labelSelector: selector };
      expect(template.spec.topologySpreadConstraints).toEqual([own]);
      expect(template.spec.affinity.podAntiAffinity).toEqual({
        requiredDuringSchedulingIgnoredDuringExecution: [own, controller],
        preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: own }],
      });
      expect(template.metadata.labels[role]).toBeUndefined();
    });

    it("adds further clients to those of Agones' Secret", async () => {
      const [deployment] = ofKind(
        await render({ disableSecretCreation: true, clientCAs: { a: createPki().ca.cert } }),
        'Deployment',
      );
      const { sources } = deployment.spec.template.spec.volumes[1].projected;
      expect(sources.map(({ secret, configMap }) => (secret ?? configMap).name)).toEqual([
        'usher-allocator-client-cas',
        'allocator-client-ca',
      ]);
    });

    it("keeps users' text as text", async () => {
      const text = '{{ fail "x" }}\n---\na: "b" # c';
      const objects = await render({
        ...EXISTING,
        annotations: { text },
        env: [{ name: 'X', value: text }],
        clientCAs: { a: createPki().ca.cert + text },
      });
      const { metadata, spec } = ofKind(objects, 'Deployment')[0].spec.template;
      expect([metadata.annotations.text, spec.containers[0].env.at(-1).value]).toEqual([text, text]);
      expect(ofKind(objects, 'ConfigMap')[0].data['a.crt']).toContain(text);
    });
  });
}

it('the schema of the values names the same calls as a client policy does', () => {
  const schema = fs.readFileSync(`${CHART}/values.schema.json`, 'utf8');
  expect(JSON.parse(schema).definitions.call.enum).toEqual(NAMED_CALLS);
});

describe('the clients that values name', () => {
  const TOKEN = { tokenSha256: ['ab'.repeat(32)], namespaces: ['games'], calls: ['Allocate'] };
  const [matchmaker, operator] = ['matchmaker', 'operator'].map((commonName) => ({ commonName, namespaces: ['*'] }));
  const ann = { commonName: 'ann', namespaces: ['games'] };

  it.each([
    ['none', {}, undefined, 'operator'],
    ['a token', { clients: { web: TOKEN } }, [matchmaker, operator, { name: 'web', ...TOKEN }], 'operator'],
    ['a token without TLS', { clients: { web: TOKEN }, disableTLS: true }, [{ name: 'web', ...TOKEN }], undefined],
    ['a policy that leaves the command line out', { clientPolicy: { clients: [ann] } }, [ann], undefined],
    [
      'one that names it',
      { clientPolicy: { clients: [ann] }, clients: { operator: EVERYTHING } },
      [ann, operator],
      'operator',
    ],
  ])('get their rules and Secrets: %s', async (_name, allocator, rules, issued) => {
    const objects = await helmOn().objects({ allocator });
    const find = (wanted) => objects.find(({ kind, metadata }) => `${kind} ${metadata.name}` === wanted);
    const policy = find('ConfigMap usher-allocator-client-policy')?.data['policy.json'];
    const issuer = find('Deployment usher-issuer')?.spec.template.spec.containers[0];
    expect([
      policy && JSON.parse(policy).clients,
      issuer?.env.find(({ name }) => name === 'FURTHER_CLIENTS')?.value,
    ]).toEqual([rules, issued]);
  });
});
