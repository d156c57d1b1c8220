import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { annotationsOf, ledgerIn } from '../../dist/ledger/annotations.js';
import { giveBack as giveBackFully } from '../../dist/ledger/give-back.js';
import { grant, pin } from '../../dist/ledger/grants.js';
import { hashCallId, hashKey, hashRequest } from '../../dist/ledger/hash.js';
import { holderFor } from '../../dist/ledger/holders.js';
import { interpret } from '../../dist/ledger/interpret.js';
import { signed } from '../../dist/ledger/ledger.js';
import { decodeLedger, encodeLedger } from '../../dist/ledger/ledger-format.js';
import { standingGrants } from '../../dist/ledger/match.js';
import { LAST_ALLOCATED } from '../../dist/model/game-server.js';
import { request, seatRequest, seats, server } from '../support/fleet.js';
import { times } from '../support/processes.js';
import { anyRequest, anyServer, holds } from '../support/properties.js';

const giveBack = (before, hold) => giveBackFully(before, hold)?.server;
const LONGEST_HOLDER = holderFor('abcdefzzzzz', { callId: 'a', originId: 'b' }).length;
let writes = 0;
const take = (before, json, holder) => {
  const write = { replica: 'usher-0.abcdef', number: ++writes, stamp: new Date(writes).toISOString() };
  const granted = grant(
    before,
    request(json),
    write,
    holder && { keyHash: hashKey(holder), requestHash: 'request1', holder },
  );
  return { ...granted, server: signed(before, granted.server, write) };
};
const lobby = (state, count = 0, values = []) =>
  server({ name: 'a', state, ...seats(10, count), lists: { names: { values, capacity: 10 } } });
const join = (amount, ...addValues) => ({
  counters: { players: { action: 'Increment', amount } },
  lists: { names: { addValues } },
});
const summary = ({ state, counters, lists }) => [
  state,
  Number(counters.get('players').count),
  lists.get('names').values,
];
const byOutsider = (before, afterGap = false, writes = 0) =>
  interpret(
    {
      ...before,
      state: 'Allocated',
      generation: before.generation + writes,
      annotations: new Map([[LAST_ALLOCATED, 'theirs']]),
    },
    before,
    afterGap,
  );

describe('giving a grant back', () => {
  it('shuts a server down only when its last grant since Ready goes', () => {
    const first = take(lobby('Ready'), join(1, 'ann'));
    const second = take(first.server, join(2, 'bo'));
    const withoutFirst = giveBack(second.server, first.hold);
    expect(summary(withoutFirst)).toEqual(['Allocated', 2, ['bo']]);
    expect(giveBack(withoutFirst, second.hold).state).toBe('Shutdown');
  });

  it('reverses only what really changed, and keeps metadata and capacities', () => {
    const json = {
      counters: { players: { action: 'Increment', amount: 5, capacity: 11 } },
      lists: { names: { addValues: ['ann', 'bo'], deleteValues: ['cy', 'di'] } },
    };
    const { server: after, hold } = take(lobby('Allocated', 9, ['ann', 'cy']), {
      ...json,
      metadata: { labels: { map: 'x' } },
    });
    const undone = giveBack(after, hold);
    expect(summary(undone)).toEqual(['Allocated', 9, ['ann', 'cy']]);
    expect([undone.labels.get('map'), undone.counters.get('players').capacity]).toEqual(['x', 11n]);
  });

  it('leaves a list value that a later call also asked for', () => {
    const lost = take(lobby('Allocated'), join(1, 'ann', 'bo'));
    expect(summary(giveBack(take(lost.server, join(1, 'bo')).server, lost.hold))).toEqual(['Allocated', 1, ['bo']]);
  });

  it("never shuts down after someone else's allocation, even if Usher has granted since", () => {
    const lost = take(lobby('Ready'), join(1));
    expect(summary(giveBack(byOutsider(lost.server), lost.hold))).toEqual(['Allocated', 0, []]);
    const later = take(byOutsider(lost.server), join(1));
    expect(giveBack(giveBack(later.server, later.hold), lost.hold).state).toBe('Allocated');
  });

  it('does not touch the next match on a reused server', () => {
    const lost = take(lobby('Ready'), join(1), 'h1');
    const ready = interpret({ ...lost.server, state: 'Ready' }, lost.server, false);
    expect(giveBack(take(ready, join(1)).server, lost.hold)).toBeUndefined();
    const reused = interpret({ ...byOutsider(lost.server), ledger: lost.server.ledger }, ready, false);
    expect([giveBack(reused, lost.hold), reused.ledger.keyed]).toEqual([undefined, []]);
  });

  it('leaves the counts if the server may have been reused during a gap in the watch', () => {
    const lost = take(lobby('Allocated'), join(1));
    expect(summary(giveBack(byOutsider(lost.server, true, 2), lost.hold))).toEqual(['Allocated', 1, []]);
  });

  it('reverses them after such a gap if the status has changed too little for that', () => {
    const lost = take(lobby('Ready'), join(1));
    expect(summary(giveBack(byOutsider(lost.server, true, 1), lost.hold))).toEqual(['Allocated', 0, []]);
  });

  it('is undone once, by what format 1 stores', () => {
    const lost = take(lobby('Ready'), join(1));
    const undone = giveBack(take(lost.server, join(1)).server, lost.hold);
    expect(giveBack({ ...undone, ledger: decodeLedger(encodeLedger(undone.ledger)) }, lost.hold)).toBeUndefined();
  });

  it('leaves a grant that has the same serial in a restored store', () => {
    const snapshot = take(lobby('Allocated'), join(1)).server;
    const lost = take(snapshot, join(1));
    const write = { replica: 'usher-1.ghijkl', number: 1, stamp: 'after the restore' };
    expect(
      giveBack(signed(snapshot, grant(snapshot, request(join(1)), write).server, write), lost.hold),
    ).toBeUndefined();
  });

  it('revives no grant from a ledger that has gone back during a gap in the watch', () => {
    const snapshot = take(lobby('Ready'), join(1), 'h1').server;
    const lost = interpret({ ...take(snapshot, join(1)).server, state: 'Ready' }, undefined, false);
    expect(interpret(snapshot, lost, true).ledger.keyed).toEqual([]);
  });

  it('waits for the last holder of a keyed grant', () => {
    const { server: granted, hold } = take(lobby('Ready'), join(1), 'owner');
    const repeat = { ...hold, holder: 'repeat' };
    const withoutOwner = giveBack(pin(granted, repeat), hold);
    expect([withoutOwner.state, giveBack(withoutOwner, hold), giveBack(withoutOwner, repeat).state]).toEqual([
      'Allocated',
      undefined,
      'Shutdown',
    ]);
  });
});

