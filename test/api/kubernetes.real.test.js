// GameServerAllocation objects through a real aggregator. test/model plays the compatibility cases this way too.
import { CustomObjectsApi, KubeConfig, KubernetesObjectApi } from '@kubernetes/client-node';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { findTool } from '../../scripts/tools.js';
import {
  allocationObject,
  allocationsPath,
  createAllocation,
  GROUP_PATH,
  registerBackend,
  startBackend,
} from '../support/api-service.js';
import { inSet, untilJoined } from '../support/cluster-set.js';
import { AGGREGATOR } from '../support/control-plane.js';
import { send } from '../support/http.js';
import { faultyLink } from '../support/network.js';
import { createPki } from '../support/pki.js';
import { addPolicy } from '../support/policies.js';
import { freePort, inTurn, run, tempDir, until, writeFiles } from '../support/processes.js';
import { startDev, usher } from '../support/replica.js';
import { useOwnControlPlane } from '../support/scene.js';

const TRUST_PATH = '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication';
const annotated = (annotations, spec = {}) => allocationObject(spec, { annotations });
const fleetOf = (name) => ({ matchLabels: { 'agones.dev/fleet': name } });
const MANIFEST = `apiVersion: allocation.agones.dev/v1
kind: GameServerAllocation
metadata:
  name: mine
spec:
  selectors:
    - gameServerState: Ready
`;

function kubectlFor(kubeconfig) {
  const options = { input: MANIFEST, env: { PATH: process.env.PATH, HOME: tempDir(), KUBECONFIG: kubeconfig } };
  return (...args) => run(findTool('kubectl'), args, options);
}

function clientNodeFor(kubeconfig) {
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig);
  const resource = { group: 'allocation.agones.dev', version: 'v1', plural: 'gameserverallocations' };
  return async (namespace) => [
    await config
      .makeApiClient(CustomObjectsApi)
      .createNamespacedCustomObject({ ...resource, namespace, body: allocationObject({}) }),
    await KubernetesObjectApi.makeApiClient(config).create(allocationObject({}, { namespace })),
  ];
}

