import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { formatTarget, parseTarget } from '#client';
import { deadlineOf } from '../../dist/api/deadline.js';
import { UsherError } from '../../dist/protocol/errors.js';
import { parseDocuments } from '../../dist/base/parsing/documents.js';
import { parseDuration } from '../../dist/base/parsing/duration.js';
import { parseExactJson, parseJsonBody } from '../../dist/base/parsing/exact-json.js';
import { Field } from '../../dist/base/parsing/field.js';
import { parseLabelSelector } from '../../dist/input/label-selector.js';
import { readOptions } from '../../dist/input/read-options.js';
import { formatRequirements, matchesLabels, requirement } from '../../dist/model/labels.js';
import { ListSplitter } from '../../dist/store/kubernetes/list-splitter.js';
import { holds, readsOrRefuses } from '../support/properties.js';

const int64 = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n });
const awkwardText = fc.string({ unit: fc.constantFrom(...'"\\{}[]:,\n 1eé日😀', 'items', '12345678901234567890') });

function chunked(bytes, cuts) {
  const at = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  return at.slice(1).map((end, index) => bytes.subarray(at[index], end));
}

describe('durations', () => {
  it('adds up any sequence of parts', () => {
    const part = fc.tuple(fc.nat(50), fc.constantFrom(['ms', 1], ['s', 1000], ['m', 60_000], ['h', 3_600_000]));
    holds(fc.array(part, { minLength: 1, maxLength: 4 }), (parts) => {
      const text = parts.map(([amount, [unit]]) => amount + unit).join('');
      expect(parseDuration(text)).toBe(parts.reduce((sum, [amount, [, ms]]) => sum + amount * ms, 0));
    });
  });

  it('never yields anything that a timer would mishandle', () => {
    holds(fc.string({ unit: fc.constantFrom(...'0199..+-smhnu ') }), (text) => {
      expect(parseDuration(text) ?? 0).toSatisfy((ms) => ms >= 0 && ms < 2 ** 31);
    });
  });

  it.each([
    ['0', 0],
    ['1.5s', 1500],
    ['.5m', 30_000],
    ['1000us', 1],
  ])('reads %s', (text, ms) => expect(parseDuration(text)).toBe(ms));
  it.each(['', '5', '-1s', '1d', '5 s', 's', '1s5', '9999h'])('refuses %j', (text) =>
    expect(parseDuration(text)).toBeUndefined(),
  );

  it('reads grpc-timeout', () => {
    holds(fc.nat(80_000), fc.constantFrom(['S', 1000], ['m', 1]), (amount, [unit, ms]) => {
      expect(deadlineOf({ headers: { 'grpc-timeout': amount + unit }, receivedAt: 7 })).toBe(7 + amount * ms);
    });
    readsOrRefuses(fc.string(), (text) => deadlineOf({ headers: { 'grpc-timeout': text }, receivedAt: 0 }));
    expect(deadlineOf({ headers: {}, receivedAt: 0 })).toBe(30_000);
  });
});

describe('JSON', () => {
  it('keeps every int64 exact, and leaves strings alone', () => {
    holds(int64, awkwardText, (number, text) => {
      const json = `{"text": ${JSON.stringify(text)}, "n": ${number}, "all": [${number}]}`;
      for (const parsed of [parseExactJson(json), parseJsonBody(Buffer.from(json))]) {
        expect([parsed.text, BigInt(parsed.n), BigInt(parsed.all[0])]).toEqual([text, number, number]);
      }
    });
  });

  it('otherwise agrees with JSON.parse', () => {
    holds(
      fc.dictionary(awkwardText, fc.oneof(awkwardText, fc.integer(), fc.dictionary(awkwardText, fc.boolean()))),
      (value) => {
        expect(parseJsonBody(Buffer.from(JSON.stringify(value)))).toEqual(value);
      },
    );
  });

  it('reads or refuses any bytes', () => readsOrRefuses(fc.uint8Array(), parseJsonBody));

  it('refuses a body of a million brackets, and keeps a key named __proto__ a key', () => {
    expect(() => parseJsonBody(Buffer.from('['.repeat(1_000_000)))).toThrow('the body is not valid JSON');
    expect(Object.keys(parseJsonBody(Buffer.from('{"__proto__":{"namespace":"a"}}')))).toEqual(['__proto__']);
  });

  it('refuses a repeated key, however it is spelt', () => {
    expect(() => parseJsonBody(Buffer.from('{"a":{"b":1},"\\u0061":2}'))).toThrow('"a" twice');
  });

  it.each([
    ['1e18', 10n ** 18n],
    ['9.007199254740993e15', 9007199254740993n],
    ['5.0', 5n],
    ['"7"', 7n],
  ])('reads %s as an int64', (text, value) => {
    expect(new Field(parseJsonBody(Buffer.from(`[${text}]`))[0], 'json').int64()).toBe(value);
  });

  it.each(['1.5', '9223372036854775808', '"0x10"', '""', 'true', '[1]', '1e99'])('refuses %s as an int64', (text) => {
    expect(() => new Field(parseJsonBody(Buffer.from(`[${text}]`))[0], 'json', 'amount').int64()).toThrow(/^amount: /);
  });
});