describe('the stored ledger', () => {
  const FORMAT_1 =
    '{"v":1,"origin":"abcdef1","writers":[["usher-0.abcdef",2]],"serial":2,"ended":0,"opened":true,"overtaken":0,"doubted":0,' +
    '"stamp":"2026-12-25T08:00:00.000123456Z","soleGrants":2,"touched":[[7,2]],' +
    '"keyed":[[2,"keyhash","reqhash",["abcdef1"],[["players","1"],["names",["ann"],[]]]]]}';

  it('opens format 1 whole', () => {
    expect(decodeLedger(FORMAT_1).keyed[0].effects).toEqual({
      counts: [['players', 1n]],
      lists: [['names', ['ann'], []]],
    });
    expect(standingGrants(decodeLedger(FORMAT_1))).toBe(2);
    expect(JSON.parse(encodeLedger(decodeLedger(FORMAT_1)))).toEqual({ ...JSON.parse(FORMAT_1), soleGrants: 0 });
  });

  it("keeps format 1's hashes", () => {
    const json = seatRequest(
      { priorities: [{ key: 'players' }], metadata: { labels: { a: 'b' } }, lists: { l: { addValues: ['x'] } } },
      { mode: 'ctf' },
    );
    const hashes = [
      hashKey('match-1'),
      hashCallId('call-1'),
      hashRequest(request(json), { strict: true }),
      take(lobby('Ready'), join(1, 'ann')).server.ledger.touched,
    ];
    expect(hashes).toMatchInlineSnapshot(`
      [
        "XltDonnwmsoBnS_u",
        "XXljxPRx",
        "oE88B1Zt",
        [
          [
            2668481980,
            1,
          ],
        ],
      ]
    `);
  });

  it('survives being stored, whatever was granted', () => {
    holds(
      anyServer,
      fc.array(fc.tuple(anyRequest, fc.option(fc.string({ minLength: 1 }), { nil: undefined })), { minLength: 1 }),
      (description, calls) => {
        const { ledger } = calls.reduce(
          (before, [json, holder]) => take(before, json, holder).server,
          server(description),
        );
        expect(ledgerIn(annotationsOf(ledger))).toEqual(ledger);
      },
    );
  });

  it('treats any damage as either a valid ledger or none', () => {
    holds(
      fc.nat(FORMAT_1.length),
      fc.nat(12),
      fc.constantFrom('', 'null', '"x"', '-1', '{}', '[]'),
      (at, cut, insert) => {
        const ledger = decodeLedger(FORMAT_1.slice(0, at) + insert + FORMAT_1.slice(at + cut));
        expect(ledger && ledgerIn(annotationsOf(ledger))).toEqual(ledger);
      },
    );
    expect(decodeLedger(FORMAT_1.replace('"v":1', '"v":2'))).toBeUndefined();
  });

  it('remembers the newest 256 keys whose values are gone, within 112 KiB', () => {
    let current = server({ name: 'a', lists: { names: { values: [], capacity: 1000 } } });
    const { lists } = current;
    for (const index of times(400, Number)) {
      const granted = take(
        current,
        { lists: { names: { addValues: [String(index).padEnd(180, 'x')] } } },
        `holder-${index}`.padEnd(LONGEST_HOLDER, '-'),
      );
      current = times(9, (copy) => `${copy}`.padEnd(LONGEST_HOLDER, '-')).reduce(
        (before, holder) => pin(before, { ...granted.hold, holder }),
        granted.server,
      );
      current = signed(current, { ...current, lists }, { replica: String(index).padEnd(70, 'r'), number: 1e9 });
    }
    expect(current.ledger.keyed.map(({ serial }) => serial)).toEqual(times(256, (index) => 145 + index));
    expect(encodeLedger(current.ledger).length).toSatisfy((bytes) => bytes > 50_000 && bytes < 112 * 1024);
  });
});
