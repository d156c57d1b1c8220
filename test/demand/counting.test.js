import { describe, expect, it } from 'vitest';
import { attribute } from '../../dist/demand/attribution.js';
import { CallCounter } from '../../dist/demand/call-counter.js';
import { ClusterDemand } from '../../dist/demand/cluster-demand.js';
import { hashKey } from '../../dist/ledger/hash.js';
import { newServerLike } from '../../dist/model/fleet.js';
import { UsherError } from '../../dist/protocol/errors.js';
import { request, seats, seeded, server } from '../support/fleet.js';
import { times } from '../support/processes.js';

const named = (name, more, labels) => ({ matchLabels: { 'agones.dev/fleet': name, ...labels }, ...more });
const OPEN_MATCH = { gameServerState: 'ALLOCATED' };
const players = (amount) => ({ counters: { players: { action: 'Increment', amount } } });
const serverOf = (name, labels = { game: 'duel' }, state = 'Ready') =>
  server({
    name: 'gs',
    state,
    labels: { ...labels, 'agones.dev/fleet': name },
    ...seats(100),
    lists: { ids: { values: [], capacity: 10 } },
  });
const fleet = (name, more = {}, labels = undefined) => [
  name,
  {
    name,
    isSized: true,
    isFull: false,
    isStalled: false,
    hasTemplate: true,
    newServer: newServerLike(serverOf(name, labels)),
    ...more,
  },
];
const cluster = (name, ...fleets) => ({
  cluster: name,
  name,
  rank: 0,
  namespace: 'default',
  isOwn: name === 'here',
  fleets: new Map([['default', new Map(fleets)]]),
});

