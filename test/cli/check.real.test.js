// `usher check` on an install by Helm, with its issuer and a replica running. test/e2e also runs it in Pods.
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { apiServiceTo } from '../support/api-service.js';
import { addFleetCrds, addFleetObject } from '../support/fleet-objects.js';
import { helmOn, podOf, readSecret } from '../support/helm.js';
import { send } from '../support/http.js';
import { startKubelet } from '../support/kubelet.js';
import { createPki } from '../support/pki.js';
import { base64 } from '../support/policies.js';
import { freePort, inTurn, until } from '../support/processes.js';
import { startUsher, usher } from '../support/replica.js';
import { useOwnControlPlane } from '../support/scene.js';

const VALUES = {
  allocator: {
    service: { serviceType: 'ClusterIP' },
    fleetAutoscaler: { enabled: true },
    clients: { lobby: { namespaces: ['games'], calls: ['Allocate'], secretNamespaces: ['games'] } },
  },
};
const own = (resource, name) => `/api/v1/namespaces/usher/${resource}/${name}`;
const DEPLOYMENTS = '/apis/apps/v1/namespaces/usher/deployments';
const FLEET = '/apis/agones.dev/v1/namespaces/games/fleets/arena';
const SCALERS = '/apis/autoscaling.agones.dev/v1/namespaces/games/fleetautoscalers';
const FLOW = '/apis/flowcontrol.apiserver.k8s.io/v1';
const API_SERVICES = '/apis/apiregistration.k8s.io/v1/apiservices';
const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const BUFFER = { id: 'spare', type: 'Buffer', buffer: { bufferSize: 2, maxReplicas: 9 } };

