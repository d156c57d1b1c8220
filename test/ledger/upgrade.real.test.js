// A replica of the last release beside one of this build, as during a rolling upgrade.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it } from 'vitest';
import { releasedProgram } from '../support/checkout.js';
import { inSet, untilJoined } from '../support/cluster-set.js';
import { seatRequest, seats } from '../support/fleet.js';
import { times } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';

const QUICK = { env: { QUIET_TIME: '1s' } };
const LONGER_THAN_QUIET_MS = 3000;

let main;
beforeAll(async () => (main = await releasedProgram()));

describe('beside release 7095244', () => {
  const stage = useControlPlane();

  async function lobby() {
    const { namespace, request } = await stage.fleet(1, seats(100));
    const [released, current] = await Promise.all([
      stage.sharedReplica(namespace, { main }),
      stage.sharedReplica(namespace, QUICK),
    ]);
    return {
      namespace,
      released: released.client,
      current: current.client,
      seat: { ...request, ...seatRequest() },
      named: (idempotencyKey) => ({ namespace, idempotencyKey }),
      count: (count) => stage.cluster.patchServer(namespace, 'gs-0', { status: { counters: { players: { count } } } }),
      async stored() {
        const { status } = await stage.cluster.server(namespace, 'gs-0');
        return [status.state, status.counters.players.count];
      },
    };
  }

  it("each honours the other's keys on one server", async () => {
    const { released, current, seat, stored } = await lobby();
    const options = (idempotencyKey) => ({ idempotencyKey, strict: true });
    for (const [index, order] of times(6, (n) => (n % 2 ? [released, current] : [current, released])).entries()) {
      for (const client of order) await client.allocate(seat, options(`in-turn-${index}`));
      await Promise.all(order.map((client) => client.allocate(seat, options(`at-once-${index}`))));
    }
    await expect.poll(stored, { timeout: 15_000 }).toEqual(['Allocated', 12]);
  });

  it.for([
    ['released', 'current'],
    ['current', 'released'],
  ])("the %s replica's grants can be confirmed, released and given back by the other", async ([maker, taker]) => {
    const { seat, named, stored, ...clients } = await lobby();
    await clients[maker].allocate(seat);
    await clients[maker].allocate(seat, { idempotencyKey: 'pending', confirmWithinMs: 60_000 });
    await clients[maker].allocate(seat, { idempotencyKey: 'lost', callId: 'call' });
    expect((await clients[taker].getGrant(named('pending'))).state).toBe('PENDING');
    await clients[taker].confirm(named('pending'));
    expect((await clients[maker].getGrant(named('pending'))).state).toBe('CONFIRMED');
    expect(await clients[taker].giveBack({ ...named('lost'), callId: 'call' })).toBe('GIVEN_BACK');
    await clients[taker].release(named('pending'));
    expect(await stored()).toEqual(['Allocated', 1]);
  });

  it.for([
    ['this build opened, and it releases', 'current', undefined, 'released'],
    ['it opened, and this build releases', 'released', undefined, 'current'],
    ['it wrote last, and this build releases', 'current', 'released', 'current'],
  ])('a friend keeps a server that %s', async ([, opener, confirmer, releaser]) => {
    const { seat, named, count, stored, ...clients } = await lobby();
    await clients[opener].allocate(seat, { idempotencyKey: 'host', confirmWithinMs: 60_000 });
    for (const players of [2, 1]) await count(players);
    await clients[confirmer]?.confirm(named('host'));
    const { outcome } = await clients[releaser].release(named('host'));
    await sleep(LONGER_THAN_QUIET_MS);
    expect([outcome, await stored()]).toEqual(['RETURNED', ['Allocated', 0]]);
  });

  it('its keepServer holds', async () => {
    const { released, current, seat, named, count } = await lobby();
    for (const idempotencyKey of ['kept', 'last']) await current.allocate(seat, { idempotencyKey });
    await released.release({ ...named('kept'), keepServer: true });
    await count(0);
    expect((await current.release(named('last'))).kept).toEqual([expect.stringContaining('keep_server')]);
  });

  it('it is used as a cluster of a set, with one server for a key', async () => {
    const { namespace, request, allocated } = await stage.fleet(2);
    const released = await stage.replica({ main, env: { CLUSTER_NAME: 'old' } });
    // It does not serve the namespace, so every grant is the released replica's.
    const env = { ...inSet(stage.cluster.pki, [released.address]), NAMESPACES: 'default' };
    const { client, ...current } = await stage.replica({ env });
    await untilJoined(current, 1);
    const options = { idempotencyKey: 'match', confirmWithinMs: 60_000 };
    const first = await client.allocate(request, options);
    const again = await client.allocate(request, { ...options, isRetry: true });
    expect([first.cluster, again.gameServerName, await allocated()]).toEqual([
      'old',
      first.gameServerName,
      [first.gameServerName],
    ]);
    expect((await client.confirm({ namespace, idempotencyKey: 'match' })).state).toBe('CONFIRMED');
    expect((await client.release({ namespace, idempotencyKey: 'match' })).outcome).toBe('SHUT_DOWN');
  });
});

describe('back on release 7095244, with no other replica watching', () => {
  const stage = useControlPlane();

  it("without managedFields, it ends no stranger's match on a server that was reused before it started", async () => {
    const { namespace, request } = await stage.fleet(1);
    const named = { namespace, idempotencyKey: 'earlier' };
    const current = await stage.replica();
    await current.client.allocate(request, { idempotencyKey: 'earlier' });
    await current.stop();
    const patch = (change) => stage.cluster.patchServer(namespace, 'gs-0', change);
    await patch({ status: { state: 'Ready' } });
    const annotations = { 'agones.dev/last-allocated': new Date().toISOString() };
    const { metadata } = await patch({ metadata: { annotations }, status: { state: 'Allocated' } });
    const { outcome } = await (await stage.replica({ main })).client.release(named);
    expect([metadata.managedFields, outcome]).toEqual([undefined, 'RETURNED']);
    expect(await stage.cluster.allocatedNames(namespace)).toEqual(['gs-0']);
  });
});
