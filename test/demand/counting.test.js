import { describe, expect, it } from 'vitest';
import { UsherError } from '../../dist/protocol/errors.js';
import { attribute } from '../../dist/demand/attribution.js';
import { CallCounter } from '../../dist/demand/call-counter.js';
import { ClusterDemand } from '../../dist/demand/cluster-demand.js';
import { request, seeded, server } from '../support/fleet.js';
import { times } from '../support/processes.js';

const named = (name, more) => ({ matchLabels: { 'agones.dev/fleet': name }, ...more });
const OPEN_MATCH = { gameServerState: 'ALLOCATED' };

describe('a call counts', () => {
  const fleet = (name, more = {}, labels = { game: 'duel' }) => [
    name,
    {
      name,
      isSized: true,
      isFull: false,
      traits: {
        labels: new Map(Object.entries(labels)),
        counters: new Map([['players', 100]]),
        lists: new Map([['ids', 10]]),
      },
      ...more,
    },
  ];
  const cluster = (name, ...fleets) => ({
    cluster: name,
    namespace: 'default',
    isOwn: name === 'here',
    fleets: new Map([['default', new Map(fleets)]]),
  });
  const HERE = cluster(
    'here',
    fleet('blue'),
    fleet('green'),
    fleet('full', { isFull: true }, {}),
    fleet('fixed', { isSized: false }),
  );
  const players = (amount) => ({ counters: { players: { action: 'Increment', amount } } });
  function counted(gameServerSelectors, actions, destinations = [HERE], isPool = true) {
    const found = attribute(request({ gameServerSelectors, ...actions }), destinations, isPool);
    return Array.from(found?.shares ?? [], ([id, share]) => `${found.cluster} ${id.split('/')[1]} ${share}`).join();
  }

  it.each([
    ['for the Fleet that it names first', [named('blue'), named('green')], {}, 'here blue 1'],
    ['for a name that is not known yet', [named('new'), named('fixed')], {}, 'here new 1'],
    [
      'for a later Fleet if Usher can grow only that',
      [named('gone'), named('fixed'), named('full'), named('green')],
      {},
      'here green 1',
    ],
    ['for a full Fleet if there is no other', [named('fixed'), named('full')], {}, 'here full 1'],
    [
      'in parts, for the Fleets that it matches',
      [{ matchLabels: { game: 'duel', 'agones.dev/sdk-idle': 'yes' } }],
      {},
      'here blue 0.5,here green 0.5',
    ],
    ['for nothing without a match', [{ matchLabels: { game: 'race' } }, { counters: { rooms: {} } }], {}, ''],
    ['for nothing if it opens no server', [named('blue', OPEN_MATCH)], players(2), ''],
    ['as its share of a counter', [OPEN_MATCH, named('blue')], players(2), 'here blue 0.02'],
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
    ['as a whole server if it tries no match first', [named('blue')], players(2), 'here blue 1'],
    ['as a whole server if the capacity is not known', [OPEN_MATCH, named('new')], players(2), 'here new 1'],
  ])('%s', (_name, selectors, actions, wanted) => {
    expect(counted(selectors, actions)).toBe(wanted);
  });

  it('in one cluster: the first that can grow for it', () => {
    const there = cluster('there', fleet('full'), fleet('blue'));
    expect(counted([named('blue')], {}, [there, HERE])).toBe('there blue 1');
    expect(counted([named('green')], {}, [there, HERE])).toBe('here green 1');
    expect(counted([named('full')], {}, [HERE, there])).toBe('there full 1');
    expect(counted([named('green'), named('blue')], {}, [there, HERE])).toBe('here green 1');
    expect(counted([named('green'), named('blue')], {}, [there, HERE], false)).toBe('there blue 1');
  });
});

