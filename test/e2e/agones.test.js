// What only shows beside the real Agones controller.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, inject, it } from 'vitest';
import { UsherClient } from '#client';
import { countBy, times, writeFiles } from '../support/processes.js';
import {
  apply,
  containersOf,
  eventually,
  flags,
  followLog,
  get,
  imageOf,
  kubectl,
  list,
  portForward,
  readSecret,
  readyPods,
  restartsOf,
} from './support/cluster.js';
import {
  AGONES_NAMESPACE,
  connectToAllocator,
  GAME_NAMESPACES,
  gameNamed,
  requestFor,
  serverSpec,
  SIDECAR,
  startFleet,
  startGame,
  startGames,
} from './support/games.js';

const namespace = GAME_NAMESPACES.none;
/** A container that has failed its liveness probe may take 30 s to be killed. */
const LONGER_THAN_A_KILL_MS = 45_000;
const MIB = 1024 * 1024;

const removeAllGames = () =>
  Promise.all(
    Object.values(GAME_NAMESPACES).map((each) => kubectl('delete', '-n', each, 'fleets,gameservers', '--all')),
  );

/** Starts the games together. Resolves to how they fare, once any that missed a probe would have been killed. */
async function fateOf(count, prefix, { namespace, ...options }) {
  await startGames(
    times(count, (index) => `${prefix}-${index}`),
    { namespace, ...options },
  );
  const states = async () => (await list(namespace, 'gameservers')).map(({ status }) => status.state);
  await eventually(
    'every game to start',
    async () => (await states()).every((state) => /^(?:Ready|Unhealthy)$/.test(state)),
    300,
  );
  await sleep(LONGER_THAN_A_KILL_MS);
  const pods = await list(namespace, 'pods');
  const kills = (await list(namespace, 'events')).filter(({ message }) => /failed liveness probe/.test(message));
  return { pods, fate: { ...countBy(await states()), restarts: restartsOf(pods), kills: kills.length } };
}

/** The working set of each sidecar's cgroup, which is what `kubectl top` shows. */
async function sidecarMiB(pods) {
  const nodes = [...new Set(pods.map(({ spec }) => spec.nodeName))];
  const summaries = await Promise.all(
    nodes.map((name) => kubectl('get', '--raw', `/api/v1/nodes/${name}/proxy/stats/summary`)),
  );
  return summaries
    .flatMap((text) => JSON.parse(text).pods)
    .filter(({ podRef }) => pods.some(({ metadata }) => metadata.uid === podRef.uid))
    .map(({ containers }) => containers.find(({ name }) => name === SIDECAR).memory.workingSetBytes / MIB)
    .sort((a, b) => a - b);
}

if (!flags.agonesChart) console.warn('Beside Agones: NOT RUN, because --agones-chart was not given');

