import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { encodeRequest } from '../../dist/remote/codec/encode-request.js';
import { allocationService } from '../../dist/remote/codec/wire.js';
import { UsherError } from '../../dist/protocol/errors.js';
import { readRequest } from '../../dist/input/read-request.js';
import { hashRequest } from '../../dist/ledger/hash.js';
import { Protos } from '../../dist/net/transport/protos.js';
import { allFailed } from '../../dist/routing/failures.js';
import { orderClusters } from '../../dist/clusters/policies/order.js';
import { forwardedRequest } from '../../dist/clusters/translate.js';
import { request } from '../support/fleet.js';
import { countBy, times } from '../support/processes.js';
import { anyRequest, holds } from '../support/properties.js';

const choices = (rows) =>
  rows.map(([cluster, priority, weight], index) => ({ policy: { name: `p${index}`, cluster, priority, weight } }));
const order = (rows, seed) => orderClusters(choices(rows), seed).map(({ policy }) => policy);
const anyRows = fc.array(fc.tuple(fc.constantFrom('a', 'b', 'c', 'd'), fc.nat(2), fc.nat(3)));

describe('the order of clusters', () => {
  it('has each cluster with a weight once, at its lowest priority', () => {
    holds(anyRows, fc.string(), (rows, seed) => {
      const lowest = {};
      for (const [cluster, priority, weight] of rows)
        if (weight > 0) lowest[cluster] = Math.min(lowest[cluster] ?? 9, priority);
      const ordered = order(rows, seed);
      expect(ordered.map(({ cluster, priority }) => [cluster, priority]).sort()).toEqual(Object.entries(lowest).sort());
      expect(ordered.map(({ priority }) => priority)).toEqual(Object.values(lowest).sort());
      expect(ordered.every(({ weight }) => weight > 0)).toBe(true);
    });
  });

  it('stays the same for a key when another cluster goes', () => {
    holds(anyRows, fc.string(), (rows, seed) => {
      const clusters = (some) => order(some, seed).map(({ cluster }) => cluster);
      expect(clusters(rows.filter(([cluster]) => cluster !== 'a'))).toEqual(
        clusters(rows).filter((cluster) => cluster !== 'a'),
      );
    });
  });

  it("follows each cluster's mean weight", () => {
    const rows = [
      ['a', 1, 100],
      ['a', 1, 20],
      ['b', 1, 30],
      ['c', 1, 10],
    ];
    const firsts = countBy(times(10_000, (index) => order(rows, `match-${index}`)[0].cluster));
    for (const [cluster, percent] of Object.entries({ a: 60, b: 30, c: 10 }))
      expect(Math.abs(firsts[cluster] / 100 - percent)).toBeLessThan(2);
  });
});

describe('a forwarded request', () => {
  const read = new Protos(['allocation/allocation.proto']).requestReader('allocation.AllocationService', 'Allocate');

  it('means the same, in another namespace and with multi-cluster off', () => {
    holds(anyRequest, (json) => {
      const original = request(json);
      const arrived = readRequest(
        read(allocationService().Allocate.requestSerialize(encodeRequest(forwardedRequest(original, 'far')))),
      );
      expect([hashRequest(arrived, {}), arrived.namespace, arrived.policySelector]).toEqual([
        hashRequest(original, {}),
        'far',
        undefined,
      ]);
    });
  });
});

describe('the error when every cluster fails', () => {
  const failure = (label, code) => [{ label }, new UsherError(code, 'x'.repeat(900))];

  it('names each, and is "no capacity" only if each said so', () => {
    const anyFailure = fc.tuple(
      fc.constantFrom('a', 'b', 'c'),
      fc.constantFrom('NO_CAPACITY', 'UNAVAILABLE', 'ABORTED'),
    );
    holds(fc.array(anyFailure, { minLength: 1 }), (rows) => {
      const { code, message } = allFailed(
        rows.map((row) => failure(...row)),
        'all failed',
      );
      const isSoldOut = rows.every(([cluster]) => rows.some((row) => row[0] === cluster && row[1] === 'NO_CAPACITY'));
      expect([code === 'NO_CAPACITY', message.startsWith('there is no available')]).toEqual([isSoldOut, isSoldOut]);
      for (const [cluster] of rows) expect(message.slice(0, 2500)).toContain(`cluster "${cluster}"`);
    });
  });
});
