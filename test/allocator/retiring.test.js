// Shared servers: when one stops taking players, and how many keys it holds.
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { annotationsOf } from '../../dist/ledger/annotations.js';
import { decodeFleet, decodeServerSet } from '../../dist/store/kubernetes/fleet-json.js';
import { seatRequest, seats } from '../support/fleet.js';
import { callOf, grantCallOf } from '../support/in-memory.js';
import { times } from '../support/processes.js';
import { finished, outcomes, stage, tick } from '../support/scripted-store.js';

const list = (...values) => ({ values, capacity: 1000 });
const LOBBY = { ...seats(2000), lists: { players: list(), expected: list() } };
const OLD = {
  ...LOBBY,
  name: 'old',
  state: 'Allocated',
  node: 'a',
  labels: { room: 'guild', 'agones.dev/gameserverset': 'v1' },
};
const FRESH = { ...LOBBY, name: 'fresh', node: 'b', labels: { 'agones.dev/gameserverset': 'v2' } };

function rollOut(cluster) {
  const spec = (version) => ({ template: { metadata: { labels: { version } } } });
  const record = (collection, item) => collection.record(`default/${item.name}`, { type: 'changed', item });
  record(cluster.fleets, decodeFleet({ metadata: { namespace: 'default', name: 'arena' }, spec: spec('v2') }));
  for (const name of ['v1', 'v2']) {
    const metadata = { namespace: 'default', name, labels: { 'agones.dev/fleet': 'arena' } };
    record(cluster.serverSets, decodeServerSet({ metadata, spec: spec(name) }));
  }
}

const putNode = (more) => (cluster) =>
  cluster.putNode({ name: 'a', labels: new Map(), ready: true, cordoned: false, ...more });

beforeEach(() => vi.useFakeTimers({ now: 1e12 }));
afterEach(() => vi.useRealTimers());

describe.each([
  ['on a cordoned Node', putNode({ cordoned: true })],
  ['on a Node that is about to go', putNode({ taintKeys: ['spot'] })],
  ['of an old build', rollOut],
])('a lobby %s', (_where, retire) => {
  async function scene(servers = [{ ...OLD, lists: { players: list('ann') } }, FRESH]) {
    const parts = await stage(servers, { leavingTaints: ['spot'] });
    retire(parts.cluster);
    await tick();
    const join = async (json, options) =>
      (await outcomes([parts.allocate(json, { prefersNewest: true, ...options })]))[0];
    return { ...parts, join };
  }

  it('gets no more players while its step has another server, as a dry run and a survey say too', async () => {
    const { allocator, join } = await scene();
    const match = callOf(seatRequest(), { prefersNewest: true });
    expect((await allocator.dryRun(match)).match.server.name).toBe('fresh');
    expect((await allocator.survey({ ...grantCallOf('key'), match })).firstMatch).toBe(1);
    expect([await join(seatRequest()), await join(seatRequest())]).toEqual(['fresh', 'fresh']);
  });

  it('is used when there is no other', async () => {
    expect(await (await scene([OLD])).join(seatRequest())).toBe('old');
  });

  it.each([
    ["the room's code", { matchLabels: { room: 'guild' } }],
    ["a player's name", { lists: { players: { containsValue: 'ann' } } }],
  ])('still lets in a friend who has %s', async (_what, selector) => {
    const { join } = await scene();
    expect(await join({ gameServerSelectors: [{ ...selector, gameServerState: 'ALLOCATED' }, {}] })).toBe('old');
  });

  it('is not taken because another cluster allows only the first selector for now', async () => {
    const { join } = await scene();
    expect(await join(seatRequest(), { maxSelectors: 1 })).toBe('NO_CAPACITY');
  });
});

describe('a closed server', () => {
  it('matches no selector until it is opened again, and its keys still hold', async () => {
    const { allocator, allocate } = await stage([OLD, FRESH]);
    const close = async (target, isClosed) =>
      (await finished([allocator.closeServers({ namespace: 'default', target, isClosed }, grantCallOf())]))[0];
    const friend = (idempotencyKey) =>
      allocate(
        { gameServerSelectors: [{ matchLabels: { room: 'guild' }, gameServerState: 'ALLOCATED' }] },
        { idempotencyKey },
      );
    await finished([friend('first')]);
    expect([await close({ node: 'a' }, true), await close({ server: 'none' }, true)]).toEqual([['old'], []]);
    expect(await finished([friend('first'), friend('second')])).toMatchObject([
      { name: 'old' },
      { message: expect.stringContaining('1 closed') },
    ]);
    await close({ server: 'old' }, false);
    expect(await outcomes([friend('second')])).toEqual(['old']);
  });
});

describe('a shard', () => {
  const player = (index) => `${index}`.padStart(36, 'p');
  const seat = (index) =>
    seatRequest({ lists: { players: { addValues: [player(index)] }, expected: { addValues: [player(index)] } } });

  it('leaves room for its keys to be repeated and confirmed, beside large annotations', async () => {
    const pad = 'x'.repeat(230 * 1024);
    const { cluster, allocator, allocate } = await stage([{ ...OLD, annotations: { pad } }]);
    const join = (index, callId) =>
      allocate(seat(index), { idempotencyKey: `ticket-${index}`, callId, originId: callId });
    const { length } = (await outcomes(times(250, (index) => join(index, 'first')))).filter((name) => name === 'old');
    for (const callId of times(4, String)) await finished(times(length, (index) => join(index, `repeat-${callId}`)));
    await finished(times(length, (index) => allocator.confirm(grantCallOf(`ticket-${index}`))));
    const bytes =
      pad.length +
      Object.entries(annotationsOf(cluster.get('old').ledger))
        .flat()
        .join('').length;
    expect([length > 20, bytes < 255 * 1024]).toEqual([true, true]);
  });

  it('keeps the keys of 1,000 players, is no match for one more, and gives every seat back', async () => {
    const roomy = { ...OLD, lists: { players: { values: [], capacity: 2000 }, expected: list() } };
    const { cluster, allocator, allocate } = await stage([roomy, FRESH]);
    const options = (index) => ({
      idempotencyKey: `ticket-${index}`,
      isFirst: true,
      callId: `call-${index}`,
      confirmWithinMs: 60_000,
      confirmList: 'expected',
    });
    for (let first = 0; first < 1000; first += 100) {
      await finished(times(100, (index) => allocate(seat(first + index), options(first + index))));
      cluster.put({ ...cluster.get('old'), lists: new Map(cluster.get('old').lists).set('expected', list()) });
    }
    const bytes = Object.values(annotationsOf(cluster.get('old').ledger)).join('').length;
    expect([cluster.get('old').ledger.keyed.length, bytes < 256 * 1024]).toEqual([1000, true]);
    expect(await outcomes([allocate(seat(1000), options(1000))])).toEqual(['fresh']);
    await finished(
      times(1000, (index) => allocator.release(grantCallOf(`ticket-${index}`), false)),
      10_000,
    );
    const { counters, lists } = cluster.get('old');
    expect([counters.get('players').count, lists.get('players').values]).toEqual([0n, []]);
  });
});
