// Endings on a real API server that keeps no managedFields, with the chart's rights.
import { beforeAll, describe, expect, it } from 'vitest';
import { fleetsPath } from '../../dist/store/kubernetes/fleet-json.js';
import { serversPath } from '../../dist/store/kubernetes/game-server-json.js';
import { seatRequest, seats } from '../support/fleet.js';
import { addFleetCrds, addFleetObject } from '../support/fleet-objects.js';
import { tlsFiles } from '../support/pki.js';
import { times, until, writeFiles } from '../support/processes.js';
import { settle, usher } from '../support/replica.js';
import { useOwnControlPlane } from '../support/scene.js';

const QUICK = { env: { QUIET_TIME: '2s' } };
const counting = (players) => ({ status: { counters: { players: { count: players } } } });

describe('a server on a cluster without managedFields', () => {
  const stage = useOwnControlPlane();
  beforeAll(() => addFleetCrds(stage.cluster));

  async function scene(count, extra = seats(10)) {
    const { namespace, request } = await stage.fleet(count, extra);
    const patch = (name, change) => stage.cluster.patchServer(namespace, name, change);
    for (const name of times(count, (index) => `gs-${index}`)) await patch(name, { metadata: { managedFields: [{}] } });
    const states = async () => (await stage.cluster.servers(namespace)).map(({ status }) => status.state);
    return { namespace, request, patch, states };
  }

  it("is reclaimed by its Fleet's annotations, which usher servers, the metrics and an Event show", async () => {
    const { namespace, request, patch, states } = await scene(3);
    await addFleetObject(stage.cluster, namespace, { name: 'arena' }, {});
    const annotate = (annotations) =>
      stage.cluster.must('PATCH', `${fleetsPath(namespace)}/arena`, { metadata: { annotations } });
    const replica = await stage.replica(QUICK);
    const env = { USHER_ADDRESS: replica.address, USHER_TLS_DIR: writeFiles(tlsFiles(replica.tls)) };
    const table = async () => (await usher(['servers', '-n', namespace], { env })).stdout;
    const metric = (name) => replica.metric(`usher_${name}`, `"${namespace}"`, 'fleet="arena"');
    await replica.grpc(request);
    await replica.grpc(request);

    await annotate({ 'usher.dev/players': 'player', 'usher.dev/empty-for': '1h' });
    await expect.poll(() => metric('badly_annotated_servers')).toBe(3);
    await expect
      .poll(() => replica.logs().filter(({ annotation }) => annotation))
      .toMatchObject([{ annotation: 'usher.dev/players', fleet: 'arena', cause: expect.stringContaining('"player"') }]);
    await annotate({ 'usher.dev/players': 'players' });
    await expect.poll(() => metric('never_counting_servers')).toBe(2);
    expect(await table()).toMatch(/EMPTY +ENDS +BUILD\n.* \d+s +no: never_counted/);
    await patch('gs-0', counting(4));
    await expect.poll(table).toMatch(/gs-1 .* \d+s +in 59m/);
    expect([await metric('empty_servers'), await metric('never_counting_servers')]).toEqual([1, 0]);

    await annotate({ 'usher.dev/empty-for': '1s' });
    await expect.poll(states, { timeout: 15_000 }).toEqual(['Allocated', 'Shutdown', 'Ready']);
    const events = async () => (await stage.cluster.must('GET', `/api/v1/namespaces/${namespace}/events`)).items;
    const event = await until('its Event', async () => (await events()).find(({ reason }) => reason === 'Reclaimed'));
    expect([event.involvedObject.name, await metric('reclaimed_servers_total')]).toEqual(['gs-1', 1]);
  });

  it('ends after a release only if its game has written nothing, as a replica that saw none of it can tell', async () => {
    const { namespace, request, patch, states } = await scene(2);
    const first = await stage.replica(QUICK);
    const seat = { ...request, counters: seatRequest().counters };
    for (const idempotencyKey of ['played', 'unused']) await first.client.allocate(seat, { idempotencyKey });
    await first.stop();
    for (const players of [2, 1]) await patch('gs-0', counting(players));
    await patch('gs-1', { metadata: { labels: { 'agones.dev/sdk-map': 'dust' } } });
    const { client } = await stage.replica(QUICK);
    const release = (idempotencyKey) => client.release({ namespace, idempotencyKey });
    expect([await release('played'), await release('unused')]).toEqual([
      { outcome: 'RETURNED', gameServerName: 'gs-0', kept: [expect.stringContaining('not_counted')] },
      { outcome: 'RETURNED', gameServerName: 'gs-1', kept: [], endsAt: expect.stringMatching(/^20.*Z$/) },
    ]);
    await expect.poll(states, { timeout: 15_000 }).toEqual(['Allocated', 'Shutdown']);
  });

  it('loses its keys if it was reused while no replica was watching, or is a copy of another', async () => {
    const { namespace, request, patch } = await scene(2);
    const first = await stage.replica();
    for (const idempotencyKey of ['reused', 'copied']) await first.client.allocate(request, { idempotencyKey });
    await first.stop();
    await patch('gs-0', { status: { state: 'Ready' } });
    await patch('gs-0', {
      metadata: { annotations: { 'agones.dev/last-allocated': 'later' } },
      status: { state: 'Allocated' },
    });
    const { metadata, ...saved } = await stage.cluster.server(namespace, 'gs-1');
    await stage.cluster.must('DELETE', serversPath(namespace, 'gs-1'));
    await stage.cluster.must('POST', serversPath(namespace), {
      ...saved,
      metadata: { name: 'gs-1', annotations: metadata.annotations },
    });
    const { client } = await stage.replica();
    const lookUps = ['reused', 'copied'].map((idempotencyKey) =>
      settle(client.getGrant({ namespace, idempotencyKey })),
    );
    expect(await Promise.all(lookUps)).toMatchObject([{ code: 'NOT_FOUND' }, { code: 'NOT_FOUND' }]);
  });

  it('is closed and opened again by usher close, by its name or by its Node', async () => {
    const { namespace, request } = await scene(2);
    const replica = await stage.replica();
    const env = { USHER_ADDRESS: replica.address, USHER_TLS_DIR: writeFiles(tlsFiles(replica.tls)) };
    const close = (...args) => usher(['close', '-n', namespace, ...args], { env });
    const marks = async () =>
      (await stage.cluster.servers(namespace)).map(({ metadata }) => metadata.annotations?.['usher.dev/closed']);
    expect(await close('gs-0')).toMatchObject({ code: 0, stdout: 'gs-0 is closed.\n' });
    expect((await close('--node', `${namespace}-1`)).stdout).toMatch(/gs-1 is closed.*kubectl cordon/s);
    expect([await marks(), (await settle(replica.client.allocate(request))).message]).toEqual([
      ['true', 'true'],
      expect.stringContaining('2 closed'),
    ]);
    expect((await replica.client.capacity(namespace)).fleets[0].states).toEqual({ Closed: 2 });
    await close('gs-1', '--undo');
    expect([await marks(), (await replica.client.allocate(request)).gameServerName]).toEqual([
      ['true', undefined],
      'gs-1',
    ]);
    expect([(await close('gs-9')).code, (await close()).code, (await close('gs-0', '--node', 'a')).code]).toEqual([
      2, 1, 1,
    ]);
  });
});
