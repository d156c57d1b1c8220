// What the log, the metrics and the command line tell an operator.
import { describe, expect, it } from 'vitest';
import { addFleetCrds, addFleetObject } from '../support/fleet-objects.js';
import { tlsFiles } from '../support/pki.js';
import { run, until, USHER, writeFiles } from '../support/processes.js';
import { settle, usher } from '../support/replica.js';
import { useControlPlane } from '../support/scene.js';

const FLEET = 'agones.dev/fleet';
const ROOM = {
  counters: { players: { count: 0, capacity: 4 }, round: { count: 0, capacity: 99 } },
  lists: { names: { capacity: 4, values: [] } },
};

describe('an operator', () => {
  const stage = useControlPlane();
  let crds;

  async function scene(env) {
    await (crds ??= addFleetCrds(stage.cluster));
    const labels = { [FLEET]: 'hub', 'agones.dev/gameserverset': 'hub-v1', kind: 'social' };
    const { namespace } = await stage.fleet(2, { labels, ...ROOM });
    await addFleetObject(
      stage.cluster,
      namespace,
      { name: 'hub', annotations: { 'usher.dev/players': 'players' } },
      {},
    );
    await addFleetObject(
      stage.cluster,
      namespace,
      { name: 'arena' },
      { template: { metadata: { labels: { mode: 'duel' } } } },
    );
    const replica = await stage.replica({ env: { SIDECAR_DELAY: '0s', ...env } });
    const variables = { USHER_ADDRESS: replica.address, USHER_TLS_DIR: writeFiles(tlsFiles(replica.tls)) };
    const cli = (...args) => usher([...args, '-n', namespace], { env: variables });
    const lines = (count) =>
      until('the log', () =>
        ((all) => all.length >= count && all)(replica.logs().filter(({ message }) => message === 'allocate')),
      );
    return { namespace, replica, cli, lines, variables };
  }

  it('sees which Fleet each refused call asked for, and no Fleet that a caller made up', async () => {
    const { namespace, replica, lines } = await scene();
    const seat = {
      gameServerState: 'ALLOCATED',
      matchLabels: { [FLEET]: 'hub' },
      lists: { names: { containsValue: 'ann', minAvailable: 2 } },
    };
    const asked = [
      [seat, { matchLabels: { [FLEET]: 'arena' } }],
      [{ matchLabels: { mode: 'duel' } }],
      [{ matchLabels: { kind: 'social' }, counters: { players: { minCount: 3 } } }],
      [{ matchLabels: { [FLEET]: 'made-up' } }],
    ];
    for (const gameServerSelectors of asked)
      await replica.grpc({ namespace, gameServerSelectors, lists: { names: { addValues: ['bob'] } } });
    expect((await lines(4)).map(({ fleet, asked: text }) => [fleet, text])).toEqual([
      ['arena', `Allocated ${FLEET}=hub names.contains names.available>=2; Ready ${FLEET}=arena`],
      ['arena', 'Ready mode=duel'],
      ['hub', 'Ready kind=social players.count>=3'],
      [undefined, `Ready ${FLEET}=made-up`],
    ]);
    const refused = (fleet) => replica.metric('usher_calls_total', 'NO_CAPACITY', `fleet="${fleet}"`);
    expect([await refused('arena'), await refused('hub'), await refused('')]).toEqual([2, 1, 1]);
    expect(replica.child.output()).not.toMatch(/"ann"|"bob"/);
    expect((await replica.probe('/metrics')).text).not.toContain('made-up');
  });

  it('can have list values logged, and finds a server under one spelling', async () => {
    const { namespace, replica, lines } = await scene({ LOG_LIST_VALUES: 'true' });
    const request = { namespace, lists: { names: { addValues: ['ann'] } } };
    const { gameServerName: server } = await replica.client.allocate(request, {
      idempotencyKey: 'm',
      confirmWithinMs: 60_000,
      callId: 'lost',
    });
    await replica.client.giveBack({ namespace, idempotencyKey: 'm', callId: 'lost' });
    const [{ keyHash, listValues }] = await lines(1);
    await until('the give-back', () => replica.logs().some(({ message }) => message === 'gave back'));
    const about = replica.logs().filter((line) => line.server);
    expect([listValues, about]).toMatchObject([
      ['ann'],
      [
        { namespace, server, keyHash },
        { namespace, server, keyHash },
      ],
    ]);
  });

  it('is told who has a server, and why it is kept', async () => {
    const { namespace, replica, cli } = await scene();
    const players = { players: { action: 'Increment', amount: 1 } };
    await replica.rest({ namespace, counters: players });
    const seat = { namespace, gameServerSelectors: [{ gameServerState: 'ALLOCATED' }], counters: players };
    const { gameServerName, nodeName } = await replica.client.allocate(seat, {
      idempotencyKey: 'seat',
      confirmWithinMs: 60_000,
    });
    expect((await cli('describe', gameServerName)).stdout).toMatch(
      /Build +hub-v1\nAllocated +by matchmaker, at 2.*\nGrant +keyHash .*pending until.*\nGrant +1 with no key.*\nEmpty +no\nKept +because /,
    );
    expect(await cli('describe', 'none')).toMatchObject({ code: 2 });
    expect((await cli('servers', '--node', nodeName)).stdout).toMatch(
      new RegExp(`BUILD\n${gameServerName} .* hub-v1\n$`),
    );
    expect((await cli('capacity')).stdout).toMatch(
      /FREE SEATS\n\S+ +arena +0 +0 +-\n\S+ +hub +1 +1 +players=2,round=99,names=4\n/,
    );
    expect(await replica.metric('usher_free_seats', 'fleet="hub",name="players"')).toBe(2);

    await stage.cluster.patchServer(namespace, 'gs-1', { status: { state: 'Allocated' } });
    await expect
      .poll(async () => (await cli('describe', 'gs-1')).stdout, { timeout: 20_000 })
      .toMatch(/someone other than Usher.*Empty +yes.*no server of its build/s);
  });

  it('looks without writing, and is asked before a release where there are players', async () => {
    const { namespace, replica, cli, variables } = await scene();
    const request = { namespace, counters: { players: { action: 'Increment', amount: 1 } } };
    const { gameServerName } = await replica.client.allocate(request, { idempotencyKey: 'm' });
    const version = async () => (await stage.cluster.server(namespace, gameServerName)).metadata.resourceVersion;
    const before = await version();
    // util-linux's `script` gives the command a terminal.
    const answer = (input) =>
      run('script', ['-qec', `${process.execPath} ${USHER} release m -n ${namespace}`, '/dev/null'], {
        input,
        env: { ...variables, PATH: process.env.PATH },
      });
    expect(await cli('grant', 'm')).toMatchObject({ code: 0 });
    expect(await cli('release', 'm')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/players is at 1.*--yes/),
    });
    expect([(await answer('\n')).code, await version()]).toEqual([1, before]);
    expect(await answer('y\n')).toMatchObject({ code: 0, stdout: expect.stringContaining('Released.') });

    const key = /^Key +(\S+)/m.exec((await cli('allocate')).stdout)[1];
    expect(await cli('release', key)).toMatchObject({ code: 0 });
  });

  it('is told how a request differs from the one that its key was used for', async () => {
    const { namespace, replica } = await scene();
    const party = (...addValues) => ({ namespace, lists: { names: { addValues } } });
    await replica.client.allocate(party('bob', 'ann'), { idempotencyKey: 'm' });
    const told = async (request, options) =>
      (await settle(replica.client.allocate(request, { idempotencyKey: 'm', ...options }))).message;
    expect(await told(party('ann', 'bob'))).toMatch(/differs in the order of its list values$/);
    expect(await told(party('bob', 'cy'))).toMatch(/differs in the list values that it adds$/);
    expect(await told(party('bob', 'ann'), { strict: true })).toMatch(/differs in usher-strict$/);
    expect(await told({ namespace, scheduling: 'Distributed' })).toMatch(/A key compares .* The order of .* counts$/);
  });
});
