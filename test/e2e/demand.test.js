// Sizing by demand and usher-prefer-newest, with three replicas under the real Agones controller.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { UsherClient } from '#client';
import { times } from '../support/processes.js';
import {
  ALLOCATORS,
  apply,
  createNamespace,
  eventually,
  flags,
  get,
  installUsher,
  kubectl,
  list,
  portForward,
  readSecret,
  readyPods,
  removeNamespace,
} from './support/cluster.js';
import { runStep } from './support/documented.js';
import { AGONES_NAMESPACE, GAME_NAMESPACES, gameNamed, serverSpec } from './support/games.js';
import { checkInstall } from './support/installed.js';
import { hostIn } from './support/matchmakers.js';

const USHER = 'usher-e2e-demand';
const namespace = GAME_NAMESPACES.none;
const [REPLICAS, CALLS, MAX_REPLICAS] = [3, 15, 20];
/** That of the FleetAutoscaler in Helm's notes. */
const SYNC_SECONDS = 5;
const SLOW_GAME = serverSpec({ env: { READY_AFTER_SECONDS: 10 } });

const fleet = (name, spec) => ({ apiVersion: 'agones.dev/v1', kind: 'Fleet', metadata: { name }, spec });
const fromFleet = (name) => ({ namespace, gameServerSelectors: [{ matchLabels: { 'agones.dev/fleet': name } }] });
const serversOf = (name) => list(namespace, 'gameservers', '-l', `agones.dev/fleet=${name}`);
const inState = async (name, state) => (await serversOf(name)).filter(({ status }) => status?.state === state);
const sizeOf = async (name) => (await get('-n', namespace, 'fleet', name)).spec.replicas;
const policyOf = async (name) => (await get('-n', namespace, 'fleetautoscaler', name)).status?.lastAppliedPolicy;
const removeFleet = (name) =>
  kubectl('delete', '-n', namespace, 'fleetautoscaler,fleet', name, '--ignore-not-found', '--cascade=foreground');
const tell = (order, servers) =>
  Promise.all(servers.map(({ metadata }) => gameNamed(namespace, metadata.name).tell(order)));

if (!flags.agonesChart) console.warn('Sizing by demand: NOT RUN, because --agones-chart was not given');