describe('an unserved call counts', () => {
  const HERE = cluster(
    'here',
    fleet('blue'),
    fleet('green'),
    fleet('full', { isFull: true }, {}),
    fleet('stalled', { isStalled: true }, {}),
    fleet('fixed', { isSized: false }),
    fleet('idle', { hasIdle: true }, {}),
    fleet('unread', { hasTemplate: false }, {}),
    fleet('unread-idle', { hasTemplate: false, hasIdle: true }, {}),
  );
  function counted(gameServerSelectors, { options = {}, id = 0, isSoldOut = true, ...actions }, route) {
    const wish = { request: request({ gameServerSelectors, ...actions }), options };
    const found = attribute(wish, { destinations: [HERE], isPool: true, ...route }, { id, isSoldOut });
    return found ? `${found.destination.name} ${found.fleet.split('/')[1]} ${found.share}` : '';
  }
  const LOADED = { 'agones.dev/sdk-loaded': 'yes' };
  const roomFor = (minAvailable) => ({ ...OPEN_MATCH, lists: { ids: { minAvailable } } });

  it.each([
    ['for the Fleet that it names first', [named('blue'), named('green')], {}, 'here blue 1'],
    ['for a name that is not known yet', [named('new'), named('fixed')], {}, 'here new 1'],
    [
      'for a later Fleet if Usher can grow only that',
      ['gone', 'fixed', 'full', 'green'].map((each) => named(each)),
      {},
      'here green 1',
    ],
    ['for the next Fleet while its first starts nothing', [named('stalled'), named('blue')], {}, 'here blue 1'],
    ['but not if it was served', [named('stalled'), named('blue')], { isSoldOut: false }, 'here stalled 1'],
    ['for a full Fleet if there is no other', [named('fixed'), named('full')], {}, 'here full 1'],
    ['for one of the Fleets that it matches', [{ matchLabels: { game: 'duel', ...LOADED } }], {}, 'here blue 1'],
    ['and another call for another', [{ matchLabels: { game: 'duel' } }], { id: 1 }, 'here green 1'],
    ['for nothing without a match', [{ matchLabels: { game: 'race' } }, { counters: { rooms: {} } }], {}, ''],
    ['for nothing if the template is of another build', [named('blue', {}, { game: 'race' })], {}, ''],
    [
      'for nothing if no new server has room',
      [named('blue', { counters: { players: { minAvailable: 101 } } })],
      {},
      '',
    ],
    ['or would clip a strict call', [named('blue')], { ...players(101), options: { strict: true } }, ''],
    ['for nothing if it opens no server', [named('blue', OPEN_MATCH)], players(2), ''],
    ['beside idle servers, if a new one would do', [named('idle')], {}, 'here idle 1'],
    ["but not by a game's label that those lack", [named('idle', {}, LOADED)], {}, ''],
    ['or by a Node', [named('idle')], { options: { nodeSelector: [] } }, ''],
    ['or in an outage', [named('idle')], { isSoldOut: false }, ''],
    ['for a named Fleet whose template is unknown', [named('unread', {}, { build: '2' })], {}, 'here unread 1'],
    ['unless that has idle servers', [named('unread-idle', {}, { build: '2' })], {}, ''],
    ['as its share of a counter', [OPEN_MATCH, named('blue')], players(2), 'here blue 0.02'],
    ['as a whole server if two would not fit', [OPEN_MATCH, named('blue')], players(51), 'here blue 1'],
    [
      'as its largest share',
      [OPEN_MATCH, named('blue')],
      { ...players(2), lists: { ids: { addValues: ['a', 'b'] } } },
      'here blue 0.2',
    ],
    [
      'by the capacity that it sets',
      [OPEN_MATCH, named('blue')],
      { counters: { players: { action: 'Increment', amount: 2, capacity: 4 } } },
      'here blue 0.5',
    ],
    ['by the room that it asks for, if the game adds the players', [roomFor(2), named('blue')], {}, 'here blue 0.2'],
    [
      'by the most players that it would join',
      [{ ...OPEN_MATCH, counters: { players: { maxCount: 3 } } }, named('blue')],
      players(1),
      'here blue 0.25',
    ],
    [
      'as its share, if it joins by a label that the game sets',
      [named('blue', OPEN_MATCH, LOADED), named('blue')],
      players(2),
      'here blue 0.02',
    ],
    [
      'as a whole server if only that label limits it',
      [named('blue', OPEN_MATCH, LOADED), named('blue')],
      {},
      'here blue 1',
    ],
    ['as a whole server if it tries no match first', [named('blue')], players(2), 'here blue 1'],
    ['or none that it would open', [named('green', OPEN_MATCH), named('blue')], players(2), 'here blue 1'],
    ['or if the capacity is not known', [OPEN_MATCH, named('new')], players(2), 'here new 1'],
  ])('%s', (_name, selectors, more, wanted) => {
    expect(counted(selectors, more)).toBe(wanted);
  });

  it('in one cluster: the first that can grow for it', () => {
    const there = cluster('there', fleet('full'), fleet('blue'));
    const over = (selectors, destinations, isPool = true) => counted(selectors, {}, { destinations, isPool });
    expect(over([named('blue')], [there, HERE])).toBe('there blue 1');
    expect(over([named('green')], [there, HERE])).toBe('here green 1');
    expect(over([named('full')], [HERE, there])).toBe('there full 1');
    expect(over([named('green'), named('blue')], [there, HERE])).toBe('here green 1');
    expect(over([named('green'), named('blue')], [there, HERE], false)).toBe('there blue 1');
  });
});

