// Matches behind a sidecar that writes late or is cut off. These need the local node, whose Pods and API server are in reach.
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { send } from '../support/http.js';
import { eventually, flags, get, tryKubectl } from './support/cluster.js';
import { AGENT_NAMESPACE, connectToAllocator, GAME_NAMESPACES, startFleet } from './support/games.js';

const namespace = GAME_NAMESPACES.none;
const OUTAGE_MS = 45_000;
const WITHIN_MS = 20_000;

const seatsOn = async (game) => {
  const { state, counters, lists } = (await game.stored()).status;
  return [state, counters.players.count, lists.players.values ?? []];
};

const party = (game, addValues, lists, order) => ({
  namespace,
  gameServerSelectors: ['ALLOCATED', 'READY'].map((gameServerState) => ({
    gameServerState,
    matchLabels: { game: game.name },
  })),
  counters: { players: { action: 'Increment', amount: addValues.length } },
  lists: Object.fromEntries(lists.map((list) => [list, { addValues }])),
  metadata: order && { annotations: { 'e2e-order': order } },
});

async function connect({ onTestFinished }) {
  // A forwarded port would not outlast the outage.
  const { clusterIP } = (await get('-n', AGENT_NAMESPACE, 'service', 'usher-allocator')).spec;
  const client = await connectToAllocator(`${clusterIP}:443`);
  onTestFinished(() => client.close());
  return client;
}

async function apiServerOutage() {
  const [down, pid] = ['down', 'pid'].map((name) => path.join(process.env.STATE, `api-server.${name}`));
  fs.writeFileSync(down, '');
  process.kill(Number(fs.readFileSync(pid, 'utf8')), 'SIGKILL');
  await sleep(OUTAGE_MS);
  fs.rmSync(down);
  await eventually('the API server', async () => (await tryKubectl('get', '--raw', '/readyz')).code === 0);
}

describe.skipIf(flags.context)('a live match', () => {
  it('is heard by a release that comes just after its game has counted a player in or out', async (test) => {
    const games = await startFleet('late', 4, test);
    const usher = await connect(test);
    const results = games.map(async (game, index) => {
      const keyOf = (player) => ({ idempotencyKey: `${game.name}-${player}`, waitMs: 10_000 });
      const [players, order] = index % 2 ? [['goes', 'stays'], 'out/goes'] : [['goes'], 'in/friend'];
      for (const player of players) await usher.allocate(party(game, [player], ['players']), keyOf(player));
      const { podIP } = (await game.pod()).status;
      await sleep(2000);
      expect((await send(`http://${podIP}:7654/${order}`)).status).toBe(200);
      const { outcome } = await usher.release({ namespace, idempotencyKey: keyOf('goes').idempotencyKey });
      await sleep(3000);
      return [outcome, ...(await seatsOn(game))];
    });
    const expected = ['friend', 'stays', 'friend', 'stays'].map((player) => ['RETURNED', 'Allocated', 1, [player]]);
    expect(await Promise.all(results)).toEqual(expected);
  });

  // The node agent refuses a game's call that it cannot store, and so has nothing to write late.
  it.runIf(flags.agonesSidecar)(
    'outlasts an outage of 45 s, and a server that nobody came to is still ended',
    async (test) => {
      const [unused, ...games] = await startFleet('outage', 9, test);
      const usher = await connect(test);
      const hold = (game, order) =>
        usher.allocate(party(game, ['ann'], ['players', 'expected'], order), {
          idempotencyKey: game.name,
          confirmWithinMs: WITHIN_MS,
          confirmList: 'expected',
          waitMs: 60_000,
        });
      // Half of the players arrive during the outage. The others get their seats before sidecars are back.
      for (const game of games.slice(0, 4)) await hold(game, 'arrive ann 10');
      await hold(unused);
      await sleep(2000);
      await apiServerOutage();
      const backAt = performance.now();
      for (const game of games.slice(4)) await hold(game, 'arrive ann');

      const seconds = () => Math.round((performance.now() - backAt) / 1000);
      const fateOf = async ({ name }) => {
        const settled = async () => {
          const grant = await usher
            .getGrant({ namespace, idempotencyKey: name, gameServerName: name, peek: true })
            .catch((error) => error);
          return [grant.state, grant.code].find((each) => each === 'CONFIRMED' || each === 'NOT_FOUND');
        };
        return [await eventually(`the grant on ${name}`, settled, 240), seconds()];
      };
      const [[lapsed, lapsedAfter], ...fates] = await Promise.all([unused, ...games].map(fateOf));
      console.log(
        `After the outage, games were heard in ${fates.map(([, after]) => after)} s, and the lapse came in ${lapsedAfter} s`,
      );
      expect([lapsed, fates.map(([fate]) => fate)]).toEqual(['NOT_FOUND', games.map(() => 'CONFIRMED')]);
      expect(await Promise.all(games.map(seatsOn))).toEqual(games.map(() => ['Allocated', 1, ['ann']]));
      const stateOf = ({ name }) =>
        tryKubectl('get', '-n', namespace, 'gameserver', name, '-o=jsonpath={.status.state}');
      await eventually('the quiet time', async () => (await stateOf(unused)).stdout !== 'Allocated');
      expect(await Promise.all(games.map(seatsOn))).toEqual(games.map(() => ['Allocated', 1, ['ann']]));
    },
  );
});
