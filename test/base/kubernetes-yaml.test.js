import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { filesAt, parseDocuments } from '../../dist/base/parsing/documents.js';
import { parseYamlBody } from '../../dist/base/parsing/yaml-body.js';
import { parseClientPolicy } from '../../dist/net/tls/client-policy.js';
import { writeFiles } from '../support/processes.js';

const read = (yaml, onUnused) => parseDocuments(Buffer.from(`kind: Thing\n${yaml}`), onUnused)[0];

// The results are those of `kubectl label --local -o json`.
describe('a document for Kubernetes', () => {
  it.each([
    ['[y, Yes, ON, n, no, Off, ~, NULL]', [true, true, true, false, false, false, null, null]],
    ['[010, 0o10, -010, 08, 0x1F, 0X1f, 0b101, +5, 1_000, 0x_1]', [8, 8, -8, 8, 31, 31, 5, 5, 1000, 1]],
    ['[1e3, 1., .5, 1_0.5, 9223372036854775807]', [1000, 1, 0.5, 10.5, 9223372036854775807n]],
    ['[1:30, 2020-01-01, 2020-01-01T00:00:00Z]', ['1:30', '2020-01-01', '2020-01-01T00:00:00Z']],
    ['[yEs, _1, ._5, 0x, 1e, 1e400, "yes", =]', ['yEs', '_1', '._5', '0x', '1e', '1e400', 'yes', '=']],
    ['[!!str 010, !!int "010", !!binary aGk=]', ['010', 8, 'hi']],
    ['{y: 1, 010: 2, "n": 3}', { true: 1, 8: 2, n: 3 }],
    ['[&b {p: 1}, {p: 5, <<: *b}, {<<: *b, p: 5}, {<<: [{p: 7}, *b]}]', [{ p: 1 }, { p: 1 }, { p: 5 }, { p: 7 }]],
  ])('has %s as Kubernetes reads it', (yaml, value) => {
    expect(read(`value: ${yaml}`).value).toEqual(value);
  });

  it('keeps the last of a repeated key, and says where that is', () => {
    const notes = [];
    expect(read('a: {x: 1}\na: {z: 2}', (note) => notes.push(note)).a).toEqual({ z: 2 });
    expect(notes).toEqual([expect.stringMatching(/"a".*line 3/)]);
  });

  it('may be a kubeconfig without a kind', () => {
    expect(parseDocuments(Buffer.from('contexts: []\nskip: no\nskip: yes'))[0].skip).toBe(true);
  });

  it('is refused if its aliases have no end', () => {
    const levels = Array.from({ length: 30 }, (_, at) => `a${at + 1}: &a${at + 1} [*a${at}, *a${at}]`);
    expect(() => read(['a0: &a0 x', ...levels].join('\n'))).toThrow('too many values');
    expect(() => read('a: &a [*a]')).toThrow('no anchor before it');
  });
});

it("reads Usher's own formats as YAML 1.2, without repeated keys", () => {
  expect(parseDocuments(Buffer.from('namespace: no'))).toEqual([{ namespace: 'no' }]);
  expect(() => parseClientPolicy(Buffer.from('clients: []\nclients: []'))).toThrow(/unique.*line 2/);
});

it('names a no-break space after a key, in a file and in a body', () => {
  const bytes = Buffer.from('kind: Fleet\nmetadata:\u00a0\n  name: arena\n');
  for (const parse of [parseDocuments, parseYamlBody])
    expect(() => parse(bytes)).toThrow('line 2 has a no-break space (U+00A0)');
});

it('takes a folder for its own YAML and JSON files, in order', () => {
  const dir = writeFiles({ 'c.json': '', 'b.yml': '', 'a.yaml': '', 'notes.md': '', 'a.yaml.bak': '' });
  fs.mkdirSync(path.join(dir, 'old.yaml'));
  expect(filesAt(dir).map((file) => path.basename(file))).toEqual(['a.yaml', 'b.yml', 'c.json']);
  expect(() => filesAt(path.join(dir, 'old.yaml'))).toThrow('the folder has no file');
});
