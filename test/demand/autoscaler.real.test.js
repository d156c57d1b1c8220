import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { fleetsPath } from '../../dist/store/kubernetes/fleet-json.js';
import { untilJoined } from '../support/cluster-set.js';
import { AGONES_ROLE } from '../support/control-plane.js';
import { addFleetCrds, addFleetObject, addServerSet } from '../support/fleet-objects.js';
import { send } from '../support/http.js';
import { mountSecret, tlsFiles } from '../support/pki.js';
import { freePort, ROOT, run, times, until, writeFiles } from '../support/processes.js';
import { codeOf, settle, startDev, usher } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const LIMITS = { 'usher.dev/max-replicas': '100' };
const fromFleet = (namespace, name) => ({
  namespace,
  gameServerSelectors: [{ matchLabels: { 'agones.dev/fleet': name } }],
});

describe('on a cluster', () => {
  const stage = useControlPlane();

  /** As the Agones controller asks: with no client certificate. */
  const ask = (port, request) =>
    send(`https://127.0.0.1:${port}/scale`, {
      ca: stage.cluster.pki.ca.cert,
      body: { request: { uid: 'u', annotations: LIMITS, status: { replicas: 0 }, ...request }, response: null },
    });
  const sizeOf = async (...question) => (await ask(...question)).json.response.replicas;

  it('works without the CRDs of Fleets, and refuses what it cannot size', async () => {
    const { namespace } = await stage.fleet(1);
    const port = await freePort();
    const env = { AUTOSCALER_PORT: port, NAMESPACES: namespace };
    const replica = await stage.replica({ env });
    expect(await replica.client.allocate({ namespace }, { prefersNewest: true })).toMatchObject({
      gameServerName: 'gs-0',
    });

    const arena = { namespace, name: 'arena' };
    const { json, headers } = await ask(port, { ...arena, status: { replicas: 40, allocatedReplicas: 1 } });
    expect([json, headers['usher-cluster']]).toEqual([
      { response: { uid: 'u', scale: true, replicas: 40 } },
      undefined,
    ]);
    expect(
      await sizeOf(port, { namespace, name: 'other', annotations: { ...LIMITS, 'usher.dev/min-replicas': ' 3' } }),
    ).toBe(3);
    await ask(port, { ...arena, annotations: { ...LIMITS, 'usher.dev/minReplicas': '3' } });
    await until('the misspelling', () =>
      replica.logs().some(({ annotation }) => annotation === 'usher.dev/minReplicas'),
    );
    for (const [request, status, message] of [
      [{ ...arena, annotations: null }, 400, 'usher.dev/max-replicas: is required'],
      [{ ...arena, annotations: { 'usher.dev/max-replicas': '-1' } }, 400, 'must be a whole number'],
      [{ ...arena, annotations: { ...LIMITS, 'usher.dev/min-replicas': '101' } }, 400, 'must not be above'],
      [{ ...arena, name: 'a/b' }, 400, "is not a Fleet's name"],
      [{ ...arena, padding: 'x'.repeat(2 ** 20) }, 400, 'limit of 1 MiB'],
      [{ ...arena, namespace: 'elsewhere' }, 403, 'NAMESPACES'],
    ]) {
      const reply = await ask(port, request);
      expect([reply.status, reply.json.message]).toEqual([status, expect.stringContaining(message)]);
    }
    expect((await send(`https://127.0.0.1:${port}/v1/capacity`, { ca: replica.tls.ca })).status).toBe(404);
    // curl, like Go, sends an alert when it does not trust a server.
    await run('curl', ['--noproxy', '*', `https://127.0.0.1:${port}/scale`]);
    await until('the cause in the log', () => /AUTOSCALER_PORT: .*check its caBundle/.test(replica.child.output()));
    await addFleetCrds(stage.cluster);
  });

  it('covers the calls on three replicas, for a Fleet that has no servers, and notices a silent one', async () => {
    const { namespace } = await stage.fleet(0);
    const { cluster } = stage;
    const template = { metadata: { labels: { game: 'duel' } }, spec: { counters: { players: { capacity: 4 } } } };
    await addFleetObject(cluster, namespace, { name: 'rare', annotations: LIMITS }, { template });
    const [ports, demandPorts] = await Promise.all(times(2, () => Promise.all(times(3, freePort))));
    const shared = {
      DEMAND_ADDRESSES: demandPorts.map((port) => `127.0.0.1:${port}`).join(),
      CONTROL_PLANE_TLS_DIR: mountSecret(tlsFiles(cluster.pki.issueServer(['127.0.0.1']))),
    };
    const replicas = await Promise.all(
      times(3, (at) => stage.replica({ env: { ...shared, AUTOSCALER_PORT: ports[at], DEMAND_PORT: demandPorts[at] } })),
    );
    await until('the Fleets', async () =>
      (await Promise.all(replicas.map(({ metric }) => metric('usher_lists_total', '"fleets"')))).every(Boolean),
    );

    const matchLabels = { game: 'duel' };
    const pair = {
      namespace,
      gameServerSelectors: [{ matchLabels, gameServerState: 'ALLOCATED' }, { matchLabels }],
      counters: { players: { action: 'Increment', amount: 2 } },
    };
    // Each party's call waits on two replicas.
    for (const at of times(24, Number))
      replicas[at % 3].grpc(pair, { 'usher-wait': '25s', 'idempotency-key': `party-${at >> 1}` });
    await until(
      'the waiting calls',
      async () => (
        await ask(ports[0], { namespace, name: 'rare' }),
        (await replicas[0].metric('usher_fleet_waiting_servers')) === 6
      ),
    );
    // A report that is delayed makes its answer look later, so the question is repeated, as the controller does.
    const sizes = new Set();
    await until('the answer', async () => {
      sizes.add(await sizeOf(ports[1], { namespace, name: 'rare' }));
      return sizes.has(await replicas[2].metric('usher_fleet_size_asked', 'fleet="rare"'));
    });
    expect(Math.min(...sizes)).toBeGreaterThan(6);

    const { ca, cert, key } = replicas[2].tls;
    const access = [
      '--address',
      replicas[2].address,
      '--tls-dir',
      writeFiles({ 'ca.crt': ca, 'tls.crt': cert, 'tls.key': key }),
    ];
    expect((await usher(['capacity', '-n', namespace, ...access])).stdout).toMatch(
      new RegExp(
        `DEMAND +WAITING +START-UP +SIZE ASKED +SET BY +WHEN\\n\\S+ +rare +0 +0 +[\\d.]+/s +6 +30 s +(${[...sizes].join('|')}) +[a-z]+ +\\d+ s ago\\n`,
      ),
    );

    for (const identity of [{}, replicas[0].tls, cluster.pki.issueServer(['127.0.0.1'])]) {
      expect((await send(`https://127.0.0.1:${demandPorts[0]}/demand`, { ...identity, ca, body: {} })).status).toBe(0);
    }
    const unheard = () => replicas[0].metric('usher_shrinking_held', 'unheard');
    expect(await unheard()).toBe(0);
    await replicas[2].stop();
    await until('its silence', async () => (await unheard()) === 1);
  });

  it('follows a rollout and its rollback, and passes over a Node that is leaving', async () => {
    const { namespace } = await stage.fleet(0);
    const { cluster } = stage;
    const containerWith = (image, more) => ({ spec: { template: { spec: { containers: [{ image, ...more }] } } } });
    const written = (image) => containerWith(image, { resources: { limits: { cpu: 0.5, memory: '1024Mi' } } });
    const encoded = (image) => ({
      metadata: { creationTimestamp: null },
      ...containerWith(image, {
        name: '',
        stdin: false,
        resources: { requests: {}, limits: { memory: '1Gi', cpu: '500m' } },
      }),
    });
    await addFleetObject(cluster, namespace, { name: 'arena' }, { template: written('v2') });
    await cluster.must('POST', '/api/v1/nodes', {
      metadata: { name: 'leaving' },
      spec: { taints: [{ key: 'example.com/going', effect: 'NoExecute' }] },
    });
    for (const [build, node] of [
      ['v1', 'busy'],
      ['v2', 'idle'],
      ['v2', 'leaving'],
    ]) {
      if (node !== 'leaving') await addServerSet(cluster, namespace, `arena-${build}`, 'arena', encoded(build));
      for (const at of times(node === 'busy' ? 4 : 2, Number))
        await cluster.addServer({
          name: `${node}-${at}`,
          namespace,
          node,
          labels: { 'agones.dev/gameserverset': `arena-${build}` },
        });
    }
    const { client } = await stage.replica({ env: { LEAVING_NODE_TAINTS: 'example.com/going' } });
    const next = async (options = { prefersNewest: true }) => (await client.allocate({ namespace }, options)).nodeName;
    const rollTo = async (build, node) => {
      await cluster.must('PATCH', `${fleetsPath(namespace)}/arena`, { spec: { template: written(build) } });
      await until(
        build,
        async () => (await client.dryRun({ namespace }, { prefersNewest: true })).allocation.nodeName === node,
      );
    };
    expect([await next({}), await next()]).toEqual(['busy', 'idle']);
    await rollTo('v1', 'busy');
    await rollTo('v2', 'idle');
    expect([await next(), await next()]).toEqual(['idle', 'busy']);

    const blind = await stage.replica({ token: await cluster.account(AGONES_ROLE) });
    expect(codeOf(await settle(blind.client.allocate({ namespace }, { prefersNewest: true })))).toBe(
      'FAILED_PRECONDITION',
    );
  });
});