describe('a served call counts', () => {
  const CLUSTERS = [
    ['metal', 0],
    ['spare', 0],
    ['cloud', 1],
  ];

  it.each([
    ['not where it got what it wanted', [named('blue')], 'metal blue', []],
    ['nor in an equal of that cluster', [named('blue')], 'spare blue', []],
    ['in the cluster that ranks first', [named('blue')], 'cloud blue', ['metal default/blue']],
    [
      'for the Fleet that it would rather have had',
      [named('blue'), named('green')],
      'metal green',
      ['metal default/blue'],
    ],
    [
      'not if it joined the match that it looked for first',
      [named('green', OPEN_MATCH), named('blue')],
      'cloud green',
      [],
    ],
  ])('%s', (_name, gameServerSelectors, got, expected) => {
    const counts = [];
    const destinations = CLUSTERS.map(([name, rank]) => ({
      ...cluster(name, fleet('blue'), fleet('green')),
      rank,
      cluster: { count: (count) => counts.push(`${name} ${count.fleet}`) },
    }));
    const [name, fleetName] = got.split(' ');
    const call = { request: request({ gameServerSelectors }), options: {} };
    const end = new CallCounter(() => 0, Math.random).begin(call, () => ({ destinations, isPool: true }));
    end({ cluster: name, fleet: fleetName, server: serverOf(fleetName) });
    expect(counts).toEqual(expected);
  });
});

