// Plays each recipe of docs/recipes.md twice on one server, with games on the stock SDK.
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { tlsFiles } from '../support/pki.js';
import { ROOT, times, until, writeFiles } from '../support/processes.js';
import { usher } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';
import { startSdkGame } from '../support/sdk-game.js';

const read = (file) => fs.readFileSync(path.join(ROOT, file), 'utf8');
const blocksOf = (language) =>
  [...read('docs/recipes.md').matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map(([, code]) => code);
const FLEET = parse(read('examples/fleet.yaml'));
const { counters, lists } = FLEET.spec.template.spec;
const { annotations } = FLEET.metadata;
const TWICE = ['first', 'second'];

/** The SDK of a game in another process, as the recipes call it. */
function sdkOf({ call }) {
  const method =
    (name) =>
    async (...args) => {
      const result = await call(name, ...args);
      if (result?.code) throw Object.assign(new Error(result.message), result);
      return result;
    };
  const methods = (...names) => Object.fromEntries(names.map((name) => [name, method(name)]));
  return {
    ...methods('ready', 'setLabel', 'getGameServer'),
    beta: methods('incrementCounter', 'decrementCounter', 'deleteListValue'),
  };
}

describe('the recipes', () => {
  const stage = useControlPlane();

  async function studio(...names) {
    const scene = await stage.node();
    const { namespace } = scene;
    const pods = await Promise.all(
      names.map((name) => scene.addGame(name, { state: 'Ready', annotations, counters, lists })),
    );
    const [replica] = await Promise.all([
      stage.sharedReplica(namespace, { env: { QUIET_TIME: '5s' } }),
      scene.startAgent(),
    ]);
    const sdks = await Promise.all(pods.map(async ({ ip }) => sdkOf(await startSdkGame(await scene.startRelay(ip)))));
    const code = blocksOf('js').join('').replace("'default'", `'${namespace}'`);
    const recipes = await import(`data:text/javascript,${encodeURIComponent(code)}`);
    const isReady = async (name) =>
      (await replica.client.listServers({ namespace, state: 'Ready' })).servers.some(
        (each) => each.gameServerName === name,
      );
    return {
      ...recipes,
      ...replica,
      namespace,
      sdks,
      client: replica.client,
      /** The game offers its server for the next match. */
      async reuse(index = 0) {
        await sdks[index].ready();
        await until('the server to be Ready', () => isReady(names[index]));
      },
      async seatsOn(name) {
        const { status } = await stage.cluster.server(namespace, name);
        return [status.state, status.counters.players.count, status.lists.players.values];
      },
    };
  }

  it('play a 5v5 match to its end, and cancel the next', async () => {
    const {
      client,
      sdks: [sdk],
      reuse,
      seatsOn,
      ...recipes
    } = await studio('a');
    const players = times(10, (index) => `player-${index}`);
    for (const match of TWICE) {
      await recipes.startMatch(client, match, players, () => {});
      expect(await seatsOn('a')).toEqual(['Allocated', 10, players]);
      for (const player of players) await recipes.playerConnected(sdk, player);
      for (const player of players) await recipes.playerLeft(sdk, player);
      await reuse();
    }
    await recipes.startMatch(client, 'third', players, () => {});
    expect([await recipes.cancel(client, 'third'), await recipes.cancel(client, 'third')]).toEqual([
      'RETURNED',
      'NOT_FOUND',
    ]);
    await expect.poll(() => seatsOn('a'), { timeout: 15_000 }).toEqual(['Shutdown', 0, []]);
  });

  it('seat a party again each time that it queues, whether the game or a release took it out', async () => {
    const {
      client,
      sdks: [sdk],
      seatsOn,
      joinLobby,
      queueParty,
      resumeParty,
      cancel,
      playerConnected,
      playerLeft,
    } = await studio('a');
    const saved = [];
    await queueParty(client, ['ann'], (ticket) => saved.push(ticket));
    expect((await resumeParty(client, saved[0], ['ann'])).isRepeat).toBe(true);
    for (const ticket of [...TWICE, 'third']) {
      await joinLobby(client, ticket, ['bo', 'cy']);
      expect(await seatsOn('a')).toEqual(['Allocated', 3, ['ann', 'bo', 'cy']]);
      await Promise.all([playerConnected(sdk), playerConnected(sdk)]);
      await playerLeft(sdk, 'bo');
      if (ticket !== 'first') expect(await cancel(client, ticket)).toBe('RETURNED');
      await playerLeft(sdk, 'cy');
      expect(await seatsOn('a')).toEqual(['Allocated', 1, ['ann']]);
    }
  });

  it("take back a no-show's seat, and say whose it was", async () => {
    const {
      client,
      namespace,
      sdks: [sdk],
      seatsOn,
      holdSeats,
      confirmSeat,
      playerConnected,
      playerLeft,
    } = await studio('a');
    for (const ticket of TWICE) {
      // The player is there before the sidecar has heard of the seat.
      const isSeated = confirmSeat(sdk, 'ann');
      await holdSeats(client, ticket, ['ann', 'bo'], 2000);
      await playerConnected(sdk);
      expect(await isSeated).toBe(true);
      await expect.poll(() => seatsOn('a'), { timeout: 30_000 }).toEqual(['Allocated', 1, ['ann']]);
      expect(await client.confirm({ namespace, idempotencyKey: ticket })).toMatchObject({
        lapsedValues: ['bo'],
        lapsedCount: 1,
      });
      await playerLeft(sdk, 'ann');
    }
  });

  it('send a player back to the newest match, and to none after leaving', async () => {
    const { client, sdks, startMatch, serverToRejoin, playerConnected, playerLeft, reuse } = await studio('a', 'b');
    const rejoined = async (match) => (await serverToRejoin(client, match, 'ann'))?.gameServerName;
    // This game never counts the player out.
    await startMatch(client, 'abandoned', ['ann'], () => {});
    for (const match of TWICE) {
      await startMatch(client, match, ['ann'], () => {});
      await playerConnected(sdks[1]);
      expect(await rejoined(match)).toBe('b');
      await playerLeft(sdks[1], 'ann');
      expect(await rejoined(match)).toBeUndefined();
      await reuse(1);
    }
    expect(await rejoined('second')).toBeUndefined();
  });

  it("answer once this match's map has loaded, on another server if the first hangs", async () => {
    const {
      client,
      namespace,
      sdks: [, sdk],
      startWhenLoaded,
      loadMatch,
      reuse,
      seatsOn,
    } = await studio('hangs', 'loads');
    const loaded = [];
    for (const match of TWICE) {
      const call = startWhenLoaded(client, match, `map-${match}`, 3000);
      const server = await until('the match', async () => {
        const seen = await sdk.getGameServer();
        return new Map(seen.objectMeta.annotationsMap).get('match') === match && seen;
      });
      // As the Agones sidecar does with each new label, it writes the last match's label again.
      if (match === 'second') await sdk.setLabel('loaded', 'first');
      expect((await client.getGrant({ namespace, idempotencyKey: match, gameServerName: 'loads' })).state).toBe(
        'PENDING',
      );
      await loadMatch(sdk, server, (map) => loaded.push(map));
      expect((await call).gameServerName).toBe('loads');
      await reuse(1);
    }
    expect([loaded, (await seatsOn('hangs'))[0]]).toEqual([['map-first', 'map-second'], 'Shutdown']);
  });

  it('find the server whose players never came, and not the one in play', async () => {
    const { client, namespace, address, tls, sdks, startMatch, playerConnected, playerLeft } = await studio('a', 'b');
    const args = [...blocksOf('sh')[0].trim().split(' ').slice(1), '-n', namespace, '--json'];
    const env = { USHER_ADDRESS: address, USHER_TLS_DIR: writeFiles(tlsFiles(tls)) };
    const leaks = async () =>
      JSON.parse((await usher(args, { env })).stdout).servers.map((each) => each.gameServerName);
    for (const match of ['played', 'leaked']) await startMatch(client, match, ['ann'], () => {});
    await playerConnected(sdks[0]);
    expect(await leaks()).toEqual([]);
    const longAgo = { metadata: { annotations: { 'agones.dev/last-allocated': '2020-01-01T00:00:00Z' } } };
    for (const name of ['a', 'b']) await stage.cluster.patchServer(namespace, name, longAgo);
    expect(await leaks()).toEqual(['b']);
    await playerLeft(sdks[0], 'ann');
    expect(await leaks()).toEqual(['a', 'b']);
  });
});
