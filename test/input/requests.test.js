import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { encodeRequest } from '../../dist/remote/codec/encode-request.js';
import { allocationService } from '../../dist/remote/codec/wire.js';
import { Field } from '../../dist/base/parsing/field.js';
import { readManifests } from '../../dist/dev/manifests/manifests.js';
import { readRequest } from '../../dist/input/read-request.js';
import { Protos } from '../../dist/net/transport/protos.js';
import { request } from '../support/fleet.js';
import { times } from '../support/processes.js';
import { anyRequest, holds, readsOrRefuses } from '../support/properties.js';

const decode = new Protos(['allocation/allocation.proto']).requestReader('allocation.AllocationService', 'Allocate');
const fromBytes = (...bytes) => readRequest(decode(Buffer.from(bytes.flat())));
const serialise = (json) => [
  ...allocationService().Allocate.requestSerialize(encodeRequest({ namespace: 'default', ...json })),
];

/** Any JSON, with keys that a reader knows, so that it gets past the first field. */
const jsonWith = (keys, words) =>
  fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 5 },
      fc.constantFrom(null, true, 1, -1, 1.5, 'a', ...words),
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom(...keys), tie('value'), { maxKeys: 3 }),
    ),
  })).value;

describe('reading a request', () => {
  it('gives the same result over protobuf and JSON', () => {
    holds(anyRequest, (json) => expect(fromBytes(serialise(json))).toEqual(request(json)));
  });

  it('reads or refuses any JSON', () => {
    const keys = [
      'gameServerSelectors',
      'counters',
      'lists',
      'metadata',
      'labels',
      'priorities',
      'key',
      'amount',
      'action',
      'matchLabels',
    ];
    readsOrRefuses(fc.dictionary(fc.constantFrom(...keys), jsonWith(keys, ['Increment'])), request);
  });

  it('reads or refuses any damaged protobuf', () => {
    readsOrRefuses(fc.tuple(anyRequest, fc.nat(), fc.nat(255)), ([json, at, byte]) => {
      const bytes = serialise(json);
      fromBytes(bytes.with(at % bytes.length, byte));
    });
  });

  it('takes a map entry without a value, as Rust clients send it', () => {
    const [selector] = fromBytes(serialise({}), [0x42, 5, 0x22, 3, 0x0a, 1, 0x70]).selectors;
    expect([...selector.counters.keys()]).toEqual(['p']);
  });

  it.each([
    ['a string that overruns the message', [0x0a, 9, 0x61], 'AllocationRequest'],
    ['bad UTF-8', [0x0a, 1, 0xff], 'UTF-8'],
    ['an unknown enum value', [0x0a, 1, 0x61, 0x28, 9], 'scheduling'],
  ])('refuses %s', (_name, bytes, mention) => expect(() => fromBytes(bytes)).toThrow(mention));

  it.each([
    [{ requiredGameServerSelector: { matchLabels: { a: '$' } } }, 'requiredGameServerSelector.matchLabels["a"]'],
    [
      { preferredGameServerSelectors: [{}, { lists: { l: { minAvailable: 3, maxAvailable: 2 } } }] },
      'preferredGameServerSelectors[1].lists["l"].maxAvailable',
    ],
    [{ metaPatch: { labels: { 'usher.dev/x': '' } } }, 'metaPatch.labels'],
    [{ metadata: { labels: JSON.parse('{"__proto__": "x"}') } }, '__proto__'],
    [{ metadata: { labels: { a: 1 } } }, 'must be a string'],
    [{ metadata: { annotations: { a: 'x'.repeat(256 * 1024) } } }, '256 KiB'],
    [
      { gameServerSelectors: [{ matchExpressions: [{ key: 'a', operator: 'Exists', values: ['b'] }] }] },
      'matchExpressions[0].values',
    ],
    [{ gameServerSelectors: times(1001, () => ({})) }, 'the limit is 1000'],
    [
      { gameServerSelectors: [{ matchExpressions: times(1001, () => ({ key: 'a', operator: 'Exists' })) }] },
      'gameServerSelectors[0].matchExpressions: has 1001 terms',
    ],
    [{ priorities: times(101, () => ({ key: 'a' })) }, 'priorities: has 101 priorities; the limit is 100'],
    [{ priorities: [{ key: 'p'.repeat(254) }] }, 'priorities[0]: has 254 characters in its key'],
    [{ lists: { ['l'.repeat(254)]: {} } }, 'the limit is 253'],
    [{ game_server_selectors: [] }, 'did you mean "gameServerSelectors"'],
    [{ counters: { p: { action: 'Increment' } } }, 'counters["p"].amount'],
    [{ namespace: 'a/../b' }, 'namespace'],
  ])('names what is wrong, case %#', (json, mention) => expect(() => request(json)).toThrow(mention));

  it('ignores unknown fields when told to, but not unknown enum values', () => {
    const lenient = (json) => readRequest(new Field({ namespace: 'default', ...json }, 'lenient-json'));
    expect(lenient({ colour: 1, gameServerSelectors: [{ size: 2 }] })).toEqual(request({ gameServerSelectors: [{}] }));
    expect(() => lenient({ scheduling: 'Spread' })).toThrow('scheduling');
  });
});

describe("the client's encoding", () => {
  it.each([
    [{ scheduling: 'packed' }, 'scheduling'],
    [{ counters: { p: { amount: 1.5 } } }, 'counters["p"].amount'],
    [{ counters: { p: { amount: 2 ** 53 } } }, 'bigint'],
    [{ gameServerSelector: [] }, 'gameServerSelector'],
    [{ metadata: { labels: new Map([['a', 'b']]) } }, 'plain object'],
  ])('refuses what protobuf would silently change, case %#', (json, mention) =>
    expect(() => encodeRequest(json)).toThrow(mention),
  );
});

describe('reading manifests', () => {
  it('reads or refuses any document', () => {
    const keys = [
      'spec',
      'template',
      'status',
      'items',
      'ports',
      'counters',
      'lists',
      'replicas',
      'capacity',
      'values',
    ];
    const body = fc.dictionary(fc.constantFrom(...keys), jsonWith(keys, ['Ready']));
    readsOrRefuses(fc.tuple(fc.constantFrom('Fleet', 'GameServer', 'List'), body), ([kind, rest]) =>
      readManifests([{ kind, metadata: { name: 'a' }, ...rest }], { standInReplicas: 1 }),
    );
  });
});
