// A replica of an earlier release beside one of this build, as during a rolling upgrade.
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { releasedProgram } from '../support/checkout.js';
import { inSet, untilJoined } from '../support/cluster-set.js';
import { seatRequest, seats } from '../support/fleet.js';
import { times, until } from '../support/processes.js';
import { useControlPlane } from '../support/scene.js';
import { slowLink } from '../support/slow-link.js';

/** Each suite builds its release from git history. */
function besideRelease(commit, suite) {
  describe(`beside release ${commit}`, () => {
    const stage = useControlPlane();
    let main;

    beforeAll(async () => (main = await releasedProgram(commit)));

    async function lobby() {
      const { namespace, request } = await stage.fleet(1, seats(100));
      const [released, current] = await Promise.all([
        stage.sharedReplica(namespace, { main }),
        stage.sharedReplica(namespace),
      ]);
      const seat = { ...request, ...seatRequest() };
      const stored = async () => {
        const { status } = await stage.cluster.server(namespace, 'gs-0');
        return [status.state, status.counters.players.count];
      };
      return { namespace, released, current, seat, stored };
    }
    suite(lobby, stage, () => main);
  });
}

besideRelease('7ec253b', (lobby) => {
  it("each honours the other's keys on one server", async () => {
    const { released, current, seat, stored } = await lobby();
    const options = (idempotencyKey) => ({ idempotencyKey, strict: true });
    for (const [index, order] of times(6, (n) => (n % 2 ? [released, current] : [current, released])).entries()) {
      for (const { client } of order) await client.allocate(seat, options(`in-turn-${index}`));
      await Promise.all(order.map(({ client }) => client.allocate(seat, options(`at-once-${index}`))));
    }
    await expect.poll(stored, { timeout: 15_000 }).toEqual(['Allocated', 12]);
    for (const [{ client }, key] of [
      [released, 'in-turn-0'],
      [current, 'in-turn-1'],
    ]) {
      await expect(client.allocate(seat, { idempotencyKey: key })).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    }
  });

  it('a pending grant and its confirmation survive its writes', async () => {
    const { namespace, released, current, seat, stored } = await lobby();
    const named = (idempotencyKey) => ({ namespace, idempotencyKey });
    for (const idempotencyKey of ['confirmed', 'lapses'])
      await current.client.allocate(seat, { idempotencyKey, confirmWithinMs: 3000 });
    await current.client.confirm(named('confirmed'));
    await released.client.allocate(seat, { idempotencyKey: 'lapses' });
    await released.client.allocate(seat, { idempotencyKey: 'old', confirmWithinMs: 1000 });
    const states = await Promise.all(
      ['confirmed', 'lapses', 'old'].map(async (key) => (await current.client.getGrant(named(key))).state),
    );
    expect([states, await stored()]).toEqual([
      ['CONFIRMED', 'PENDING', 'CONFIRMED'],
      ['Allocated', 3],
    ]);

    await expect.poll(stored, { timeout: 30_000 }).toEqual(['Allocated', 2]);
    expect((await current.client.release(named('old'))).outcome).toBe('RETURNED');
    expect((await current.client.release(named('confirmed'))).outcome).toBe('SHUT_DOWN');
  });

  it('a client with Pods of both releases gets its new calls answered', async () => {
    const { namespace, released, current, seat } = await lobby();
    const client = current.connect({ address: [released.address, current.address], maxAttempts: 5 });
    await client.allocate(seat, { idempotencyKey: 'match' });
    for (let call = 0; call < 4; call++)
      expect((await client.getGrant({ namespace, idempotencyKey: 'match' })).state).toBe('CONFIRMED');
  });

  it("each gives back the other's grant, and leaves the rest of the match", async () => {
    const { namespace, released, current, seat, stored } = await lobby();
    await released.client.allocate(seat);
    for (const [maker, taker] of [
      [released, current],
      [current, released],
    ]) {
      const call = { idempotencyKey: `from-${maker.port}`, callId: 'call' };
      await maker.client.allocate(seat, call);
      await expect.poll(() => taker.client.hasGrant({ namespace, ...call })).toBe(true);
      expect([await taker.client.giveBack({ namespace, ...call }), await stored()]).toEqual([
        'GIVEN_BACK',
        ['Allocated', 1],
      ]);
    }
  });
});

besideRelease('6b85daf', (lobby, stage, program) => {
  it('is used as a cluster of a set, with one server for a key', async () => {
    const { namespace, request, allocated } = await stage.fleet(2);
    const released = await stage.replica({ main: program(), env: { CLUSTER_NAME: 'old' } });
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

  it('it leaves a duplicate standing that was answered as a first call, and can withdraw it', async () => {
    const { namespace, released, seat, stored } = await lobby();
    const link = await slowLink(stage.cluster, { lagMs: 3000 });
    onTestFinished(link.stop);
    const behind = await stage.replica({ apiPort: link.port });
    const named = { namespace, idempotencyKey: 'twice' };
    const giveBacks = () => released.metric('usher_give_backs_total');
    const before = await giveBacks();
    await released.client.allocate(seat, { idempotencyKey: 'twice' });
    await behind.client.allocate(seat, { idempotencyKey: 'twice', isFirst: true, callId: 'proxy' });
    await until('its attempt to give the duplicate back', async () => (await giveBacks()) > before);
    expect(await stored()).toEqual(['Allocated', 2]);
    await released.client.giveBack({ ...named, callId: 'proxy' });
    expect(await stored()).toEqual(['Allocated', 1]);
  });

  it('its grants can be confirmed and released, and its empty server is shut down', async () => {
    const { namespace, released, current, seat, stored } = await lobby();
    const named = { namespace, idempotencyKey: 'old' };
    await released.client.allocate(seat, { idempotencyKey: 'old', confirmWithinMs: 60_000 });
    expect((await current.client.getGrant(named)).state).toBe('PENDING');
    await current.client.confirm(named);
    expect((await released.client.getGrant(named)).state).toBe('CONFIRMED');
    expect([(await current.client.release(named)).outcome, await stored()]).toEqual(['SHUT_DOWN', ['Shutdown', 0]]);
  });

  it.for([
    ['asks for keepServer, and it releases the last grant', 'current', 'released'],
    ['releases the last grant, after it was asked for keepServer', 'released', 'current'],
  ])('the server stays if this build %s', async ([, keeper, last]) => {
    const { namespace, seat, stored, ...replicas } = await lobby();
    for (const idempotencyKey of ['kept', 'last']) await replicas.released.client.allocate(seat, { idempotencyKey });
    await replicas[keeper].client.release({ namespace, idempotencyKey: 'kept', keepServer: true });
    const { outcome } = await replicas[last].client.release({ namespace, idempotencyKey: 'last' });
    expect([outcome, await stored()]).toEqual(['RETURNED', ['Allocated', 0]]);
  });

  it('it ends no match that this build opened, and its writes lose nothing that the guard needs', async () => {
    for (const [last, outcome] of [
      ['released', 'RETURNED'],
      ['current', 'SHUT_DOWN'],
    ]) {
      const { namespace, seat, ...replicas } = await lobby();
      await replicas.current.client.allocate(seat, { idempotencyKey: 'new', confirmWithinMs: 60_000 });
      await replicas.released.client.confirm({ namespace, idempotencyKey: 'new' });
      expect((await replicas[last].client.release({ namespace, idempotencyKey: 'new' })).outcome).toBe(outcome);
    }
  });
});