describe('usher check', () => {
  const stage = useOwnControlPlane();
  let cluster, kubelet, replica, port, podPath, webhook;
  const cli = (args, token) => usher(args, { env: { KUBECONFIG: cluster.kubeconfig(token) } });
  async function check(token) {
    const { code, stdout } = await cli(['check', '--json'], token);
    const { findings } = JSON.parse(stdout);
    const problems = findings.filter(({ status }) => status !== 'ok');
    expect(problems.filter(({ advice }) => !advice)).toEqual([]);
    return {
      code,
      findings,
      problems: problems.map(({ status, check: name, message }) => `${status} ${name}: ${message}`),
    };
  }

  /** These two are undone after the test. */
  async function patch(path, change, subresource = '') {
    const before = await cluster.must('GET', path);
    await cluster.must('PATCH', path + subresource, change);
    onTestFinished(async () => {
      const { resourceVersion } = (await cluster.must('GET', path)).metadata;
      await cluster.must('PUT', path + subresource, { ...before, metadata: { ...before.metadata, resourceVersion } });
    });
  }
  async function create(path, object) {
    await cluster.must('POST', path, object);
    onTestFinished(() => cluster.must('DELETE', `${path}/${object.metadata.name}`));
  }
  const chain = (...steps) => patch(`${SCALERS}/arena`, { spec: { policy: { chain: steps } } });
  const asking = (change) => ({ id: 'usher', type: 'Webhook', webhook: { ...webhook, ...change } });
  const call = async (secret, namespace) => {
    const files = await readSecret(cluster, 'usher', secret);
    const tls = {
      ca: files['ca.crt'],
      cert: files['tls.crt'],
      key: files['tls.key'],
      servername: 'usher-allocator.usher.svc',
    };
    const body = { namespace, gameServerSelectors: [{ matchLabels: { none: 'none' } }] };
    return (await send(`https://127.0.0.1:${port}/gameserverallocation`, { ...tls, body })).status;
  };

  beforeAll(async () => {
    ({ cluster } = stage);
    await addFleetCrds(cluster);
    await addFleetCrds(cluster, ['FleetAutoscaler'], 'autoscaling.agones.dev');
    await cluster.addFleet('games', 2);
    await helmOn(cluster).install('usher', VALUES);
    const issuer = await podOf(cluster, await cluster.must('GET', `${DEPLOYMENTS}/usher-issuer`));
    await (await startUsher(issuer.args, issuer.env)).stop();
    const deployment = await cluster.must('GET', `${DEPLOYMENTS}/usher-allocator`);
    const { args, env } = await podOf(cluster, deployment);
    const METRICS_PORT = await freePort();
    port = await freePort();
    const ports = {
      GRPC_PORT: port,
      HTTP_PORT: port,
      METRICS_PORT,
      AUTOSCALER_PORT: -1,
      DEMAND_PORT: -1,
      DEMAND_ADDRESSES: '',
    };
    replica = await startUsher(args, { ...env, ...ports, WARM_UP: '0s' });
    kubelet = await startKubelet(cluster);
    podPath = await kubelet.addPod(deployment, {
      ports: { 8443: port, 8080: METRICS_PORT },
      log: () => replica.child.output(),
    });

    const annotations = { 'usher.dev/max-replicas': '9', 'usher.dev/players': 'players' };
    await addFleetObject(
      cluster,
      'games',
      { name: 'arena', annotations },
      { template: { spec: { counters: { players: { capacity: 4 } } } } },
    );
    const caBundle = base64((await readSecret(cluster, 'usher', 'usher-control-plane-tls'))['ca.crt']);
    webhook = { service: { namespace: 'usher', name: 'usher-control-plane', port: 8000, path: '/scale' }, caBundle };
    const spec = { fleetName: 'arena', policy: { type: 'Chain', chain: [asking(), BUFFER] } };
    await cluster.must('POST', SCALERS, {
      apiVersion: 'autoscaling.agones.dev/v1',
      kind: 'FleetAutoscaler',
      metadata: { name: 'arena' },
      spec,
    });
  });
  afterAll(() => Promise.all([replica?.stop(), kubelet?.stop()]));

  const WITHOUT_AGONES = 'warning api-service: nobody serves GameServerAllocations';

  it('passes a sound install, and writes nothing', async () => {
    const versions = async () => (await cluster.servers('games')).map(({ metadata }) => metadata.resourceVersion);
    const before = await versions();
    const { code, findings, problems } = await check();
    expect([code, problems, await versions()]).toEqual([0, [WITHOUT_AGONES], before]);
    expect(findings.map((each) => each.check).join(' ')).toBe(
      'pods service rights writes flow-control certificates client-policy dry-runs dry-runs api-service recent-calls fleets autoscalers',
    );
    expect((await cli(['check'])).stdout).toMatch(/WARNING +api-service.*\n +To do: .*Errors: 0\. Warnings: 1\./s);
  });

  it('gives each client its own name and calls, and the command line its own', async () => {
    const { stdout } = await cli(['allocate', '--context', 'test', '-n', 'games', '--json']);
    const described = await cli(['describe', JSON.parse(stdout).gameServerName, '--context', 'test', '-n', 'games']);
    expect(described.stdout).toMatch(/Allocated +by operator/);
    const [lobby, matchmaker] = ['usher-allocator-client-lobby', 'usher-allocator-client'];
    expect([await call(lobby, 'default'), await call(lobby, 'games'), await call(matchmaker, 'default')]).toEqual([
      403, 429, 429,
    ]);
    expect(await readSecret(cluster, 'games', lobby)).toEqual(await readSecret(cluster, 'usher', lobby));
  });

  it.each([
    [
      'a caBundle from another CA',
      () => chain(asking({ caBundle: base64(createPki().ca.cert) }), BUFFER),
      'autoscalers: .*caBundle that does not verify Usher',
    ],
    [
      'a client policy with a misspelt name',
      () =>
        patch(own('configmaps', 'usher-allocator-client-policy'), {
          data: { 'policy.json': '{"clients":[{"commonName":"match-maker","namespaces":["*"]}]}' },
        }),
      "client-policy: no rule names the chart's client matchmaker",
    ],
    [
      'a client whose every call is refused',
      async () => {
        await inTurn(3, 1, () => call('usher-allocator-client-lobby', 'default'));
        await until('the log', () => replica.logs().at(-1).code === 'PERMISSION_DENIED');
        onTestFinished(() =>
          call('usher-allocator-client-lobby', 'games').then(() =>
            until('the log', () => replica.logs().at(-1).code === 'NO_CAPACITY'),
          ),
        );
      },
      'recent-calls: the last 3 Allocate calls of lobby were refused, with PERMISSION_DENIED',
    ],
    [
      'a Chain whose first webhook has another CA',
      () =>
        chain(
          { id: 'own', type: 'Webhook', webhook: { url: 'https://own.test/', caBundle: base64(createPki().ca.cert) } },
          asking(),
          BUFFER,
        ),
      "autoscalers: .*earlier webhook whose caBundle lacks Usher's CA",
    ],
    [
      'a webhook on the wrong port',
      () => chain(asking({ service: { ...webhook.service, port: 443 } }), BUFFER),
      'autoscalers: .*calls usher/usher-control-plane:443/scale',
    ],
    ['a Buffer before the webhook', () => chain(BUFFER, asking()), 'autoscalers: .*never asked'],
    [
      'a Fleet on its Buffer',
      () => patch(`${SCALERS}/arena`, { status: { lastAppliedPolicy: 'Chain:spare:Buffer' } }),
      'autoscalers: .*got no size',
    ],
    [
      'a Fleet with no maximum',
      () => patch(FLEET, { metadata: { annotations: { 'usher.dev/max-replicas': null } } }),
      'autoscalers: .*lacks usher.dev/max-replicas',
    ],
    [
      'a misspelt annotation',
      () => patch(FLEET, { metadata: { annotations: { 'usher.dev/emptyfor': '5m' } } }),
      'fleets: .*"usher.dev/emptyfor"',
    ],
    [
      'a counter that the Fleet lacks',
      () => patch(FLEET, { metadata: { annotations: { 'usher.dev/players': 'player' } } }),
      'fleets: .*no counter or list "player"',
    ],
    [
      'a role without patch',
      async () => {
        const path = '/apis/rbac.authorization.k8s.io/v1/clusterroles/usher-allocator-usher';
        const { rules } = await cluster.must('GET', path);
        await patch(path, {
          rules: rules.map((rule) => ({ ...rule, verbs: rule.verbs.filter((verb) => verb !== 'patch') })),
        });
      },
      'rights: Usher may not patch gameservers',
    ],
    [
      'a copy of a client Secret from another CA',
      () =>
        patch('/api/v1/namespaces/games/secrets/usher-allocator-client-lobby', {
          data: { 'tls.crt': base64(createPki().client.cert) },
        }),
      'certificates: the client Secret games/usher-allocator-client-lobby would be refused',
    ],
    [
      'a client Secret that cannot verify the server',
      () => patch(own('secrets', 'usher-allocator-client'), { data: { 'ca.crt': base64(createPki().ca.cert) } }),
      'certificates: the ca.crt in the client Secret usher/usher-allocator-client does not verify',
    ],
    [
      'a Service that selects nothing',
      () => patch(own('services', 'usher-allocator'), { spec: { selector: { app: 'agones' } } }),
      'service: .*selects none',
    ],
    [
      'a Pod that cannot start',
      () =>
        patch(
          podPath,
          {
            status: {
              conditions: [],
              containerStatuses: [{ name: 'allocator', state: { waiting: { reason: 'ErrImagePull' } } }],
            },
          },
          '/status',
        ),
      'pods: .*is not ready: ErrImagePull',
    ],
    [
      'an APIService whose backend is gone',
      () => create(API_SERVICES, apiServiceTo({ namespace: 'default', name: 'gone' })),
      'api-service: the APIService leads to default/gone, which does not answer',
    ],
    [
      'a FlowSchema that matches first',
      () =>
        create(`${FLOW}/flowschemas`, {
          metadata: { name: 'studio' },
          spec: {
            matchingPrecedence: 500,
            priorityLevelConfiguration: { name: 'workload-low' },
            rules: [
              {
                subjects: [{ kind: 'Group', group: { name: 'system:serviceaccounts' } }],
                resourceRules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'], namespaces: ['*'] }],
              },
            ],
          },
        }),
      "flow-control: Usher's requests fall under workload-low",
    ],
    [
      "an admission policy that refuses Usher's annotations",
      async () => {
        const resourceRules = [
          { apiGroups: ['agones.dev'], apiVersions: ['*'], operations: ['UPDATE'], resources: ['gameservers'] },
        ];
        const validations = [
          {
            expression: "!has(object.metadata.annotations) || !('usher.dev/grants' in object.metadata.annotations)",
            message: 'unlisted annotation',
          },
        ];
        await create(`${ADMISSION}/validatingadmissionpolicies`, {
          metadata: { name: 'listed' },
          spec: { matchConstraints: { resourceRules }, validations },
        });
        await create(`${ADMISSION}/validatingadmissionpolicybindings`, {
          metadata: { name: 'listed' },
          spec: { policyName: 'listed', validationActions: ['Deny'] },
        });
      },
      'writes: .*is refused: .*unlisted annotation',
    ],
  ])('finds %s', async (_name, plant, expected) => {
    await plant();
    // The API server takes a moment to act on some of these.
    await expect
      .poll(check, { timeout: 20_000 })
      .toMatchObject({ code: 1, problems: expect.arrayContaining([expect.stringMatching(`^error ${expected}`)]) });
  });

  it('warns of calls that find no server', async () => {
    await inTurn(3, 1, () => call('usher-allocator-client', 'games'));
    await expect.poll(check, { timeout: 20_000 }).toMatchObject({
      code: 0,
      problems: expect.arrayContaining([
        expect.stringMatching(/^warning recent-calls: \d+ of \d+ calls .* found no server/),
      ]),
    });
  });

  it('does not call an install sound that it may not look at', async () => {
    const reader = await cluster.account({
      rules: [{ apiGroups: ['', 'apps'], resources: ['pods', 'deployments', 'services'], verbs: ['list'] }],
    });
    const { code, problems } = await check(reader);
    expect([code, problems.filter((each) => !each.startsWith('unknown')), problems.length > 5]).toEqual([2, [], true]);
  });
});
