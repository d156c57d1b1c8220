// Runs the code of docs/recipes.md, on servers like those of examples/fleet.yaml.
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { CONTROL_PLANE, describeWith } from '../support/needs.js';
import { tlsFiles } from '../support/pki.js';
import { ROOT, times, until, writeFiles } from '../support/processes.js';
import { usher } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const read = (file) => fs.readFileSync(path.join(ROOT, file), 'utf8');
const blocksOf = (language) =>
  [...read('docs/recipes.md').matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map(([, code]) => code);
const { counters, lists } = parse(read('examples/fleet.yaml')).spec.template.spec;

describeWith(CONTROL_PLANE, 'the recipes', () => {
  const stage = useControlPlane();

  async function studio(servers) {
    const { namespace } = await stage.fleet(servers, { counters, lists });
    const code = blocksOf('js').join('').replace("'default'", `'${namespace}'`);
    const replica = await stage.replica();
    return {
      ...(await import(`data:text/javascript,${encodeURIComponent(code)}`)),
      ...replica,
      namespace,
      client: replica.client,
      asGame: (name, patch) => stage.cluster.patchServer(namespace, name, patch),
      async seatsOn(name) {
        const { status } = await stage.cluster.server(namespace, name);
        return [status.state, status.counters.players.count, status.lists.players.values];
      },
    };
  }

  it('start a 5v5 match, find it again, and cancel it', async () => {
    const { client, startMatch, serverOfMatch, serverOfPlayer, cancel, seatsOn } = await studio(2);
    const players = times(10, (index) => `player-${index}`);
    let name;
    await startMatch(client, 'match', players, ({ gameServerName }) => (name = gameServerName));
    expect(await seatsOn(name)).toEqual(['Allocated', 10, players]);
    const found = [
      await serverOfMatch(client, 'match'),
      await serverOfPlayer(client, 'player-7'),
      await serverOfPlayer(client, 'stranger'),
    ];
    expect(found.map((each) => each?.gameServerName)).toEqual([name, name, undefined]);
    expect([await cancel(client, 'match'), await cancel(client, 'match')]).toEqual(['SHUT_DOWN', 'NOT_FOUND']);
  });

  it('seat parties in one lobby, and take back those who leave or never come', async () => {
    const { client, joinLobby, holdSeats, cancel, asGame, seatsOn } = await studio(2);
    const { gameServerName } = await joinLobby(client, 'first', ['ann', 'bo']);
    await holdSeats(client, 'second', ['cy', 'di'], 1000);
    await asGame(gameServerName, { status: { lists: { expected: { values: ['di'] } } } });
    expect(await cancel(client, 'first')).toBe('RETURNED');
    await expect.poll(() => seatsOn(gameServerName), { timeout: 30_000 }).toEqual(['Allocated', 1, ['cy']]);
  });

  it('answer once a map has loaded, on another server if the first hangs', async () => {
    const { client, namespace, startWhenLoaded, asGame, seatsOn } = await studio(2);
    const call = startWhenLoaded(client, 'match', 'harbour', 3000);
    const allocated = async (besides) =>
      (await stage.cluster.allocatedNames(namespace)).find((name) => name !== besides);
    const hangs = await until('a first server', allocated);
    const loads = await until('a second server', () => allocated(hangs));
    await asGame(loads, { metadata: { labels: { 'agones.dev/sdk-loaded': 'true' } } });
    expect([(await call).gameServerName, (await seatsOn(hangs))[0]]).toEqual([loads, 'Shutdown']);
  });

  it('find the server that is old and empty', async () => {
    const { client, namespace, address, tls, joinLobby, asGame } = await studio(3);
    const [busy, leaked] = [await joinLobby(client, 'party', ['ann']), await client.allocate({ namespace })];
    await client.allocate({ namespace });
    for (const { gameServerName } of [busy, leaked]) {
      await asGame(gameServerName, {
        metadata: { annotations: { 'agones.dev/last-allocated': '2020-01-01T00:00:00Z' } },
      });
    }
    const args = [...blocksOf('sh')[0].trim().split(' ').slice(1), '-n', namespace, '--json'];
    const env = { USHER_ADDRESS: address, USHER_TLS_DIR: writeFiles(tlsFiles(tls)) };
    expect(JSON.parse((await usher(args, { env })).stdout).servers).toMatchObject([
      { gameServerName: leaked.gameServerName },
    ]);
  });
});
