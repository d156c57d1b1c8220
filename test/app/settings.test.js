import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { SERVE_SETTINGS } from '../../dist/app/settings/server-settings.js';
import { boolean, dnsServers, integer, namespaces, readSettings } from '../../dist/app/settings/settings.js';
import { retryAfterMs } from '../../dist/store/kubernetes/client/api-exchange.js';
import { holds } from '../support/properties.js';

describe('settings', () => {
  it('take a whole number exactly when it is in range', () => {
    holds(fc.integer({ min: -20, max: 20 }), fc.constantFrom('', '.5', 'e1', 'x'), (number, suffix) => {
      expect(integer(-1, 9).parse(`${number}${suffix}`)).toBe(
        suffix === '' && number >= -1 && number <= 9 ? number : undefined,
      );
    });
  });

  it('never take other text for a boolean', () => {
    holds(
      fc.stringMatching(/^(?:t|true|f|false|0|1)?[a-z2-9 ]{1,3}$/).filter((text) => !/^(?:t|f|true|false)$/.test(text)),
      (text) => {
        expect(boolean.parse(text)).toBeUndefined();
      },
    );
  });

  it('read a list back, without its spaces and repeats, or refuse it whole', () => {
    const names = fc.array(fc.stringMatching(/^[a-z][a-z0-9]{0,5}$/), { minLength: 1 });
    holds(names, fc.constantFrom(',', ', ', ' ,,'), (all, comma) => {
      expect(namespaces.parse(all.join(comma))).toEqual([...new Set(all)]);
      expect(namespaces.parse([...all, 'Bad'].join(comma))).toBeUndefined();
    });
  });

  it.each(['NAMESPACES', 'CLIENT_POLICY_FILE'])('never take a blank %s for "no limit"', (name) => {
    expect(() => readSettings(SERVE_SETTINGS, () => undefined, { [name]: ' ' })).toThrow('is blank');
    const blankFlag = (each) => (each === name ? '' : undefined);
    expect(() => readSettings(SERVE_SETTINGS, blankFlag, { [name]: 'games' })).toThrow('is blank');
  });

  it('take DNS servers by address only', () => {
    holds(fc.ipV4(), fc.ipV6(), fc.domain(), (v4, v6, name) => {
      const servers = [v4, `${v4}:53`, v6, `[${v6}]:53`];
      expect([dnsServers.parse(servers.join()), dnsServers.parse(`${name}:53`)]).toEqual([servers, undefined]);
    });
  });
});

describe('Retry-After', () => {
  it('is obeyed up to a minute, whatever it says', () => {
    holds(fc.nat(100), (seconds) => expect(retryAfterMs(503, `${seconds}`)).toBe(Math.min(seconds, 60) * 1000));
    holds(
      fc.oneof(
        fc.string(),
        fc.date().map((date) => date.toUTCString()),
      ),
      (header) => {
        const ms = retryAfterMs(429, header);
        expect(ms >= 0 && ms <= 60_000).toBe(true);
      },
    );
  });
});