describe('behind the aggregator', () => {
  const stage = useOwnControlPlane();
  const values = { allocator: { multiCluster: { enabled: true, secretNames: ['none'] } } };
  let replica, kubectl;
  const create = (...args) => createAllocation(stage.cluster, ...args);
  beforeAll(async () => {
    // It names no Kubernetes user, and must not apply to them.
    const policy = `${writeFiles({ policy: 'clients: [{ commonName: matchmaker, namespaces: ["*"] }]' })}/policy`;
    replica = await startBackend(stage.cluster, { values, env: { CLIENT_POLICY_FILE: policy } });
    kubectl = kubectlFor(stage.cluster.kubeconfig(await stage.cluster.matchmakerAccount()));
  });
  afterAll(() => replica.stop());

  it('serves kubectl', async () => {
    const { namespace, allocated } = await stage.fleet(3);
    const createdBy = (verb, ...flags) => kubectl(verb, '-n', namespace, '-f', '-', ...flags);
    await until('OpenAPI', async () => (await stage.cluster.api('GET', '/openapi/v3')).text.includes('allocation'));

    const dry = await createdBy('create', '--dry-run=server', '-o', 'jsonpath={.status.state}');
    expect([dry.stdout, dry.stderr, await allocated()]).toEqual(['Allocated', '', []]);
    const unmatched = allocationObject({ selectors: [fleetOf('none')] });
    const { headers } = await create(namespace, unmatched, { query: '?dryRun=All' });
    expect(headers.warning).toContain('spec.selectors[0]: 0 matched the labels');
    const soldOut = await kubectl('create', '-n', 'default', '-f', '-');
    expect(soldOut.stderr).toMatch(/^Warning: .*spec\.selectors\[0\]/);
    const printed = await createdBy('create', '-o', 'yaml');
    expect(printed.stdout).toMatch(/gameServerName: gs-\d[^]*state: Allocated/);
    expect((await createdBy('apply')).stdout).toMatch(/^gameserverallocation.allocation.agones.dev\/gs-\d created/);
    expect(await allocated()).toHaveLength(2);

    const listed = await kubectl('api-resources', '--api-group=allocation.agones.dev', '-o', 'wide');
    expect(listed.stderr).toBe('');
    expect(listed.stdout).toMatch(/gameserverallocations +gsa +\S+\/v1 +true +GameServerAllocation +create\s*$/);
    const explained = await kubectl('explain', 'gsa.spec.selectors.counters');
    expect(explained.stdout).toMatch(/minAvailable\s+<integer>\s+The least room left/);
  });

  it('serves @kubernetes/client-node, and both forms of discovery', async () => {
    const { namespace, allocated } = await stage.fleet(2);
    const replies = await clientNodeFor(stage.cluster.kubeconfig())(namespace);
    expect(replies.map(({ status }) => status.gameServerName).sort()).toEqual(await allocated());

    const accept = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
    const headers = { accept, authorization: `Bearer ${stage.cluster.adminToken}` };
    const { json } = await send(`https://127.0.0.1:${stage.cluster.port}/apis`, { ca: replica.tls.ca, headers });
    expect(json.items.find(({ metadata }) => metadata.name === 'allocation.agones.dev').versions).toMatchObject([
      { freshness: 'Current', resources: [{ resource: 'gameserverallocations', verbs: ['create'] }] },
    ]);
    expect((await stage.cluster.api('GET', GROUP_PATH)).json.resources).toMatchObject([{ shortNames: ['gsa'] }]);
    expect((await stage.cluster.api('GET', '/openapi/v2')).status).toBe(200);
    const complaints = stage.cluster.apiServer.output().match(/^[EW]\d.*allocation\.agones\.dev.*/gm) ?? [];
    // The API server says this of every new APIService, until it has first reached it.
    expect(
      complaints.filter((line) => !/no RequestInfo found|ResponseCode: 503|Body: service unav/.test(line)),
    ).toEqual([]);
  });

  it('gives a grant that the other APIs know, for the user whom RBAC allows', async () => {
    const { namespace } = await stage.fleet(2);
    const rules = [{ apiGroups: ['allocation.agones.dev'], resources: ['gameserverallocations'], verbs: ['create'] }];
    const token = await stage.cluster.account({ namespace, rules });
    const object = annotated({ 'usher.dev/idempotency-key': 'match-1\n', 'usher.dev/confirm-within': '1m' });
    await until('RBAC', async () => (await create(namespace, object, { token, query: '?dryRun=All' })).status === 201);
    expect((await create('default', object, { token })).status).toBe(403);
    const { gameServerName } = (await create(namespace, object, { token })).json.status;

    const key = { namespace, idempotencyKey: 'match-1' };
    expect(await replica.client.allocate({ namespace }, { idempotencyKey: 'match-1' })).toMatchObject({
      gameServerName,
    });
    expect(await replica.client.getGrant(key)).toMatchObject({
      state: 'PENDING',
      client: expect.stringMatching(/^system:serviceaccount:default:account-/),
    });
    expect((await replica.client.confirm(key)).state).toBe('CONFIRMED');
    expect((await replica.client.release(key)).gameServerName).toBe(gameServerName);
    expect(await replica.metric('usher_calls_total', 'api="grpc"')).toBe(1);
    const throughKubernetes = await replica.metric('usher_calls_total', 'api="kubernetes"', '"OK"');
    expect(await replica.metric('agones_gameserver_allocations_duration_seconds_count', '"Allocated"')).toBe(
      throughKubernetes + 1,
    );
  });

  it('reads the same annotations in usher allocate --file', async () => {
    const { namespace } = await stage.fleet(2);
    const object = annotated({ 'usher.dev/idempotency-key': 'from-file', 'usher.dev/wait': '1s' });
    const { gameServerName } = (await create(namespace, object)).json.status;
    const { ca, cert, key } = replica.tls;
    const access = [
      '--address',
      replica.address,
      '--tls-dir',
      writeFiles({ 'ca.crt': ca, 'tls.crt': cert, 'tls.key': key }),
    ];
    const input = JSON.stringify(object);
    const { stdout } = await usher(['allocate', ...access, '-n', namespace, '-f', '-', '--json'], { input });
    expect(JSON.parse(stdout)).toMatchObject({ gameServerName });
  });

  it('ends a wait before the API server does, and says why nothing matched', async () => {
    const { namespace } = await stage.fleet(1);
    const object = annotated({ 'usher.dev/wait': '5m' }, { selectors: [fleetOf('aerna')] });
    const { status, json, headers } = await create(namespace, object, { query: '?timeout=3s' });
    expect([status, json.status, headers.warning]).toEqual([
      201,
      { state: 'UnAllocated', gameServerName: '', source: '' },
      expect.stringMatching(/spec\.selectors\[0\]: no server/),
    ]);
  });

  it('serves a user who is in 1,000 groups', async () => {
    const { namespace } = await stage.fleet(1);
    const groups = Array.from({ length: 999 }, (_, index) => String(index).padStart(120, 'g'));
    const headers = { 'impersonate-user': 'ann', 'impersonate-group': [...groups, 'system:masters'] };
    const { json } = await create(namespace, allocationObject({}), { token: stage.cluster.adminToken, headers });
    expect(json.status.state).toBe('Allocated');
  });

  it('replies with numbers that Go can decode, whatever form they were sent in', async () => {
    const { namespace } = await stage.fleet(1, { counters: { big: { count: 0, capacity: 1 } } });
    const body =
      '{"spec":{"counters":{"big":{"capacity":9223372036854775807,"action":"Increment","amount":"9007199254740993"}}}}';
    const { text } = await create(namespace, body);
    expect(text).toContain('"big":{"action":"Increment","amount":9007199254740993,"capacity":9223372036854775807}');
    expect(text).toContain('"big":{"count":9007199254740993,"capacity":9223372036854775807}');
  });

  it('follows policies, chosen by an expression', async () => {
    const [entry, near, far] = [await stage.fleet(0), await stage.fleet(1), await stage.fleet(1)];
    await addPolicy(stage.cluster, entry.namespace, { name: 'near', namespace: near.namespace });
    await addPolicy(stage.cluster, entry.namespace, {
      name: 'far',
      priority: 2,
      labels: { far: 'yes' },
      namespace: far.namespace,
    });
    const policySelector = { matchExpressions: [{ key: 'far', operator: 'Exists' }] };
    const object = allocationObject({ multiClusterSetting: { enabled: true, policySelector } });
    await until('the policies', async () => (await create(entry.namespace, object)).status === 201);
    expect([await near.allocated(), await far.allocated()]).toEqual([[], ['gs-0']]);
  });

  describe('takes nothing for', () => {
    const asYaml = { headers: { 'content-type': 'application/yaml' } };
    const laughs = Array.from({ length: 9 }, (_, at) => `a${at + 1}: &a${at + 1} [${Array(9).fill(`*a${at}`)}]`);
    let scene;
    beforeAll(async () => (scene = await stage.fleet(1)));

    it.each([
      ['spec', 'did you mean "selectors"', allocationObject({ selector: [fleetOf('arena')] })],
      [
        'spec.selectors[0].matchExpressions[0].operator',
        'is required',
        allocationObject({ selectors: [{ matchExpressions: [{ key: 'a', values: ['b'] }] }] }),
      ],
      ['spec.priorities[0].type', 'is required', allocationObject({ priorities: [{ key: 'players' }] })],
      ['spec.scheduling', 'must be a string', allocationObject({ scheduling: 1 })],
      ['kind', 'must be GameServerAllocation', { kind: 'Fleet' }],
      ['spec.required.matchLabels["a b"]', '', allocationObject({ required: { matchLabels: { 'a b': '' } } })],
      [
        'spec.preferred[0].lists["l"].maxAvailable',
        'below',
        allocationObject({ preferred: [{ lists: { l: { minAvailable: 2, maxAvailable: 1 } } }] }),
      ],
      ['spec.metadata.labels', 'reserved', allocationObject({ metadata: { labels: { 'usher.dev/x': '' } } })],
      ['spec.counters["c"].amount', 'is required', allocationObject({ counters: { c: { action: 'Increment' } } })],
      ['spec.selectors', 'the limit is 1000', allocationObject({ selectors: Array(1001).fill({}) })],
      ['metadata.annotations', 'nearest known one is usher.dev/wait', annotated({ 'usher.dev/usher-wait': '1s' })],
      ['metadata.annotations', 'is usher.dev/idempotency-key', annotated({ 'usher.dev/key': 'k' })],
      ['metadata.annotations', 'one is usher.dev/idempotency-key', annotated({ 'idempotency-key': 'k' })],
      ['metadata.annotations', 'one is usher.dev/wait', annotated({ 'usher-wait': '1s' })],
      ['metadata.labels', 'belongs in', { metadata: { labels: { 'usher.dev/idempotency-key': 'k' } } }],
      [
        'spec.metadata.annotations',
        'belongs in',
        allocationObject({ metadata: { annotations: { 'usher.dev/wait': '1s' } } }),
      ],
      [
        'metadata.annotations["usher.dev/confirm-within"]',
        'needs an usher.dev/idempotency-key',
        annotated({ 'usher.dev/confirm-within': '5s' }),
      ],
      ['metadata.annotations["usher.dev/wait"]', 'a duration', annotated({ 'usher.dev/wait': '5' })],
      [
        'metadata.annotations["usher.dev/idempotency-key"]',
        'ASCII',
        annotated({ 'usher.dev/idempotency-key': 'a\nb' }),
      ],
      [
        'metadata.annotations["usher.dev/wait"]',
        'differs',
        annotated({ 'usher.dev/wait': '1s' }),
        { headers: { 'usher-wait': '2s' } },
      ],
      ['usher-wait', 'a duration', {}, { headers: { 'usher-wait': 'soon' } }],
      ['dryRun', 'must be All', {}, { query: '?dryRun=true' }],
    ])('an invalid %s (%s)', async (field, problem, body, options) => {
      const { status, json } = await create(scene.namespace, body, options);
      expect([status, json.kind, json.reason, await scene.allocated()]).toEqual([422, 'Status', 'Invalid', []]);
      expect(json.details.causes).toMatchObject([{ field, message: expect.stringContaining(problem) }]);
    });

    it.each([
      [400, 'not valid JSON', '{"spec":'],
      [400, 'is empty', '\n'],
      [400, 'is empty', '# Nothing but a comment', asYaml],
      [413, 'limit of 1 MiB', JSON.stringify({ padding: 'x'.repeat(2 ** 20) })],
      [415, 'application/yaml', '{}', { headers: { 'content-type': 'application/vnd.kubernetes.protobuf' } }],
      [400, 'on line 2', 'spec:\n\tscheduling: Packed', asYaml],
      [400, 'aliases', ['a0: &a0 x', ...laughs].join('\n'), asYaml],
      [400, 'aliases', `a: &a ${'x'.repeat(500_000)}\nb: [${Array(9).fill('*a')}]`, asYaml],
      [400, 'nested over 32', '['.repeat(500_000), asYaml],
      [400, 'tokens', `[${'1,'.repeat(400_000)}]`, asYaml],
      [400, 'the key "spec" twice', 'spec: {}\nspec: {}', asYaml],
      [400, '2 YAML documents', `${MANIFEST}---\n${MANIFEST}`, asYaml],
      [403, 'may not vouch', {}, { headers: { 'usher-forwarded-for': 'e30' } }],
    ])('a body or header that gets %i: %s', async (code, message, body, options) => {
      const { status, json, headers } = await create(scene.namespace, body, options);
      expect(json).toMatchObject({ kind: 'Status', code, message: expect.stringContaining(message) });
      expect([status, headers['retry-after'], await scene.allocated()]).toEqual([code, undefined, []]);
    });
  });

  it("lets the API server's checks keep their connections, so that none queues behind a burst's handshakes", async () => {
    const { cluster } = stage;
    const link = await faultyLink(replica.apiServicePort);
    await registerBackend(cluster, link.port);
    onTestFinished(() => registerBackend(cluster, replica.apiServicePort));
    const before = link.connections;
    // Each change to the Service starts a check, which is five requests.
    for (let check = 0; check < 10; check++) {
      const { replyChunks } = link;
      const metadata = { labels: { check: `${check}` } };
      await cluster.must('PATCH', '/api/v1/namespaces/default/services/backend', { metadata });
      await until('the check', () => link.replyChunks >= replyChunks + 5);
    }
    expect(link.connections - before).toBeLessThan(20);
  });

  it('admits only the aggregator, and follows what the API server publishes about it', async () => {
    const { namespace, allocated } = await stage.fleet(5);
    const { cluster } = stage;
    const direct = (identity, headers = { 'x-remote-user': 'someone' }) =>
      send(`https://127.0.0.1:${replica.apiServicePort}${allocationsPath(namespace)}`, {
        ...identity,
        ca: replica.tls.ca,
        headers,
        body: {},
      }).then(({ status }) => status);
    const next = createPki();
    const strangers = [{}, replica.tls, cluster.aggregatorPki.issueClient('other'), next.issueClient(AGGREGATOR)];
    for (const stranger of strangers) expect(await direct(stranger)).toBe(0);
    expect(await direct(cluster.aggregatorPki.issueClient(AGGREGATOR), {})).toBe(401);
    // On the other ports, neither the path nor the header means anything.
    expect(
      (await send(`https://${replica.address}${allocationsPath(namespace)}`, { ...replica.tls, body: {} })).status,
    ).toBe(404);
    expect(await allocated()).toEqual([]);

    const { data } = await cluster.must('GET', TRUST_PATH);
    const trusting = (more) =>
      cluster.must('PATCH', TRUST_PATH, {
        data: { 'requestheader-client-ca-file': data['requestheader-client-ca-file'] + more },
      });
    await trusting(next.ca.cert);
    await until('the new CA', async () => (await direct(strangers[3])) === 201);
    await trusting('');
    await until('its removal', async () => (await direct(strangers[3], {})) === 0);
  });

  it('is not ready without the right to read that', async () => {
    const blind = await stage.replica({ env: { APISERVICE_PORT: 0 }, readyPath: '/live' });
    await until('the cause', async () =>
      /APISERVICE_PORT needs the ConfigMap .*forbidden/.test((await blind.probe('/ready')).text),
    );
  });

  // These take the APIService over, so they come last.
  it("takes a Kubernetes user's call through a cluster set, whatever the other cluster's client policy", async () => {
    const policy = `${writeFiles({ policy: 'clients: [{ commonName: matchmaker, namespaces: ["*"] }]' })}/policy`;
    const { pki } = stage.cluster;
    const [here, there] = [await freePort(), await freePort()];
    const set = inSet(pki, [`127.0.0.1:${here}`, `127.0.0.1:${there}`]);
    const XDG_STATE_HOME = writeFiles({ 'usher/dev/ca.crt': pki.ca.cert, 'usher/dev/ca.key': pki.ca.key });
    const other = await startDev([], {
      XDG_STATE_HOME,
      CLUSTER_SET: set.CLUSTER_SET,
      GRPC_PORT: there,
      CLIENT_POLICY_FILE: policy,
    });
    const entry = await startBackend(stage.cluster, { env: { ...set, GRPC_PORT: here } });
    onTestFinished(() => Promise.all([other.stop(), entry.stop()]));
    await untilJoined(entry, 1);

    const object = annotated({ 'usher.dev/idempotency-key': 'far' });
    const names = await inTurn(2, 1, async () => (await create('default', object)).json.status?.gameServerName);
    expect(names).toEqual([expect.stringMatching(/^demo-/), names[0]]);
    expect(await entry.client.getGrant({ namespace: 'default', idempotencyKey: 'far' })).toMatchObject({
      client: expect.stringMatching(/^system:serviceaccount:default:/),
    });
    const local = await create('default', annotated({ 'usher.dev/local': 'true' }));
    expect(local.json.status.state).toBe('UnAllocated');
  });

  it('asks for a repeat of a call that only waited, when it stops', async () => {
    const { namespace } = await stage.fleet(1);
    const stopping = await startBackend(stage.cluster, { env: { READINESS_SHUTDOWN_DURATION: '3s' } });
    const waiting = create(namespace, annotated({ 'usher.dev/wait': '30s' }, { selectors: [fleetOf('none')] }));
    await until('the call', async () => (await stopping.metric('usher_calls_in_progress')) === 1);
    const stopped = stopping.stop('SIGTERM');
    await until('the drain', async () => (await stopping.probe('/ready')).status === 503);
    const aggregator = { ...stage.cluster.aggregatorPki.issueClient(AGGREGATOR), ca: stopping.tls.ca };
    const kept = { ...aggregator, headers: { connection: 'keep-alive' } };
    const last = await send(`https://127.0.0.1:${stopping.apiServicePort}${GROUP_PATH}`, kept);
    expect([last.status, last.headers.connection]).toEqual([200, 'close']);
    const { status, headers } = await waiting;
    expect([status, headers['retry-after']]).toEqual([503, '1']);
    expect(await stopped).toBe(0);
  });
});

