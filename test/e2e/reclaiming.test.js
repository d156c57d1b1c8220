// Reclaiming beside an Agones that does the allocating.
import { describe, expect, it } from 'vitest';
import { send } from '../support/http.js';
import { apply, eventually, flags, kubectl, list, tryKubectl } from './support/cluster.js';
import { connectToAllocator, GAME_NAMESPACES, gameNamed, requestFor, startFleet } from './support/games.js';
import { programContainer, programMap, programVolume } from './support/programs.js';

const namespace = GAME_NAMESPACES.none;
const RBAC = 'rbac.authorization.k8s.io';

/** Resolves to the game that it was given, once it has been killed. */
async function matchmakerThatIsKilled(name, fleet) {
  const metadata = { name: 'agones-matchmaker' };
  const rules = [{ apiGroups: ['allocation.agones.dev'], resources: ['gameserverallocations'], verbs: ['create'] }];
  await apply(
    namespace,
    programMap(metadata.name),
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    { apiVersion: `${RBAC}/v1`, kind: 'Role', metadata, rules },
    {
      apiVersion: `${RBAC}/v1`,
      kind: 'RoleBinding',
      metadata,
      roleRef: { apiGroup: RBAC, kind: 'Role', ...metadata },
      subjects: [{ kind: 'ServiceAccount', ...metadata }],
    },
  );
  const containers = [programContainer(metadata.name, { FLEET: fleet })];
  const spec = {
    serviceAccountName: metadata.name,
    restartPolicy: 'Never',
    volumes: [programVolume(metadata.name)],
    containers,
  };
  await apply(namespace, { apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec });
  const log = async () => (await tryKubectl('logs', '-n', namespace, name)).stdout.trim();
  const server = await eventually(`the call by ${name}`, log);
  await kubectl('delete', '-n', namespace, 'pod', name, '--grace-period=0', '--force');
  return gameNamed(namespace, server);
}

if (!flags.agonesChart) console.warn('Reclaiming: NOT RUN, because --agones-chart was not given');

describe.skipIf(!flags.agonesChart)('reclaiming', () => {
  it('ends the server of a killed matchmaker and a released one, and not the match beside them', async (test) => {
    const games = await startFleet('leaky', 3, test);
    await kubectl('annotate', '-n', namespace, 'fleet', 'leaky', 'usher.dev/players=players', 'usher.dev/empty-for=1m');
    const usher = await connectToAllocator();
    test.onTestFinished(() => usher.close());

    const playing = await matchmakerThatIsKilled('sends-its-players', 'leaky');
    expect((await send(`http://${(await playing.pod()).status.podIP}:7654/in/ann`)).status).toBe(200);
    const leaked = await matchmakerThatIsKilled('dies-first', 'leaky');
    const begun = performance.now();
    const released = games.find(({ name }) => ![playing.name, leaked.name].includes(name));
    const seat = { ...requestFor(released), counters: { players: { action: 'Increment', amount: 2 } } };
    await usher.allocate(seat, { idempotencyKey: 'cancelled' });
    expect(await usher.release({ namespace, idempotencyKey: 'cancelled' })).toMatchObject({
      endsAt: expect.any(String),
    });

    const servers = () => list(namespace, 'gameservers', '-l', 'agones.dev/fleet=leaky');
    const names = async () => (await servers()).map(({ metadata }) => metadata.name);
    await eventually('the leaked server to go', async () => !(await names()).includes(leaked.name), 240);
    console.log(
      `From the matchmaker's death to the server's removal: ${Math.round((performance.now() - begun) / 1000)} s`,
    );
    const states = async () => (await servers()).map(({ status }) => status.state).sort();
    await eventually('the Fleet to replace both', async () => (await states()).join() === 'Allocated,Ready,Ready');
    // Other files' Fleets leave Events in this namespace too.
    const reclaimed = (await list(namespace, 'events', '--field-selector', 'reason=Reclaimed'))
      .map(({ involvedObject }) => involvedObject.name)
      .filter((name) => name.startsWith('leaky-'));
    expect([await playing.state(), reclaimed.sort()]).toEqual(['Allocated', [leaked.name, released.name].sort()]);
  });
});