// Each test goes on from the one before.
describe.skipIf(!flags.agonesChart)('capacity that follows demand', () => {
  let notes, clients, bufferSeconds, matches;

  /** The calls start together, and go to the replicas in turn. */
  async function serveWaitingCalls(name) {
    const begun = Date.now();
    const call = async (index) => {
      const options = { waitMs: 280_000, timeoutMs: 290_000, idempotencyKey: `${name}-${index}` };
      const { gameServerName } = await clients[index % REPLICAS].allocate(fromFleet(name), options);
      return [gameServerName, Date.now()];
    };
    const grantedAt = new Map(await Promise.all(times(CALLS, call)));
    expect(grantedAt.size).toBe(CALLS);
    // A server that a call waits for is granted as soon as it is Ready.
    const startUps = (await serversOf(name))
      .map(({ metadata }) => [grantedAt.get(metadata.name), Date.parse(metadata.creationTimestamp)])
      .flatMap(([granted, created]) => (granted && created > begun - 1000 ? (granted - created) / 1000 : []))
      .sort((a, b) => a - b);
    const seconds = (Math.max(...grantedAt.values()) - begun) / 1000;
    const startUpSeconds = startUps[startUps.length >> 1];
    console.log(`${name}: ${CALLS} calls took ${seconds} s. The median server took ${startUpSeconds} s to start.`);
    return { seconds, startUpSeconds };
  }

  function followNotes() {
    const [, commands] = /^NAMESPACE=.*\n([^]*?^END$)/m.exec(notes);
    return runStep(commands, 'helm', { NAMESPACE: namespace, FLEET: 'by-demand', MAX_REPLICAS });
  }

  const matchPods = async () => {
    const names = (await inState('by-demand', 'Allocated')).map(({ metadata }) => metadata.name);
    const pods = await list(namespace, 'pods', '--field-selector=status.phase=Running');
    return pods.flatMap(({ metadata }) => (names.includes(metadata.name) ? metadata.uid : []));
  };

  beforeAll(async () => {
    await createNamespace(USHER, { isRestricted: true });
    notes = await installUsher(USHER, {
      allocator: {
        replicas: REPLICAS,
        namespaces: [namespace],
        service: { serviceType: 'ClusterIP' },
        fleetAutoscaler: { enabled: true, agonesNamespace: AGONES_NAMESPACE },
      },
    });
    const pods = await readyPods(USHER, ALLOCATORS, REPLICAS);
    const files = await readSecret(USHER, 'usher-allocator-client');
    const tls = { ca: files['ca.crt'], cert: files['tls.crt'], key: files['tls.key'], serverName: hostIn(USHER) };
    const addresses = await Promise.all(pods.map(({ metadata }) => portForward(USHER, `pod/${metadata.name}`, 8443)));
    clients = addresses.map((address) => new UsherClient({ address, tls }));
  });
  afterAll(async () => {
    await Promise.all((clients ?? []).map((client) => client.close()));
    await removeFleet('by-demand');
    await removeNamespace(USHER);
  });

  it("takes the right build during a Fleet's rollout, and during its rollback", async ({ onTestFinished }) => {
    onTestFinished(() => removeFleet('builds'), 300_000);
    // These games are Ready only when told, which holds a rollout half way. The second build has more seats.
    const rollTo = (build) => {
      const spec = serverSpec({ env: { READY_AFTER_SECONDS: 3600 } });
      spec.counters.players.capacity = 10 * build;
      const template = { metadata: { labels: { build: String(build) } }, spec };
      const strategy = { type: 'RollingUpdate', rollingUpdate: { maxSurge: 2, maxUnavailable: 1 } };
      return apply(namespace, fleet('builds', { replicas: 6, strategy, template }));
    };
    const ofBuild = (build, servers) => servers.filter(({ metadata }) => metadata.labels.build === String(build));
    async function makeReady(build, count) {
      const scheduled = async () => ofBuild(build, await inState('builds', 'Scheduled'));
      await eventually(`servers of build ${build}`, async () => (await scheduled()).length >= count);
      const servers = (await scheduled()).slice(0, count);
      await tell('ready', servers);
      for (const { metadata } of servers) await gameNamed(namespace, metadata.name).reaches('Ready');
    }
    async function expectNewest(build, order) {
      // The priority favours the other build, and so shows that this still has a Ready server.
      const request = { ...fromFleet('builds'), priorities: [{ type: 'Counter', key: 'players', order }] };
      const choices = async (client) => {
        const buildOf = async (options) => (await client.dryRun(request, options)).allocation?.metadata.labels.build;
        return [await buildOf({}), await buildOf({ prefersNewest: true })];
      };
      for (const client of clients)
        await expect.poll(() => choices(client), { timeout: 10_000 }).toEqual([`${3 - build}`, `${build}`]);
      const { metadata } = await clients[0].allocate(request, { prefersNewest: true });
      expect(metadata.labels.build).toBe(`${build}`);
    }

    await rollTo(1);
    await makeReady(1, 6);
    await rollTo(2);
    await makeReady(2, 2);
    await expectNewest(2, 'Ascending');
    await rollTo(1);
    await expectNewest(1, 'Descending');
  });

  it('serves waiting calls two at a time under a Buffer of 2', async ({ onTestFinished }) => {
    onTestFinished(() => removeFleet('by-buffer'), 300_000);
    await apply(namespace, fleet('by-buffer', { template: { spec: SLOW_GAME } }), {
      apiVersion: 'autoscaling.agones.dev/v1',
      kind: 'FleetAutoscaler',
      metadata: { name: 'by-buffer' },
      spec: {
        fleetName: 'by-buffer',
        policy: { type: 'Buffer', buffer: { bufferSize: 2, maxReplicas: MAX_REPLICAS } },
        sync: { type: 'FixedInterval', fixedInterval: { seconds: SYNC_SECONDS } },
      },
    });
    await eventually('the buffer', async () => (await inState('by-buffer', 'Ready')).length === 2);
    bufferSeconds = (await serveWaitingCalls('by-buffer')).seconds;
  });

  it("serves them from zero within two start-ups and one sync, by the FleetAutoscaler in Helm's notes", async () => {
    await apply(namespace, fleet('by-demand', { replicas: 0, template: { spec: SLOW_GAME } }));
    await followNotes();
    await eventually('the webhook', async () => (await policyOf('by-demand')) === 'Chain:usher:Webhook');
    expect([await sizeOf('by-demand'), await serversOf('by-demand')]).toEqual([0, []]);

    const { seconds, startUpSeconds } = await serveWaitingCalls('by-demand');
    expect(seconds).toBeLessThanOrEqual(2 * startUpSeconds + SYNC_SECONDS);
    expect(seconds).toBeLessThan(bufferSeconds);
    for (const client of clients) {
      const { demand } = (await client.capacity(namespace)).fleets.find((each) => each.fleet === 'by-demand');
      expect(demand.size).toBe(MAX_REPLICAS);
    }
  });

  it('passes usher check', async () => {
    expect(await checkInstall(USHER)).toEqual({ passed: expect.arrayContaining(['autoscalers']), errors: [] });
  });

  it('shrinks the Fleet again, and touches no match', async () => {
    await tell('shutdown', (await inState('by-demand', 'Allocated')).slice(5));
    await eventually('ten matches to end', async () => (await inState('by-demand', 'Allocated')).length === 5);
    matches = await matchPods();
    expect(matches).toHaveLength(5);
    await eventually('fewer servers than calls', async () => (await serversOf('by-demand')).length < CALLS, 600);
    expect([await policyOf('by-demand'), await matchPods()]).toEqual(['Chain:usher:Webhook', matches]);
  });

  it("leaves it to the Chain's Buffer while Usher's Pods are gone", async () => {
    const scale = (count) => kubectl('scale', '-n', USHER, 'deployment/usher-allocator', `--replicas=${count}`);
    await scale(0);
    await eventually('the Buffer', async () => (await policyOf('by-demand')) === 'Chain:without-usher:Buffer');
    // A fifth of the Fleet is to be spare.
    await eventually("the Buffer's size", async () => (await serversOf('by-demand')).length === Math.ceil(5 / 0.8));
    await kubectl('annotate', '-n', namespace, 'fleet', 'by-demand', 'usher.dev/min-replicas=9');
    await followNotes();
    await eventually("the Fleet's minimum", async () => (await serversOf('by-demand')).length === 9);
    await scale(REPLICAS);
    await eventually('the webhook', async () => (await policyOf('by-demand')) === 'Chain:usher:Webhook');
    expect(await matchPods()).toEqual(matches);
  });
});
