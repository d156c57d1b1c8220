import { X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import { beforeAll, describe, expect, it } from 'vitest';
import { allows, parseClientPolicy } from '../../dist/net/tls/client-policy.js';
import { identityOf } from '../../dist/net/tls/identity.js';
import { parseCertificates } from '../../dist/net/tls/pem.js';
import { verifyClient } from '../../dist/net/tls/verify-client.js';
import { CA, certificate } from '../support/openssl.js';
import { holds } from '../support/properties.js';

const parsed = (...pairs) => pairs.map(({ cert }) => new X509Certificate(cert));

describe('certificates', () => {
  let root, middle, leaf;
  beforeAll(() => {
    root = certificate('/CN=root', { extensions: CA });
    middle = certificate('/CN=middle', { issuer: root, extensions: CA });
    leaf = certificate('/CN=Zoë', {
      issuer: middle,
      flags: ['-utf8'],
      extensions: ['subjectAltName=DNS:a.test,URI:spiffe://a.test/b,IP:2001:db8::1'],
    });
  });

  it('give a name, alternative names and a fingerprint', () => {
    expect(identityOf(...parsed(leaf))).toEqual({
      commonName: 'Zoë',
      altNames: ['a.test', 'spiffe://a.test/b', '2001:db8::1'],
      fingerprint: expect.stringMatching(/^[0-9a-f]{64}$/),
    });
  });

  const under = (issuerExtensions, options = {}) => {
    const issuer = certificate('/CN=issuer', { issuer: root, extensions: issuerExtensions });
    return [certificate('/CN=client', { issuer, ...options }), issuer];
  };
  const named = (name) => ({ extensions: [`subjectAltName=${name}`] });
  const confined = [
    ...CA,
    'nameConstraints=critical,permitted;DNS:a.test,permitted;IP:192.0.2.0/255.255.255.0,excluded;DNS:x.a.test',
  ];

  it.each([
    ['no certificate', () => [], 'no client certificate'],
    ['a missing intermediate', () => [leaf], 'not from a trusted CA'],
    [
      "a CA that only shares the trusted one's name",
      () => [certificate('/CN=c', { issuer: certificate('/CN=root', { extensions: CA }) }), root],
      'not from a trusted CA',
    ],
    ['an issuer that is itself a client', () => under(['basicConstraints=CA:FALSE']), 'is not a CA'],
    [
      'a server certificate',
      () => under(CA, { extensions: ['extendedKeyUsage=serverAuth'] }),
      'not for client authentication',
    ],
    ['a SHA-1 signature', () => under(CA, { flags: ['-sha1'] }), 'SHA-1'],
    [
      'an unknown critical extension',
      () => under(CA, { extensions: ['1.2.3.4=critical,ASN1:NULL'] }),
      'critical extension',
    ],
    ['a name outside the constraints', () => under(confined, named('DNS:evila.test')), 'may not vouch'],
    ['an excluded name', () => under(confined, named('DNS:b.x.a.test')), 'may not vouch'],
    ['an address outside the constraints', () => under(confined, named('IP:192.0.3.1')), 'may not vouch'],
    [
      'a chain that is too long',
      () => {
        const [second, first] = under(['basicConstraints=CA:TRUE,pathlen:0'], { extensions: CA });
        return [certificate('/CN=deep', { issuer: second }), second, first];
      },
      'so long a chain',
    ],
  ])('are refused for %s', (_case, chain, reason) =>
    expect(verifyClient(parsed(...chain()), parsed(root))).toContain(reason),
  );

  it('are admitted within their constraints and their dates', () => {
    const chain = parsed(...under(confined, named('DNS:b.a.test,IP:192.0.2.7')));
    expect(verifyClient(chain, parsed(root))).toBeUndefined();
    expect(verifyClient(chain, parsed(root), Date.now() + 3 * 86_400_000)).toContain('expired');
    expect(verifyClient(chain, parsed(root), Date.now() - 86_400_000)).toContain('not valid until');
  });

  it('are never admitted under another identity after damage', () => {
    const [intact, issuer] = parsed(leaf, middle);
    holds(fc.nat(intact.raw.length - 1), fc.integer({ min: 1, max: 255 }), (at, bits) => {
      const bytes = Buffer.from(intact.raw);
      bytes[at] ^= bits;
      let damaged;
      try {
        damaged = new X509Certificate(bytes);
      } catch {
        return;
      }
      if (verifyClient([damaged], [issuer]) === undefined)
        expect(identityOf(damaged)).toMatchObject({ commonName: 'Zoë', altNames: identityOf(intact).altNames });
    });
  });

  it('are all read from a bundle, whatever lies between them', () => {
    const part = fc.tuple(
      fc.constantFrom(root, middle, leaf),
      fc.string().map((text) => text.replaceAll('-', '')),
    );
    holds(fc.array(part, { minLength: 1, maxLength: 4 }), fc.constantFrom('\n', '\r\n'), (parts, newline) => {
      const text = parts.map(([{ cert }, noise]) => `${noise}\n${cert}`).join('');
      const serials = (all) => all.map(({ serialNumber }) => serialNumber);
      expect(serials(parseCertificates(text.replaceAll('\n', newline)))).toEqual(
        serials(parsed(...parts.map(([pair]) => pair))),
      );
    });
  });

  it('are never dropped silently from a bundle that was cut short', () => {
    holds(fc.integer({ min: 30, max: middle.cert.length - 2 }), (length) => {
      expect(() => parseCertificates(root.cert + middle.cert.slice(0, length))).toThrow('cut short');
    });
  });
});

describe('a client policy', () => {
  const parse = (value) => parseClientPolicy(Buffer.from(JSON.stringify(value)));

  it('allows exactly what some rule names', () => {
    const [name, namespace] = [fc.constantFrom('a', 'b', '*'), fc.constantFrom('x', 'y')];
    const calls = fc.option(fc.subarray(['Allocate', 'Release'], { minLength: 1 }), { nil: undefined });
    const rule = fc.tuple(
      fc.constantFrom('commonName', 'san'),
      name,
      fc.subarray(['x', 'y', '*'], { minLength: 1 }),
      calls,
    );
    holds(fc.array(rule), name, name, namespace, (rules, commonName, san, wanted) => {
      const policy = parse({
        clients: rules.map(([key, value, namespaces, calls]) => ({ [key]: value, namespaces, calls })),
      });
      const expected = rules.some(
        ([key, value, namespaces, calls = ['Release']]) =>
          ({ commonName, san })[key] === value &&
          namespaces.some((each) => each === '*' || each === wanted) &&
          calls.includes('Release'),
      );
      expect(allows(policy, { commonName, altNames: [san], fingerprint: '' }, ['Release'], wanted)).toBe(expected);
    });
  });

  it.each([
    [{ calls: [] }, 'calls: is empty'],
    [{ calls: null }, 'calls: is empty'],
    [{ calls: '' }, 'calls: must be a list'],
    [{ calls: [null] }, 'must be one of Allocate'],
    [{ calls: ['release'] }, 'must be one of Allocate'],
    [{ namespaces: [] }, 'namespaces: is empty'],
    [{ namespaces: null }, 'namespaces: is empty'],
    [{ namespaces: [null] }, 'namespaces[0]'],
    [{ namespaces: [''] }, 'namespaces[0]'],
    [{ san: '' }, 'needs exactly one of'],
  ])('is refused with %j in a rule', (rule, message) => {
    expect(() => parse({ clients: [{ san: 'a', namespaces: ['*'], ...rule }] })).toThrow(message);
  });

  it('is refused, with a reason, if it is anything else', () => {
    holds(
      fc.oneof(
        fc.jsonValue(),
        fc.jsonValue().map((each) => ({ clients: [each] })),
      ),
      (value) => {
        expect(() => parse(value)).toThrow(/policy|clients/);
      },
    );
  });
});
