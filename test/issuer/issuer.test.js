// The issuer's rules, on fake time and Secrets in memory.
import { X509Certificate } from 'node:crypto';
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { Issuer } from '../../dist/issuer/issuer.js';
import { issue } from '../../dist/net/tls/issue.js';
import { caWithSharedKey, sharedKey, tlsFiles } from '../support/pki.js';

const DAY_MS = 86_400_000;
const PLAN = {
  namespace: 'n',
  caSecret: 'ca',
  serverSecret: 'tls',
  serverNames: ['usher.test'],
  clientSecret: 'client',
};

beforeEach(() => vi.useFakeTimers({ toFake: ['Date'] }));
afterEach(() => vi.useRealTimers());
const moveClock = (days) => vi.setSystemTime(Date.now() + days * DAY_MS);

function issuerWith(ownsCa, ca, plan) {
  const stored = { ...(ca && { ca: tlsFiles(ca) }) };
  const secrets = {
    read: async (namespace, name) => ({ namespace, name, metadata: stored[name] && {}, files: stored[name] ?? {} }),
    write: async ({ name }, { files }) => void (stored[name] = files),
  };
  /** Resolves to what was issued and why, or to the problem. */
  async function pass() {
    const issued = {};
    const issuer = new Issuer({ ...PLAN, ownsCa, ...plan }, secrets, (name, reason) => (issued[name] = reason));
    return issuer.pass().then(
      () => issued,
      ({ message }) => message,
    );
  }
  return { stored, pass };
}

const longLivedCa = () => issue({ role: 'ca', commonName: 'root', days: 3650 }, sharedKey('old'));
const forAll = (reason) => ({ ca: reason, tls: reason, client: reason });

it('renews in the last third of their life, and no sooner', async () => {
  const { pass } = issuerWith(true, longLivedCa());
  await pass();
  moveClock(2430);
  expect(await pass()).toEqual({});
  moveClock(10);
  expect([await pass(), await pass()]).toEqual([forAll('it is due for renewal'), {}]);
});

it('repairs what it issued under a clock that was ahead, with the same CA, once', async () => {
  moveClock(1);
  const { pass, stored } = issuerWith(true, longLivedCa());
  await pass();
  const { 'tls.key': key } = stored.ca;
  moveClock(-1);
  expect(await pass()).toEqual(forAll('it is not valid yet'));
  const starts = Object.values(stored).map((files) => Date.parse(new X509Certificate(files['tls.crt']).validFrom));
  expect([Math.max(...starts) < Date.now(), stored.ca['tls.key']]).toEqual([true, key]);
  moveClock(1);
  expect(await pass()).toEqual({});
});

it('replaces nothing under a clock that is years behind', async () => {
  const { pass, stored } = issuerWith(true, longLivedCa());
  await pass();
  const before = { ...stored };
  moveClock(-3650);
  expect([await pass(), stored]).toEqual([expect.stringContaining("check this Node's clock"), before]);
});

it("is not ready while a user's CA is not valid yet", async () => {
  moveClock(1);
  const { pass } = issuerWith(false, longLivedCa());
  moveClock(-1);
  expect(await pass()).toContain('is not valid until');
});

it('moves to a new CA only through an overlap', async () => {
  const [old, next] = [caWithSharedKey('old'), caWithSharedKey('next')];
  const { pass, stored } = issuerWith(false, old);
  const passWith = (...cas) => {
    stored.ca = tlsFiles({ key: cas[0].key, cert: cas.map(({ cert }) => cert).join('') });
    return pass();
  };
  await pass();
  const { tls, client } = stored;
  expect(await passWith(next)).toMatch(/its CA would no longer be trusted.*deleting tls and client/);
  expect(await passWith(next, old)).toContain('its clients have not been given the new CA');
  expect(stored).toMatchObject({ tls, client });

  expect(await passWith(old, next)).toEqual({});
  expect(stored.client).toEqual({ ...client, 'ca.crt': old.cert + next.cert });
  expect(await passWith(next, old)).toEqual({ tls: 'it is from another CA', client: 'it is from another CA' });
  expect([await passWith(next), stored.tls['ca.crt']]).toEqual([{}, next.cert]);
});

it("keeps the allocator's copy of the CA through a swap, beside a server certificate of the user's", async () => {
  const [old, next] = [caWithSharedKey('old'), caWithSharedKey('next')];
  const { pass, stored } = issuerWith(false, old, { serverNames: undefined });
  stored.tls = tlsFiles(caWithSharedKey('server'));
  await pass();
  stored.ca = tlsFiles(next);
  expect([await pass(), stored.client['client-ca.crt']]).toEqual([expect.stringContaining('left as it is'), old.cert]);
  stored.ca = tlsFiles({ ...old, cert: old.cert + next.cert });
  expect([await pass(), stored.client['client-ca.crt']]).toEqual([{}, old.cert + next.cert]);
});

it('starts again from a new CA once the certificates are deleted', async () => {
  const { pass, stored } = issuerWith(false, caWithSharedKey('old'));
  await pass();
  Object.assign(stored, { ca: tlsFiles(caWithSharedKey('next')), tls: undefined, client: undefined });
  expect(await pass()).toEqual({ tls: 'it is missing', client: 'it is missing' });
});