it('counts and logs the calls that only REST_UNKNOWN_FIELDS=ignore lets through', async () => {
  const dev = await startDev([], { DISABLE_TLS: 'true', REST_UNKNOWN_FIELDS: 'ignore' });
  onTestFinished(() => dev.stop());
  for (const body of [{ namespace: 'default' }, { spec: { selectors: [{ matchLabel: { a: 'b' } }] } }]) {
    const { json } = await send(`http://${dev.address}${allocationsPath('default')}`, { body });
    expect(json.status.state).toBe('Allocated');
  }
  expect(await dev.metric('usher_ignored_fields_total')).toBe(1);
  await until('the log', () => dev.child.output().includes('spec.selectors[0].matchLabel'));
});

describe.each([
  ['with TLS', {}],
  ['in plaintext', { DISABLE_TLS: 'true' }],
])('usher dev %s', (_how, env) => {
  it('prints a kubeconfig for Kubernetes clients', async () => {
    const dev = await startDev([], env);
    onTestFinished(() => dev.stop());
    const [, kubeconfig] = /Kubeconfig: (.*)/.exec(dev.child.output());
    const kubectl = kubectlFor(kubeconfig);
    expect(await kubectl('apply', '-f', '-', '-o', 'jsonpath={.status.state}')).toEqual({
      code: 0,
      stdout: 'Allocated',
      stderr: '',
    });
    expect((await kubectl('explain', 'gsa.status.state')).stdout).toContain('UnAllocated');
    expect((await clientNodeFor(kubeconfig)('default')).map(({ status }) => status.state)).toEqual([
      'Allocated',
      'Allocated',
    ]);
  });
});
