import { describe, expect, it } from 'vitest';
import { readOptions } from '../../dist/input/read-options.js';
import { checkAllocateOptions } from '../../dist/remote/codec/check-options.js';
import { headersFor } from '../../dist/remote/codec/headers.js';
import { outlinesOf } from '../../dist/remote/codec/outline.js';
import { encodeRequest } from '../../dist/remote/codec/encode-request.js';
import { Field } from '../../dist/base/parsing/field.js';
import { readRequest } from '../../dist/input/read-request.js';
import { ranksOf } from '../../dist/routing/rank.js';
import { friendsSeedOf, stepsOf } from '../../dist/routing/steps.js';
import { times } from '../support/processes.js';

const read = (text, more) => readOptions({ 'usher-pings': text, ...more });
const regions = (count) => times(count, (index) => `r${index}=1`).join();

describe('usher-pings', () => {
  it.each([
    ['eu=20,us=90;eu=35,us=10', { eu: 35, us: 90 }],
    [' EU West = 20.5 , us=.5 ; euwest=1e1 ; ', { euwest: 20.5 }],
    ['eu=0,EU=7;us=1', {}],
    ['__proto__=3', { ['__proto__']: 3 }],
    [times(1000, () => 'eu=1').join(';'), { eu: 1 }],
  ])("is each region's worst ping: %.40s", (text, expected) => {
    expect([...read(text).pings]).toEqual(Object.entries(expected));
  });

  it.each([
    ['eu=fast', {}, 'usher-pings: player 1 has "eu=fast"'],
    ['eu=1;eu=-1', {}, 'player 2 has "eu=-1"'],
    ['eu=1;;eu=2', {}, 'player 2 has ""'],
    ['', {}, 'player 1 has ""'],
    ['=4', {}, 'player 1 has "=4"'],
    [`eu=${'9'.repeat(400)}`, {}, 'player 1 has'],
    [times(1001, () => 'eu=1').join(';'), {}, '1000 players at most, not 1001'],
    [regions(101), {}, '100 regions at most, not 101'],
    ['eu=1', { 'usher-max-ping': '120ms' }, 'usher-max-ping: must be a number of milliseconds'],
    [undefined, { 'usher-max-ping': '0' }, 'usher-max-ping: needs usher-pings'],
    ['eu=1', { 'usher-clusters': 'eu' }, 'usher-clusters: cannot be used with usher-pings'],
  ])('is refused by name: %.40s %j', (text, more, message) => {
    expect(() => read(text, more)).toThrow(message);
  });

  it.each([
    [
      [
        { EU: 20, us: 1e-7, ap: -1 },
        { eu: 30, us: 0, ap: 5 },
      ],
      { eu: 30, us: 1e-7 },
    ],
    [[{ eu: 1 }, { eu: null }], { '?': 0 }],
  ])('means the same from the client: %j', (pings, expected) => {
    const { pings: heard, maxPingMs } = readOptions(headersFor({ pings, maxPingMs: 0 }).getMap());
    expect([Object.fromEntries(heard), maxPingMs]).toEqual([expected, 0]);
  });

  it.each([[[]], [{ eu: 1 }], [[null]], [[{ eu: '90' }]], [[new Map([['eu', 1]])]], [[{ 'eu=1,us': 2 }]]])(
    'is refused by the client: %j',
    (pings) => {
      expect(() => checkAllocateOptions({ pings })).toThrow(/^pings: /);
    },
  );
});

describe('clusters rank', () => {
  const PLACES = { cloud: ['EU', 2], metal: ['eu', 1], east: ['us', 1], asia: ['ap', 0], spare: ['eu', 2] };
  const placeOf = (name) => ({ region: PLACES[name][0], priority: PLACES[name][1] });

  it.each([
    [undefined, undefined, 'asia 0, metal 1, east 1, cloud 3, spare 3'],
    ['eu=20,us=90,ap=5;eu=1,us=1', undefined, 'metal 0, cloud 1, spare 1, east 3, asia 4'],
    ['eu=20,us=90,ap=91', '90', 'metal 0, east 1, cloud 2, spare 2'],
    ['mars=1', undefined, 'asia 0, metal 1, east 1, cloud 3, spare 3'],
    ['mars=1', '90', ''],
  ])('with the pings %s and at most %s', (text, most, expected) => {
    const ranks = ranksOf(Object.keys(PLACES), placeOf, read(text, { 'usher-max-ping': most }));
    expect(Array.from(ranks, (entry) => entry.join(' ')).join(', ')).toBe(expected);
  });
});

it("the client and a replica find the same steps and friends in a request, whatever a party's size", () => {
  const [room, mode] = [{ room: 'a' }, { key: 'mode', operator: 'NotIn', values: ['y', 'x'] }];
  const requestFor = (minAvailable) => ({
    namespace: 'default',
    gameServerSelectors: [
      { gameServerState: 'ALLOCATED', lists: { players: { containsValue: 'ann', minAvailable } }, matchLabels: room },
      { gameServerState: 'ALLOCATED', matchLabels: room, matchExpressions: [mode] },
      { matchExpressions: [mode, { key: 'room', operator: 'In', values: ['a'] }] },
      {},
    ],
  });
  const [client, replica] = [
    outlinesOf(encodeRequest(requestFor(1))),
    readRequest(new Field(requestFor(3), 'json')).selectors,
  ].map((selectors) => [stepsOf(selectors), friendsSeedOf('default', selectors)]);
  expect(client).toEqual([[0, 1, 1, 2], expect.stringContaining('ann')]);
  expect(replica).toEqual(client);
});
