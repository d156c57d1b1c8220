import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { ledgerIn } from '../../dist/ledger/annotations.js';
import { KnownRows } from '../../dist/ledger/known-rows.js';
import { times } from '../support/processes.js';

const PADDING = 'x'.repeat(10_000);
const annotation = (rows, origin = 'a', indent = 0) => JSON.stringify({ origin, rows, padding: PADDING }, null, indent);
const cellsOf = ({ rows }) => rows.map(({ cells }) => cells);

describe('known rows', () => {
  it('are parsed once, while others come and go', () => {
    const known = new KnownRows('rows');
    const [, second, third] = known.parse(annotation([[1], [2], [3], [4]])).rows;
    const later = known.parse(annotation([[2], [3], [4, 'changed'], [5]]));
    expect(cellsOf(later)).toEqual([[2], [3], [4, 'changed'], [5]]);
    expect(later.rows[0]).toBe(second);
    expect(later.rows[1]).toBe(third);
  });

  it('are forgotten once many other ledgers have been read', () => {
    const known = new KnownRows('rows');
    const [first] = known.parse(annotation([[1], [2]])).rows;
    times(100, (index) => known.parse(annotation([[1], [2]], `other-${index}`)));
    expect(known.parse(annotation([[1], [2]])).rows[0]).not.toBe(first);
  });

  it('do not hide that an annotation is malformed', () => {
    const known = new KnownRows('rows');
    const text = annotation([[1], [2]]);
    known.parse(text);
    for (const damaged of ['[1],]', '[1][2]]', '[1],2]'])
      expect(() => known.parse(text.replace('[1],[2]]', damaged))).toThrow();
  });

  it('never change what an annotation says', () => {
    const cell = fc.constantFrom(1, 12, '],[', '"rows":[', [1], [[1], [1]], null);
    const version = fc.tuple(fc.array(fc.array(cell, { maxLength: 2 })), fc.constantFrom('a', 'b'), fc.nat(1));
    const holds = (versions) => {
      const known = new KnownRows('rows');
      for (const each of versions) expect(cellsOf(known.parse(annotation(...each)))).toEqual(each[0]);
    };
    fc.assert(fc.property(fc.array(version, { size: 'medium' }), holds), { seed: 1, numRuns: 60 });
  });
});

describe('a ledger of many keys', () => {
  const GRANTS = 600;
  const numbers = { serial: GRANTS, ended: 0, overtaken: 0, doubted: 0, soleGrants: 0 };
  const read = ({ clients = ['one'], holder = 'first', grantedAt = 1 } = {}) =>
    ledgerIn({
      'usher.dev/grants': JSON.stringify({
        ...{ v: 1, origin: 'o', writers: [], stamp: '', touched: [], ...numbers },
        keyed: times(GRANTS, (index) => [index + 1, `key-${index}`, 'r', [index === 5 ? holder : 'h'], null]),
      }),
      'usher.dev/grant-details': JSON.stringify({
        ...{ v: 1, origin: 'o', clients },
        grants: times(GRANTS, (index) => [index + 1, index === 5 ? grantedAt : 1_800_000_000_000, 0]),
      }),
    }).keyed;

  it('keeps the records that have not changed', () => {
    const [before, after] = [read(), read({ holder: 'second' })];
    expect(after[4]).toBe(before[4]);
  });

  it.each([{ holder: 'second' }, { grantedAt: 2 }, { clients: ['two'] }])('shows a change of %j', (change) => {
    read();
    const { holder = 'first', grantedAt = 1, clients = ['one'] } = change;
    expect(read(change)[5]).toMatchObject({ holders: [holder], grantedAt, client: clients[0] });
  });
});
