import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decodeGameServer } from '../../dist/store/kubernetes/game-server-json.js';
import { parseWithoutTemplate } from '../../dist/store/kubernetes/without-template.js';
import { serverObject } from '../support/fleet.js';

const inOrder = (_key, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;
/** As the API server prints it. */
const print = (object) => JSON.stringify(object, inOrder);
const MARKS = [',"template":{"spec":', '},"status":{"address'];

describe('parsing a GameServer without its Pod template', () => {
  it('drops the template and nothing else, also in a watch event', () => {
    const object = serverObject({ name: 'a' });
    const expected = { ...object, spec: { ...object.spec, template: undefined } };
    expect(parseWithoutTemplate(print(object))).toEqual(expected);
    expect(parseWithoutTemplate(`{"type":"ADDED","object":${print(object)}}`).object).toEqual(expected);
  });

  it.each([
    ['counters that are named like the marks', { counters: { a: { count: 1 }, status: { count: 2 }, template: {} } }],
    ['the marks in an annotation and a list', { annotations: { a: MARKS.join() }, lists: { a: { values: MARKS } } }],
    ['a status without an address', { address: undefined, addresses: undefined }],
    [
      'a status only inside the template',
      { address: undefined, addresses: undefined, spec: { template: { spec: {}, status: { address: 'x' } } } },
    ],
  ])('reads %s', (_name, more) => {
    const object = serverObject({ name: 'a', ...more });
    expect(decodeGameServer(parseWithoutTemplate(print(object)))).toEqual(decodeGameServer(object));
  });

  it('keeps an int64 exact', () => {
    const text = print(serverObject({ name: 'a', counters: { a: { count: 7 } } })).replace(':7}', ':9007199254740993}');
    expect(decodeGameServer(parseWithoutTemplate(text)).counters.get('a').count).toBe(9007199254740993n);
  });

  it('reads the same server whatever the template holds', () => {
    const key = fc.constantFrom('address', 'metadata', 'spec', 'status', 'template');
    const { tree } = fc.letrec((tie) => ({
      tree: fc.dictionary(key, fc.oneof({ maxDepth: 3 }, fc.constantFrom(...MARKS), tie('tree')), { maxKeys: 4 }),
    }));
    const holds = (template, address) => {
      const object = serverObject({ name: 'a', address, addresses: undefined, spec: { template } });
      expect(decodeGameServer(parseWithoutTemplate(print(object)))).toEqual(decodeGameServer(object));
    };
    fc.assert(fc.property(tree, fc.constantFrom('192.0.2.1', undefined), holds), { seed: 1, numRuns: 300 });
  });
});
