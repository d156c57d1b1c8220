import { describe, expect, it } from 'vitest';
import { orderByPing } from '#client';
import { orderForKey } from '../../dist/routing/key-order.js';
import { countBy, times } from '../support/processes.js';

describe('orderByPing', () => {
  const players = [
    { eu: 20, us: 90, asia: 200, sa: 40 },
    { eu: 110, us: 30, asia: 180, sa: 90 },
  ];

  it("goes by the worst player's ping, then by the sum, within the cap", () => {
    expect(orderByPing(players)).toEqual(['us', 'sa', 'eu', 'asia']);
    expect([orderByPing(players, { maxPingMs: 90 }), orderByPing(players, { maxPingMs: 50 })]).toEqual([
      ['us', 'sa'],
      [],
    ]);
  });

  it.each([undefined, null, -1, NaN, '12'])('leaves out a cluster for which a player has %j', (us) => {
    expect(orderByPing([...players, { eu: 1, us, constructor: 1 }])).toEqual(['eu']);
  });
});

describe("a key's order of clusters", () => {
  it('is even, is the same in every version, and holds when another cluster leaves', () => {
    const orders = times(3000, (index) =>
      [
        ['eu', 'us', 'asia'],
        ['us', 'eu'],
      ].map((names) =>
        orderForKey(
          names.map((name) => ({ name })),
          `match-${index}`,
        ).map(({ name }) => name),
      ),
    );
    expect(orders.filter(([three, two]) => three.filter((name) => name !== 'asia').join() !== two.join())).toEqual([]);
    expect(countBy(orders, ([[first]]) => first)).toEqual({ eu: 989, us: 982, asia: 1029 });
  });
});