describe('the demand on a cluster', () => {
  const NO_RIGHTS = { all: () => [], get: () => undefined, isCurrent: () => false };
  const SOLD_OUT = new UsherError('NO_CAPACITY', '');
  const ARENA = { namespace: 'default', name: 'arena', replicas: 0, inUse: 0, minReplicas: 0, maxReplicas: 1000 };

  function replicas(count, fleets = NO_RIGHTS) {
    const clock = { time: 0 };
    const [now, random] = [() => clock.time, seeded(1)];
    const all = times(count, (index) => {
      const [replica, counter] = [`replica-${index}`, new CallCounter(now, random)];
      const demand = new ClusterDemand({ replica, now, fleets });
      const route = () => ({
        destinations: [{ cluster: demand, namespace: 'default', fleets: demand.directory, isOwn: true }],
      });
      return Object.assign(demand, {
        call: (options = {}, selector = named('arena')) =>
          counter.begin({ request: request({ gameServerSelectors: [selector] }), options }, route),
        takeStock: () => demand.hear({ replica, calls: [], waiting: counter.waiting().get(demand) ?? [] }, true),
        figures: () => (demand.sizeOf(ARENA, true), demand.sized()[0].demand),
      });
    });
    const tick = (senders = all) => {
      clock.time++;
      for (const sender of senders) sender.takeStock();
      for (const sender of senders) for (const other of all) if (other !== sender) other.hearReplica(sender.report());
    };
    return { all, tick, clock };
  }

  it('counts a key once, wherever and however often it is refused, and then granted', () => {
    const [once, often] = [replicas(3), replicas(3)];
    for (const { all } of [once, often]) all.forEach((each) => each.figures());
    once.all[0].call({ idempotencyKey: 'a' })(SOLD_OUT);
    for (const index of times(30, Number))
      often.all[index % 3].call({ idempotencyKey: 'a' })(index < 29 ? SOLD_OUT : {});
    for (const { tick } of [once, often]) times(3, () => tick());
    expect(once.all[2].figures().perSecond).toBeGreaterThan(0);
    expect(often.all[2].figures().perSecond).toBeCloseTo(once.all[2].figures().perSecond, 4);
  });

  it('counts neither a repeat nor an invalid call', () => {
    const [replica] = replicas(1).all;
    replica.call({ idempotencyKey: 'a' })({ isRepeat: true });
    replica.call()(new UsherError('INVALID_ARGUMENT', ''));
    expect(replica.figures()).toMatchObject({ perSecond: 0, size: 0 });
  });

  it('covers the calls that wait on every replica, until they end or their replica has gone', () => {
    const { all, tick } = replicas(3);
    const ends = times(9, (index) => all[index % 3].call({ waitMs: 1, idempotencyKey: `match-${index % 8}` }));
    tick();
    expect(all.map((each) => each.figures().waiting)).toEqual([8, 8, 8]);
    ends[1]({});
    tick();
    expect(all[0].figures().waiting).toBe(7);
    times(5, () => tick(all.slice(0, 2)));
    expect(all[0].figures().waiting).toBe(5);
  });

  it('keeps a known Fleet, and bounded memory, through a flood of made-up names', () => {
    const [replica] = replicas(1).all;
    replica.figures();
    replica.call()(SOLD_OUT);
    const before = replica.figures().perSecond;
    for (const index of times(25_000, Number)) replica.call({}, named(`junk-${index}`))(SOLD_OUT);
    expect(replica.figures().perSecond).toBe(before);
    expect(replica.report().calls.length).toBeLessThanOrEqual(10_000);
    const sizeOf = (name) => replica.sizeOf({ ...ARENA, name }, true);
    expect([sizeOf('junk-23000'), sizeOf('junk-24999') > 0]).toEqual([0, true]);
  });

  it('learns how long servers take to start, and passes that on to a new replica', () => {
    const { all, tick, clock } = replicas(2);
    const [old, fresh] = all;
    const saw = (entry, state, isListed = false) => old.saw(entry, server({ name: 'gs', state }), isListed);
    const [quick, slow, listed] = times(3, () => ({ fleet: 'arena' }));
    saw(listed, 'Starting', true);
    for (const entry of [quick, slow, listed]) saw(entry, 'Starting');
    clock.time = 3;
    for (const entry of [listed]) saw(entry, 'Ready');
    expect(old.figures().startUpSeconds).toBe(30);
    clock.time = 70;
    saw(quick, 'Ready');
    saw(slow, 'Scheduled');
    clock.time = 90;
    saw(slow, 'Ready');
    // A game that is used again has not started again.
    saw(quick, 'Allocated');
    clock.time = 500;
    saw(quick, 'Ready');
    expect(old.figures().startUpSeconds).toBe(90);
    tick();
    expect(fresh.sized()[0].demand.startUpSeconds).toBe(90);
  });

  it("knows an empty Fleet by its last servers' labels, and counts servers that others took", () => {
    const { all, tick } = replicas(1);
    const [replica] = all;
    const entry = { fleet: 'arena' };
    replica.saw(entry, server({ name: 'gs', labels: { game: 'duel' } }), true);
    replica.call({ waitMs: 1 }, { matchLabels: { game: 'duel' } });
    tick();
    expect(replica.figures().waiting).toBe(1);

    const [other] = replicas(1).all;
    for (const state of ['Ready', 'Allocated']) other.saw(entry, server({ name: 'gs', state }), false);
    expect(other.figures().perSecond).toBeGreaterThan(0);
  });

  it("holds a Fleet at its own size, and not at the servers that a rollout's surge has made", () => {
    const fleet = { namespace: 'default', name: 'arena', replicas: 40 };
    const [replica] = replicas(1, { all: () => [fleet], get: () => fleet, isCurrent: () => true }).all;
    expect(replica.sizeOf({ ...ARENA, replicas: 50 }, false)).toBe(40);
  });
});
