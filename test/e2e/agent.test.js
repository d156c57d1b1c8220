import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { AGENTS, apply, eventually, get, imageOf, isReady, kubectl, list, restartsOf } from './support/cluster.js';
import { AGENT_NAMESPACE, connectToAllocator, GAME_NAMESPACES, requestFor, startGame } from './support/games.js';

/** With the default health rules, a verdict takes 17.5 s. */
const LONGER_THAN_A_VERDICT_MS = 25_000;

let allocator;
beforeAll(async () => (allocator = await connectToAllocator()));
afterAll(() => allocator.close());

async function match(name, { onTestFinished }, options) {
  const game = await startGame(name, options);
  onTestFinished(() => game.remove());
  await game.reaches('Ready');
  return { game, allocation: await allocator.allocate(requestFor(game), { waitMs: 10_000 }) };
}

describe.concurrent('a real game Pod, through the relay and the agent', () => {
  it('is allocated at its real address, and takes a player', async (test) => {
    const { game, allocation } = await match('plays', test);
    const { spec, status } = await game.pod();
    test
      .expect(allocation)
      .toMatchObject({ gameServerName: 'plays', nodeName: spec.nodeName, ports: [{ port: 7654 }] });
    test.expect(allocation.addresses.map(({ address }) => address)).toContain(status.hostIP);
    await game.tell('join');
    await game.said('joined');
    await eventually('the player', async () => (await game.stored()).status.counters.players.count === 1);
  });

  it('becomes Unhealthy when it hangs', async (test) => {
    const { game } = await match('hangs', test);
    await game.tell('hang');
    await game.reaches('Unhealthy');
    test.expect(await game.state()).toBe('Unhealthy');
  });

  it('is Ready after an init container that calls the SDK, and then works for 40 s', async (test) => {
    const game = await startGame('slow-init', { initEnv: { INIT_SECONDS: 40 } });
    test.onTestFinished(() => game.remove());
    await game.said('init');
    await eventually('an outcome', async () => ['Ready', 'Unhealthy'].includes(await game.state()));
    test.expect(await game.state()).toBe('Ready');
  });

  it("gets 200 for Unity's GET with a body, and for Java's offer of h2c", async (test) => {
    const { game } = await match('rest', test);
    await game.tell('rest');
    test.expect(JSON.parse(await game.said('rest'))).toEqual({ unity: 200, java: [200, 200] });
  });
});

const millicores = (quantity = '0') => parseFloat(quantity) * (quantity.endsWith('m') ? 1 : 1000);

async function freeMillicores(nodeName) {
  const selector = `--field-selector=spec.nodeName=${nodeName},status.phase!=Failed,status.phase!=Succeeded`;
  const { items } = await get('pods', '--all-namespaces', selector);
  const running = items.flatMap(({ spec }) => [
    ...spec.containers,
    ...(spec.initContainers ?? []).filter((each) => each.restartPolicy),
  ]);
  const used = running.reduce((sum, { resources }) => sum + millicores(resources.requests?.cpu), 0);
  return millicores((await get('node', nodeName)).status.allocatable.cpu) - used;
}

const idlePod = (name, nodeName, cpu) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, labels: { role: 'filler' } },
  spec: {
    nodeSelector: { 'kubernetes.io/hostname': nodeName },
    terminationGracePeriodSeconds: 1,
    containers: [
      { name, image: imageOf('usher'), command: ['sleep', '900'], resources: { requests: { cpu: `${cpu}m` } } },
    ],
  },
});

it('an agent evicts nothing from a full node, and a match outlives its wait for room', async (test) => {
  const {
    game,
    allocation: { nodeName },
  } = await match('outlives', test);
  const namespace = GAME_NAMESPACES.none;
  const agent = async () =>
    (await list(AGENT_NAMESPACE, 'pods', '-l', AGENTS, `--field-selector=spec.nodeName=${nodeName}`))[0];
  test.onTestFinished(() => kubectl('delete', 'pods', '-n', namespace, '-l', 'role=filler'));
  await apply(namespace, idlePod('filler', nodeName, await freeMillicores(nodeName)));
  await kubectl('wait', '-n', namespace, 'pod/filler', '--for=condition=Ready', '--timeout=2m');

  // The hardest case: the waiting Pod has the room before the new agent exists.
  const old = await agent();
  const place = (nodeSelector) =>
    kubectl(
      'patch',
      '-n',
      AGENT_NAMESPACE,
      'daemonset/usher-agent',
      '-p',
      JSON.stringify({ spec: { template: { spec: { nodeSelector } } } }),
    );
  await apply(namespace, idlePod('waiting', nodeName, millicores(old.spec.containers[0].resources.requests.cpu)));
  await place({ 'usher.dev/e2e': 'nowhere' });
  try {
    await kubectl('wait', '-n', namespace, 'pod/waiting', '--for=condition=Ready', '--timeout=2m');
  } finally {
    await place({ 'usher.dev/e2e': null });
  }
  await sleep(LONGER_THAN_A_VERDICT_MS);
  const fillers = await list(namespace, 'pods', '-l', 'role=filler');
  expect([fillers.filter(isReady).length, await agent(), await game.state()]).toEqual([2, undefined, 'Allocated']);

  await kubectl('delete', '-n', namespace, 'pod/waiting');
  await eventually('a new agent', async () => {
    const pod = await agent();
    return pod && pod.metadata.uid !== old.metadata.uid && isReady(pod);
  });

  await sleep(LONGER_THAN_A_VERDICT_MS);
  await game.tell('join');
  await game.said('joined');
  expect([await game.state(), restartsOf([await game.pod()])]).toEqual(['Allocated', 0]);
});
