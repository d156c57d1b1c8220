import fs from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { AGONES_ROLE } from '../support/control-plane.js';
import { sumMetric } from '../support/http.js';
import { inTurn, tempDir, until } from '../support/processes.js';
import { codeOf, settle, usher } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';
import { slowLink } from '../support/slow-link.js';

describe('usher serve', () => {
  const stage = useControlPlane();

  it('lists once, and reads nothing for a call', async () => {
    const { request } = await stage.fleet(20);
    const reads = async () => {
      const page = await stage.cluster.metrics();
      return sumMetric(page, 'apiserver_request_total', 'resource="gameservers"', 'verb="GET"');
    };
    const replica = await stage.replica();
    const gets = await reads();
    await inTurn(20, 4, () => replica.client.allocate(request));
    expect([await reads(), await replica.metric('usher_lists_total', 'gameservers')]).toEqual([gets, 1]);
    await settle(replica.client.getGrant({ ...request, idempotencyKey: 'none', gameServerName: 'gs-0' }));
    expect(await reads()).toBe(gets + 1);
  });

  it('needs only Roles with NAMESPACES, and then refuses only the node selector and other namespaces', async () => {
    const [a, b, other] = [await stage.fleet(2), await stage.fleet(1), await stage.fleet(1)];
    const values = { allocator: { namespaces: [a.namespace, b.namespace], readNodes: false } };
    const { client } = await stage.replica({ values, env: { NAMESPACES: `${a.namespace}, ${b.namespace}` } });
    const outcomes = [
      client.allocate(a.request),
      client.allocate(b.request),
      client.allocate(other.request),
      client.allocate(a.request, { nodeSelector: 'os=linux' }),
    ];
    expect((await Promise.all(outcomes.map(settle))).map(codeOf)).toEqual([
      'OK',
      'OK',
      'PERMISSION_DENIED',
      'FAILED_PRECONDITION',
    ]);
  });

  it('uses a kubeconfig', async () => {
    const { request } = await stage.fleet(1);
    const { client } = await stage.replica({ token: 'not-a-token', env: { KUBECONFIG: stage.cluster.kubeconfig() } });
    expect((await client.allocate(request)).gameServerName).toBe('gs-0');
  });

  it('stays unready and says why while it may not list, then picks up a new token', async () => {
    const { request } = await stage.fleet(1);
    const env = stage.cluster.podEnvironment('expired');
    const replica = await stage.replica({ env, readyPath: '/live' });
    await until('the cause', async () => (await replica.probe('/ready')).text.includes('Unauthorized'));
    expect(await replica.grpc(request)).toMatchObject({ code: 14 });
    fs.writeFileSync(`${env.SERVICE_ACCOUNT_DIR}/token`, await stage.cluster.chartAccount());
    await until('an allocation', async () => (await replica.grpc(request)).code === 0);
  });

  it('stays unready and names the right until it may get a GameServer', async () => {
    const rules = [{ apiGroups: ['agones.dev'], resources: ['gameservers'], verbs: ['list', 'watch', 'patch'] }];
    const env = stage.cluster.podEnvironment(await stage.cluster.account({ rules }));
    const replica = await stage.replica({ env, readyPath: '/live' });
    await until('the cause', async () => (await replica.probe('/ready')).text.includes('right to get gameservers'));
    expect((await replica.probe('/ready')).status).toBe(503);
    fs.writeFileSync(`${env.SERVICE_ACCOUNT_DIR}/token`, await stage.cluster.chartAccount());
    await until('readiness', async () => (await replica.probe('/ready')).status === 200);
  });

  it('says UNAVAILABLE, with the cause, if it may not write', async () => {
    const { request } = await stage.fleet(1);
    const token = await stage.cluster.account({
      rules: [{ apiGroups: ['agones.dev'], resources: ['gameservers'], verbs: ['get', 'list', 'watch'] }],
    });
    const replica = await stage.replica({ token });
    expect(await replica.grpc(request)).toEqual({ code: 14, message: expect.stringContaining('cannot patch') });
    await replica.grpc(request);
    expect(await replica.metric('usher_forbidden_requests_total', 'verb="patch"', 'resource="gameservers"')).toBe(2);
    const lines = () => replica.logs().filter(({ message, verb }) => message === 'lacks a right' && verb === 'patch');
    await expect.poll(lines).toMatchObject([{ severity: 'warning', resource: 'gameservers' }]);
  });

  it.each([
    ["the chart's rights", (cluster) => cluster.chartAccount()],
    ["the Agones allocator's rights", (cluster) => cluster.account(AGONES_ROLE)],
    [
      'only get, list, watch and patch',
      (cluster) =>
        cluster.account({
          rules: [{ apiGroups: ['agones.dev'], resources: ['gameservers'], verbs: ['get', 'list', 'watch', 'patch'] }],
        }),
    ],
  ])('reads a server directly behind a late watch, with %s', async (_rights, account) => {
    const { namespace, request } = await stage.fleet(1);
    const link = await slowLink(stage.cluster, { lagMs: 3000 });
    onTestFinished(link.stop);
    const token = await account(stage.cluster);
    const [first, behind] = await Promise.all([stage.replica({ token }), stage.replica({ token, apiPort: link.port })]);
    const { gameServerName } = await first.client.allocate(request, {
      idempotencyKey: 'match',
      confirmWithinMs: 60_000,
    });
    const { state } = await behind.client.confirm({ namespace, idempotencyKey: 'match', gameServerName });
    expect([state, await behind.metric('usher_forbidden_requests_total', 'gameservers"')]).toEqual(['CONFIRMED', 0]);
  });

  it('records Events, logs one line a call without annotation values, and keeps the Agones metrics', async () => {
    const { namespace, request } = await stage.fleet(1);
    const replica = await stage.replica({
      env: { ALLOCATION_BATCH_WAIT_TIME: '500ms', STACKDRIVER_EXPORTER: 'false' },
    });
    const secret = { metadata: { annotations: { password: 'hunter2' } }, counters: { missing: { capacity: 1 } } };
    await replica.grpc({ ...request, ...secret });
    await replica.grpc({
      ...request,
      ...secret,
      gameServerSelectors: [{ matchLabels: { 'agones.dev/fleet': 'chosen-by-caller' } }],
    });
    await replica.rest('{"metadata":{"annotations":{"password":hunter2}}}');

    const calls = await until('the log', () => {
      const lines = replica.logs().filter(({ message }) => message === 'allocate');
      return lines.length === 3 && lines;
    });
    expect(calls.map(({ code, client }) => `${code} ${client}`)).toEqual([
      'OK matchmaker',
      'NO_CAPACITY matchmaker',
      'INVALID_ARGUMENT matchmaker',
    ]);
    expect(replica.child.output()).not.toContain('hunter2');
    expect(
      replica
        .logs()
        .filter(({ settings }) => settings)
        .map(({ settings }) => settings),
    ).toEqual([['ALLOCATION_BATCH_WAIT_TIME', 'STACKDRIVER_EXPORTER']]);

    const page = (await replica.probe('/metrics')).text;
    const labels = 'fleet_name="arena",cluster_name="none",is_multicluster="false"';
    expect(
      sumMetric(page, 'agones_gameserver_allocations_duration_seconds_count', labels, 'status="Allocated"', '"Packed"'),
    ).toBe(1);
    expect(sumMetric(page, 'agones_gameserver_allocations_duration_seconds_count', 'status="UnAllocated"')).toBe(1);
    expect(sumMetric(page, 'agones_gameserver_allocations_retry_total_count', labels, 'status="Success"')).toBe(1);
    expect(page).not.toContain('chosen-by-caller');

    const events = () => stage.cluster.must('GET', `/api/v1/namespaces/${namespace}/events`);
    await until('two Events', async () => (await events()).items.length === 2);
    expect((await events()).items.map(({ reason }) => reason).sort()).toEqual(['Allocated', 'CounterActionError']);
  });

  it('serves on, not ready, after SIGTERM, then sends waiting calls elsewhere and exits', async () => {
    const { request } = await stage.fleet(1);
    const replica = await stage.replica({ env: { READINESS_SHUTDOWN_DURATION: '3s' } });
    const waiting = replica.grpc({ namespace: 'empty' }, { 'usher-wait': '25s' });
    await until('the call to wait', async () => (await replica.metric('usher_calls_in_progress')) === 1);
    const exited = replica.stop('SIGTERM');
    await until('unreadiness', async () => (await replica.probe('/ready')).status === 503);
    expect((await replica.grpc(request)).code).toBe(0);
    expect(await waiting).toEqual({ code: 14, message: 'this replica is shutting down' });
    expect(await exited).toBe(0);
  });

  it.each([
    [{ GRPC_PORT: 'http' }, 'GRPC_PORT'],
    [{ READINESS_SHUTDOWN_DURATION: '5' }, 'READINESS_SHUTDOWN_DURATION'],
    [{ NAMESPACES: 'Games' }, 'NAMESPACES'],
    [{ KUBECONFIG: '/nonexistent' }, 'KUBECONFIG'],
    [{ TLS_DIR: '/nonexistent', DISABLE_MTLS: 'true' }, 'TLS_DIR'],
    [{ KUBERNETES_SERVICE_HOST: '' }, 'no cluster is configured'],
  ])('stops at start on %j', async (env, cause) => {
    const { code, stderr } = await usher(['serve'], {
      env: { ...stage.cluster.podEnvironment('token'), HOME: tempDir(), ...env },
    });
    expect([code, stderr]).toEqual([1, expect.stringContaining(cause)]);
  });
});