describe('the demand on a cluster', () => {
  const NO_RIGHTS = { all: () => [], get: () => undefined, isCurrent: () => false };
  const known = (...all) => ({
    all: () => all,
    get: (id) => all.find(({ name }) => id === `default/${name}`),
    isCurrent: () => true,
  });
  const annotated = (name, more) => ({
    namespace: 'default',
    name,
    hasMaximum: true,
    newServer: newServerLike(serverOf(name)),
    ...more,
  });
  const SOLD_OUT = new UsherError('NO_CAPACITY', '');
  const GRANTED = { cluster: '', fleet: 'arena', server: serverOf('arena') };
  const ARENA = {
    namespace: 'default',
    name: 'arena',
    replicas: 0,
    inUse: 0,
    minReplicas: 0,
    maxReplicas: 9000,
    risk: 0.0001,
  };
  const keyed = (index, more) => ({ idempotencyKey: `match-${index}`, ...more });

  function replicas(count, fleets = known(annotated('arena'))) {
    const clock = { time: 0 };
    const [random, granted] = [seeded(1), new Set()];
    const counted = [];
    const servers = { fleets: () => counted, hasGrantFor: (_namespace, keyHash) => granted.has(keyHash) };
    const start = (replica, begun = clock.time) => {
      const now = () => clock.time - begun;
      const [counter, demand] = [new CallCounter(now, random), new ClusterDemand({ replica, now, fleets, servers })];
      const own = { cluster: demand, name: '', rank: 0, namespace: 'default', isOwn: true };
      const route = () => ({ destinations: [{ ...own, fleets: demand.directory }] });
      return Object.assign(demand, {
        call: (options = {}, wanted = { gameServerSelectors: [named('arena')] }) =>
          counter.begin({ request: request(wanted), options }, route),
        takeStock: () => demand.hear({ replica, calls: [], waiting: counter.waiting().get(demand) ?? [] }, true),
        figures: () => (demand.sizeOf(ARENA, true), demand.sized().find(({ name }) => name === 'arena').demand),
      });
    };
    const all = times(count, (index) => start(`replica-${index}`));
    const tick = (seconds = 1, each = () => {}, senders = all) => {
      for (let second = 0; second < seconds; second++) {
        each(second);
        clock.time++;
        for (const sender of senders) sender.takeStock();
        for (const sender of senders) for (const other of all) if (other !== sender) other.hearReplica(sender.report());
        for (const replica of all) replica.settle();
      }
    };
    /** A Ready server is allocated. */
    const take = (key, states = ['Ready', 'Allocated']) => {
      const entry = { fleet: 'arena' };
      for (const state of states) for (const each of all) each.saw(entry, serverOf('arena', {}, state), false);
      if (key) granted.add(hashKey(key));
    };
    return { all, tick, take, clock, start, counted };
  }

  it('counts a key once, wherever and however often it is refused, and then granted', () => {
    const [once, often] = [replicas(3), replicas(3)];
    once.take();
    once.tick(3);
    for (const index of times(30, Number)) often.all[index % 3].call(keyed(0))(SOLD_OUT);
    often.tick();
    expect(often.all[2].figures().waiting).toBe(1);
    often.take('match-0');
    often.tick(2);
    expect(often.all[2].figures()).toMatchObject({
      waiting: 0,
      perSecond: expect.closeTo(once.all[2].figures().perSecond, 4),
    });
  });

  it('counts no call that took no server, and none that a new server would not mend', () => {
    const { all, tick } = replicas(1);
    const outcomes = [
      GRANTED,
      { isRepeat: true },
      ...['INVALID_ARGUMENT', 'ABORTED'].map((code) => new UsherError(code, '')),
    ];
    for (const [index, outcome] of [...outcomes, new UsherError('UNAVAILABLE', '', { retryAfterMs: 1 })].entries())
      all[0].call(keyed(index))(outcome);
    tick();
    expect(all[0].figures()).toMatchObject({ perSecond: 0, size: 0 });
  });

  it('covers the calls that wait on every replica, until they end or their replica has gone', () => {
    const { all, tick } = replicas(3);
    const ends = times(30, (index) => all[index % 3].call({ waitMs: 1 }));
    tick();
    expect(all.map((each) => each.figures())).toMatchObject(times(3, () => ({ waiting: 30, size: 30 })));
    ends[1](GRANTED);
    tick();
    expect(all[0].figures().waiting).toBe(29);
    tick(5, undefined, all.slice(0, 2));
    expect(all[0].figures().waiting).toBe(19);
  });

  it.each([5, 30])('covers keys that ask every %i s for as long as they do', (seconds) => {
    const { all, tick } = replicas(3);
    const seen = new Set();
    tick(400, (second) => {
      if (second % seconds === 0)
        for (const index of times(30, Number)) all[(index + second) % 3].call(keyed(index))(SOLD_OUT);
      if (second > 2 * seconds) seen.add(all[0].figures().waiting);
    });
    tick(70);
    expect([...seen, all[0].figures().waiting]).toEqual([30, 0]);
  });

  it('adds ten servers at most for refusals without a key, and keeps one for their next spell', () => {
    const { all, tick } = replicas(3);
    tick(10, (second) => times(10, () => all[second % 3].call()(SOLD_OUT)));
    expect(all[0].figures().size).toBe(10);
    tick(300);
    expect(all[0].figures().size).toBe(1);
  });

  it('takes one burst for no rate, and bursts that come again for one', () => {
    const { all, tick } = replicas(1);
    const burst = (round) => times(200, (index) => all[0].call(keyed(`${round}-${index % 100}`))(SOLD_OUT));
    burst(0);
    tick(2);
    expect(all[0].figures().size).toBeLessThan(130);
    tick(300, (second) => second % 20 === 19 && burst(second));
    expect(all[0].figures().perSecond).toBeGreaterThan(4);
  });

  it('multiplies no callers who make a new key for each try, and covers a burst of keys that ask once', () => {
    const { all, tick } = replicas(3);
    const ask = (round) => times(100, (index) => all[index % 3].call(keyed(`${round}-${index}`))(SOLD_OUT));
    ask('first');
    tick(2);
    expect(all[0].figures()).toMatchObject({ waiting: 100, size: 101 });
    tick(120, ask);
    expect(all[0].figures().size).toBeLessThanOrEqual(210);
  });

  it('keeps servers for the next round once there have been three, and lets them go when rounds stop', () => {
    const { all, tick, take } = replicas(1);
    const sizes = times(3, () => (times(100, () => take()), tick(180), all[0].figures().size));
    tick(900);
    expect([...sizes, all[0].figures().size].map((size) => size >= 100)).toEqual([false, false, true, false]);
  });

  it('counts a server that is Reserved on its way, and needs fewer where games are used again', () => {
    const sizeAfter = (...states) => {
      const { all, tick, take } = replicas(1);
      tick(600, () => times(5, () => take(undefined, states)));
      return all[0].figures().size;
    };
    const usedOnce = sizeAfter('Ready', 'Allocated');
    expect(sizeAfter('Ready', 'Reserved', 'Allocated')).toBe(usedOnce);
    expect(sizeAfter('Ready', 'Allocated', 'RequestReady', 'Ready')).toBeLessThan(usedOnce / 3);
  });

  describe('with a Fleet to fall back on', () => {
    function scene(callers, maxReplicas) {
      const { all, tick, counted } = replicas(1, known(annotated('arena'), annotated('cloud')));
      const gameServerSelectors = [named('arena'), named('cloud')];
      times(callers, (index) => all[0].call(keyed(index, { waitMs: 1 }), { gameServerSelectors }));
      const sync = () => (
        all[0].sizeOf({ ...ARENA, maxReplicas }, true),
        all[0].sizeOf({ ...ARENA, name: 'cloud' }, true)
      );
      return { replica: all[0], counted, cloudAfter: (seconds) => (tick(seconds, (at) => at % 5 || sync()), sync()) };
    }

    it('grows that for the callers whom the first has no room for', () => {
      const { cloudAfter } = scene(500, 10);
      expect(times(3, () => cloudAfter(10) >= 500)).toEqual([true, true, true]);
    });

    it('grows that while the first starts no server, and no longer', () => {
      const { replica, counted, cloudAfter } = scene(50, 9000);
      const entry = { fleet: 'arena' };
      counted.push({ namespace: 'default', fleet: 'arena', states: new Map([['Starting', 50]]) });
      replica.saw(entry, serverOf('arena', {}, 'Starting'), false);
      expect([cloudAfter(80), cloudAfter(20)]).toEqual([0, 50]);
      replica.saw(entry, serverOf('arena'), false);
      expect(cloudAfter(10)).toBe(0);
    });
  });

  it('takes no few slow starts for the start-up time of a busy Fleet', () => {
    const { all, clock } = replicas(1);
    const changes = times(1200, (index) => {
      const entry = { fleet: 'arena' };
      return [
        [index / 2, entry, 'Starting'],
        [Math.min(index / 2 + (index % 20 === 0 ? 300 : 10), 610), entry, 'Ready'],
      ];
    });
    for (const [time, entry, state] of changes.flat().sort(([a], [b]) => a - b)) {
      clock.time = time;
      all[0].saw(entry, serverOf('arena', {}, state), false);
    }
    expect(all[0].figures().startUpSeconds).toBe(10);
  });

  it('lets calls share a server only within one room', () => {
    const { all, tick } = replicas(1);
    const room = (code) => ({
      gameServerSelectors: [named('arena', OPEN_MATCH, { code }), named('arena')],
      metadata: { labels: { code } },
      ...players(1),
    });
    times(240, (index) => all[0].call(keyed(index, { waitMs: 1 }), room(`r${index % 60}`)));
    tick();
    expect(all[0].figures().waiting).toBe(60);
  });

  it('has one count for a call, however many Fleets it matches', () => {
    const { all, tick } = replicas(1, known(...times(200, (index) => annotated(`fleet-${index}`))));
    times(2000, (index) => all[0].call(keyed(index, { waitMs: 1 }), {}));
    tick();
    const { waiting } = all[0].report();
    expect([waiting.length, new Set(waiting.map(({ fleet }) => fleet)).size]).toEqual([2000, 200]);
  });

  it("gives the controller's repeats the answer of their sync, and takes one step down", () => {
    const { all, tick, take, clock } = replicas(1);
    tick(600, (second) => (take(), second % 30 === 0 && all[0].figures()));
    const sizes = [0, 0.2, 0.2, 0.2, 0.2, 0.2, 3].map((later, at) => {
      clock.time += later;
      return all[0].sizeOf({ ...ARENA, replicas: at % 2 ? 1000 : 0 }, true);
    });
    expect(sizes[0]).toBeGreaterThan(80);
    expect(sizes.at(-1)).toBeGreaterThan(sizes[0] - 5);
    const last = all[0].sizeOf({ ...ARENA, replicas: 1000 }, true);
    expect(all[0].sizeOf({ ...ARENA, replicas: last }, true)).toBe(last);
  });

  it('keeps a known Fleet, and bounded memory, through a flood of made-up names', () => {
    const { all, tick } = replicas(1, NO_RIGHTS);
    const [replica] = all;
    replica.figures();
    replica.call(keyed('own'))(SOLD_OUT);
    tick();
    for (const index of times(25_000, Number))
      replica.call(keyed(index), { gameServerSelectors: [named(`junk-${index}`)] })(SOLD_OUT);
    expect(replica.report().calls.length).toBeLessThanOrEqual(10_000);
    tick(20);
    const sizeOf = (name) => replica.sizeOf({ ...ARENA, name }, true);
    expect(['arena', 'junk-100'].map((name) => sizeOf(name) > 0)).toEqual([true, false]);
  });

  it('learns how long servers take to start, takes a stall for one slow start, and tells a new replica', () => {
    const { all, tick, take, clock, start } = replicas(1);
    const [old] = all;
    const saw = (entry, state, isListed = false) => old.saw(entry, serverOf('arena', {}, state), isListed);
    const startUp = (seconds, count = 1, isListed = false) => {
      const entries = times(count, () => ({ fleet: 'arena' }));
      for (const entry of entries) saw(entry, 'Starting', isListed);
      clock.time += seconds;
      for (const entry of entries) for (const state of ['Scheduled', 'Ready']) saw(entry, state);
      return entries[0];
    };
    startUp(3, 1, true);
    expect(old.figures().startUpSeconds).toBe(30);
    const [reused] = [70, 90, 90, 60, 60].map((seconds) => startUp(seconds));
    startUp(480, 100);
    // A game that is used again has not started again.
    saw(reused, 'Allocated');
    clock.time += 500;
    saw(reused, 'Ready');
    tick(600, () => take());
    const { perSecond, size, startUpSeconds } = old.figures();
    expect(startUpSeconds).toBe(90);

    tick();
    all.push(start('fresh'));
    tick();
    expect(all[1].figures()).toMatchObject({
      startUpSeconds,
      perSecond: expect.closeTo(perSecond, 0),
      size: expect.closeTo(size, -1.5),
    });
  });

  it("knows an empty Fleet by its last servers' labels", () => {
    const { all, tick } = replicas(1, NO_RIGHTS);
    all[0].saw({ fleet: 'arena' }, serverOf('arena'), true);
    all[0].call({ waitMs: 1 }, { gameServerSelectors: [{ matchLabels: { game: 'duel' } }] });
    tick();
    expect(all[0].figures().waiting).toBe(1);
  });

  it("holds a Fleet at its own size, and not at the servers that a rollout's surge has made", () => {
    const [replica] = replicas(1, known(annotated('arena', { replicas: 40 }))).all;
    expect(replica.sizeOf({ ...ARENA, replicas: 50 }, false)).toBe(40);
  });

  it('tells what is wanted beyond the maximum, and which Fleets it is no longer asked about', () => {
    const { all, tick } = replicas(
      2,
      known(annotated('arena'), annotated('lost'), annotated('plain', { hasMaximum: false })),
    );
    times(30, () => all[0].call({ waitMs: 1 }));
    tick(100, (second) => second % 5 === 0 && all[0].sizeOf({ ...ARENA, maxReplicas: 20 }, true));
    expect(all[1].sized()).toMatchObject([{ wanted: 30, maxReplicas: 20 }]);
    expect(all[1].missedSyncs()).toMatchObject([
      { name: 'arena', missed: 1 },
      { name: 'lost', missed: 10 },
    ]);
  });
});