describe('files', () => {
  const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');
  const encodings = [
    Buffer.from,
    (text) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`),
    utf16,
    (text) => utf16(text).swap16(),
  ];

  it('reads the same documents in every encoding', () => {
    holds(fc.array(fc.record({ text: awkwardText, n: int64 })), fc.constantFrom(...encodings), (values, encode) => {
      const text = values.map(({ text, n }) => `---\n{\n\t"text": ${JSON.stringify(text)},\n\t"n": ${n}\n}\n`).join('');
      expect(parseDocuments(encode(text)).map(({ text, n }) => ({ text, n: BigInt(n) }))).toEqual(
        values.map((each) => ({ ...each })),
      );
    });
  });

  it('names the line of a syntax error, and refuses other encodings', () => {
    expect(() => parseDocuments(Buffer.from('a: 1\na: 2\n'))).toThrow(/line 2/);
    expect(() => parseDocuments(Buffer.from('a: é', 'latin1'))).toThrow('not UTF-8');
  });
});

describe('label selectors', () => {
  const word = fc.stringMatching(/^[a-z]([a-z0-9._-]{0,5}[a-z0-9])?$/);
  const key = fc.oneof(
    word,
    word.map((name) => `example.com/${name}`),
  );
  const anyRequirement = fc
    .oneof(
      fc.tuple(key, fc.constantFrom('In', 'NotIn'), fc.array(fc.oneof(word, fc.constant('')), { minLength: 1 })),
      fc.tuple(key, fc.constantFrom('Exists', 'DoesNotExist')),
      fc.tuple(
        key,
        fc.constantFrom('Gt', 'Lt'),
        fc.nat().map((bound) => [String(bound)]),
      ),
    )
    .map((parts) => requirement(...parts));

  it('reads back what it prints, with or without spaces', () => {
    holds(fc.array(anyRequirement), fc.boolean(), (requirements, spaced) => {
      const text = formatRequirements(requirements);
      expect(parseLabelSelector(spaced ? text.replace(/!=|[=,<>]/g, ' $& ') : text, 'f')).toEqual(requirements);
    });
  });

  it('reads or refuses anything', () => {
    readsOrRefuses(fc.string({ unit: fc.constantFrom(...'ab!=<>(), $', ' in ', ' notin ') }), (text) =>
      parseLabelSelector(text, 'f'),
    );
  });

  it.each(['os in (', 'a=b,', 'a===b', '=b', 'a b', 'a>x', 'a=$'])('refuses %j', (text) => {
    expect(() => parseLabelSelector(text, 'field')).toThrow(/^field: /);
  });

  it('compares numbers as Kubernetes does', () => {
    const matches = (cores) => matchesLabels(parseLabelSelector('cores>8,cores<100', 'f'), new Map([['cores', cores]]));
    expect(['8', '16', '100', 'many'].map(matches)).toEqual([false, true, false, false]);
  });
});

describe('headers', () => {
  it('are read or refused by name', () => {
    const names = fc.constantFrom(
      'idempotency-key',
      'usher-wait',
      'usher-strict',
      'usher-node-selector',
      'usher-retry',
    );
    holds(names, fc.string({ maxLength: 300, size: 'max' }), (name, text) => {
      try {
        readOptions({ [name]: text });
      } catch (error) {
        expect([error instanceof UsherError, error.field]).toEqual([true, name]);
      }
    });
    expect(readOptions({ 'idempotency-key': 'k'.repeat(256) }).idempotencyKey).toHaveLength(256);
    expect(() => readOptions({ 'idempotency-key': 'k'.repeat(257) })).toThrow('idempotency-key');
    expect(readOptions({ 'grpc-previous-rpc-attempts': '1' }).isRetry).toBe(true);
  });
});

describe('streams', () => {
  const items = fc.array(fc.record({ text: awkwardText, items: fc.array(fc.record({ deep: awkwardText })) }));

  it('cuts a list into its items wherever the chunks end', () => {
    holds(items, awkwardText, fc.array(fc.nat()), fc.constantFrom(0, 2), (all, text, cuts, indent) => {
      const list = { before: [{ text }], items: all, metadata: { resourceVersion: '7', text } };
      const seen = [];
      const splitter = new ListSplitter((json) => seen.push(JSON.parse(json)));
      for (const chunk of chunked(Buffer.from(JSON.stringify(list, null, indent)), cuts)) splitter.push(chunk);
      expect({ ...splitter.end(), items: seen }).toEqual(list);
    });
  });

  it('notices a list that was cut short', () => {
    holds(items, fc.nat(), (all, cut) => {
      const bytes = Buffer.from(JSON.stringify({ items: all, metadata: {} }));
      const splitter = new ListSplitter(() => {});
      splitter.push(bytes.subarray(0, cut % bytes.length));
      expect(() => splitter.end()).toThrow();
    });
  });
});

describe('addresses', () => {
  it('reads back what it prints', () => {
    holds(fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6()), fc.integer({ min: 1, max: 65535 }), (host, port) => {
      expect(parseTarget(formatTarget({ host, port }))).toEqual({ host, port });
      expect(parseTarget(host)).toEqual({ host, port: 443 });
    });
  });

  it.each(['', 'https://a:1', 'a:0', 'a:65536', 'a:b', 'unix:/run/x', 'a b'])('refuses %j', (text) => {
    expect(() => parseTarget(text)).toThrow('host:port');
  });
});