describe.skipIf(!flags.agonesChart)('beside the Agones controller', () => {
  let allocator;
  beforeAll(async () => (allocator = await connectToAllocator()));
  afterAll(() => allocator.close());

  it('games stay Ready with a CPU limit of 30m or 50m on their sidecar', async ({ onTestFinished }) => {
    onTestFinished(removeAllGames);
    const limits = ['30m', '50m'];
    const results = await Promise.all(limits.map((cpu) => fateOf(4, 'limited', { namespace: GAME_NAMESPACES[cpu] })));
    expect(results.map(({ pods }) => pods[0].spec.initContainers[0].resources.limits.cpu)).toEqual(limits);
    expect(results.map(({ fate }) => fate)).toEqual(limits.map(() => ({ Ready: 4, restarts: 0, kills: 0 })));
  });

  it('16 games that start together on a busy node stay Ready, and their median sidecar is 14 MiB at most', async ({
    onTestFinished,
  }) => {
    onTestFinished(removeAllGames);
    const { nodeName } = (await list(AGONES_NAMESPACE, 'pods'))[0].spec;
    const { pods, fate } = await fateOf(16, 'busy', { namespace, nodeName, env: { BUSY_SECONDS: 30 } });
    expect(fate).toEqual({ Ready: 16, restarts: 0, kills: 0 });

    const sizes = await sidecarMiB(pods);
    console.log(`Sidecar memory: ${sizes[0].toFixed(1)} to ${sizes[15].toFixed(1)} MiB, median ${sizes[8].toFixed(1)}`);
    // The median, because a file's pages are charged to whichever container reads them first.
    expect(sizes[8]).toBeLessThanOrEqual(14);
  });

  it('a crashed game becomes Unhealthy without waiting for its sidecar', async ({ onTestFinished }) => {
    onTestFinished(removeAllGames);
    const game = await startGame('crashes');
    await game.reaches('Ready');
    await game.tell('crash');
    const toldAt = performance.now();
    await game.reaches('Unhealthy');
    console.log(`From a crash to Unhealthy: ${((performance.now() - toldAt) / 1000).toFixed(1)} s`);

    const [sidecar, crashed] = containersOf(await game.pod()).map(({ state }) => state.terminated);
    expect([crashed.exitCode, sidecar.exitCode]).toEqual([1, 0]);
    // A sidecar that waits for its game to fall quiet takes 10 s.
    expect(Date.parse(sidecar.finishedAt) - Date.parse(crashed.finishedAt)).toBeLessThan(8000);
    await expect(allocator.allocate(requestFor(game))).rejects.toMatchObject({ code: 'NO_CAPACITY' });
  });

  it('a Fleet replaces a server that was given back, and one whose match has ended', async ({ onTestFinished }) => {
    onTestFinished(removeAllGames);
    const spec = { replicas: 2, template: { spec: serverSpec() } };
    await apply(namespace, { apiVersion: 'agones.dev/v1', kind: 'Fleet', metadata: { name: 'arena' }, spec });
    const fullWithout = (gone) =>
      eventually(`a full Fleet without ${gone}`, async () => {
        const servers = await list(namespace, 'gameservers');
        return (
          servers.length === 2 &&
          servers.every(({ metadata, status }) => status.state === 'Ready' && metadata.name !== gone)
        );
      });
    await fullWithout('nothing');

    const call = { idempotencyKey: 'unanswered', callId: 'call-1' };
    const unanswered = await allocator.allocate({ namespace }, call);
    expect(await allocator.giveBack({ namespace, ...call })).toBe('GIVEN_BACK');
    await fullWithout(unanswered.gameServerName);

    const { gameServerName } = await allocator.allocate({ namespace });
    await gameNamed(namespace, gameServerName).tell('shutdown');
    await fullWithout(gameServerName);
  });

  it('a server without managedFields still takes writes from its game, both kinds of apply and the controller', async (test) => {
    const [game] = await startFleet('untracked', 1, test);
    await allocator.allocate(requestFor(game));
    await game.tell('join');
    await game.said('joined');
    expect((await get('-n', namespace, 'gameserver', game.name, '--show-managed-fields')).metadata).not.toHaveProperty(
      'managedFields',
    );

    const applyLabels = (labels, ...how) => {
      const object = { apiVersion: 'agones.dev/v1', kind: 'GameServer', metadata: { name: game.name, labels } };
      return kubectl('apply', '-n', namespace, ...how, '-f', writeFiles({ 'server.json': JSON.stringify(object) }));
    };
    const seat = {
      namespace,
      gameServerSelectors: [{ gameServerState: 'ALLOCATED', matchLabels: { game: game.name } }],
      counters: { players: { action: 'Increment', amount: 1 } },
    };
    for (const how of [[], ['--server-side', '--field-manager=operator']]) {
      const [kept, dropped] = [`kept-${how.length}`, `dropped-${how.length}`];
      await applyLabels({ [kept]: 'old', [dropped]: 'old' }, ...how);
      await allocator.allocate(seat);
      await applyLabels({ [kept]: 'new' }, ...how);
      const { labels } = (await game.stored()).metadata;
      expect([labels[kept], labels[dropped]]).toEqual(['new', undefined]);
    }
    await eventually('three players', async () => (await game.stored()).status.counters.players.count === 3);

    await game.tell('shutdown');
    await eventually('the Fleet to replace it', async () => {
      const servers = await list(namespace, 'gameservers');
      return servers.length === 1 && servers[0].metadata.name !== game.name && servers[0].status.state === 'Ready';
    });
  });

  it("Usher's image serves under the Agones chart, and stops within that chart's grace period", async ({
    onTestFinished,
  }) => {
    onTestFinished(removeAllGames);
    const pods = await readyPods(AGONES_NAMESPACE, 'multicluster.agones.dev/role=allocator', 2);
    expect([pods[0].spec.containers[0].image, restartsOf(pods)]).toEqual([imageOf('usher'), 0]);
    const { name } = pods[0].metadata;
    const files = await readSecret(namespace, 'allocator-client.default');
    const client = new UsherClient({
      address: await portForward(AGONES_NAMESPACE, `pod/${name}`, 8443),
      tls: { ca: inject('agonesServerCa'), cert: files['tls.crt'], key: files['tls.key'] },
    });
    onTestFinished(() => client.close());
    const game = await startGame('under-agones');
    await game.reaches('Ready');
    expect(await client.allocate(requestFor(game), { waitMs: 10_000 })).toMatchObject({ gameServerName: game.name });

    const wholeLog = await followLog(AGONES_NAMESPACE, name);
    await kubectl('delete', '-n', AGONES_NAMESPACE, 'pod', name);
    expect(JSON.parse((await wholeLog()).trim().split('\n').at(-1))).toMatchObject({
      message: 'stopped',
      unsettled: 0,
    });
  });
});