describe('usher dev', () => {
  const manifests = (name) =>
    writeFiles({
      'fleet.json': JSON.stringify([
        {
          kind: 'Fleet',
          metadata: { name, annotations: LIMITS },
          spec: { template: { spec: { ports: [{ name: 'game' }] } } },
        },
        {
          kind: 'FleetAutoscaler',
          metadata: { name },
          spec: {
            fleetName: name,
            policy: { type: 'Chain', chain: [{ type: 'Webhook' }] },
            sync: { fixedInterval: { seconds: 1 } },
          },
        },
      ]),
    });

  it('shows a Fleet at zero from the start, tells it from a misspelt one, and lists a misspelt limit', async () => {
    const text = fs.readFileSync(path.join(ROOT, 'examples/fleet-by-demand.yaml'), 'utf8');
    const changed = text.replace('seconds: 2', 'seconds: 600').replace(/^ +usher.dev.*/m, "$&\n    usher.dev/min: '3'");
    const dev = await startDev(['--fleet', writeFiles({ 'fleet.yaml': changed })]);
    onTestFinished(() => dev.stop());
    expect((await dev.client.capacity()).fleets).toMatchObject([{ fleet: 'arena', demand: { size: 0 } }]);
    expect(dev.child.output()).toMatch(/usher.dev\/min\b.*Usher reads only/);
    await expect(dev.client.allocate(fromFleet('default', 'arena'))).rejects.toThrow(
      '"arena" exists, but has no servers',
    );
    await expect(dev.client.allocate(fromFleet('default', 'aerna'))).rejects.toThrow('no server in namespace');
  });

  it('grows a Fleet from zero, in the one cluster of a set that a call is meant for', async () => {
    const ports = await Promise.all(times(2, freePort));
    const shared = { CLUSTER_SET: ports.map((port) => `127.0.0.1:${port}`).join(), XDG_STATE_HOME: writeFiles({}) };
    const [eu, us] = await Promise.all(
      ['eu', 'us'].map((CLUSTER_NAME, at) =>
        startDev(['--fleet', manifests('arena')], { ...shared, CLUSTER_NAME, GRPC_PORT: ports[at] }),
      ),
    );
    onTestFinished(() => Promise.all([eu.stop(), us.stop()]));
    await untilJoined(eu, 1);
    const call = (idempotencyKey) =>
      eu.client.allocate(fromFleet('default', 'arena'), { waitMs: 20_000, clusters: ['us'], idempotencyKey });
    await Promise.all(times(5, (at) => call(`match-${at}`)));

    const { fleets } = await eu.client.capacity();
    expect(fleets).toMatchObject([
      { cluster: 'eu', states: {}, demand: { perSecond: 0, size: 0 } },
      { cluster: 'us', states: { Allocated: 5 }, demand: { perSecond: expect.toSatisfy((rate) => rate > 0) } },
    ]);
  });
});
