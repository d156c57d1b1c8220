import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { located, publicAddress } from '../../dist/sdk/agent/host-node.js';
import { allocate, end, endReservation, ready, reserve } from '../../dist/sdk/agent/lifecycle.js';
import { decodeServedServer } from '../../dist/sdk/agent/served-server.js';
import { updateList } from '../../dist/sdk/agent/tallies.js';
import { claimsOf } from '../../dist/sdk/agent/tokens.js';
import { frameSplitter } from '../../dist/sdk/relay/grpc-relay.js';
import { serverObject } from '../support/fleet.js';
import { UNSCHEDULED } from '../support/node-scene.js';
import { holds } from '../support/properties.js';

const TYPES = ['ExternalDNS', 'ExternalIP', 'InternalDNS', 'InternalIP'];
const node = () => ({ name: 'n', addresses: [{ type: 'InternalIP', address: '192.0.2.1' }] });
const pod = { addresses: [], ports: [] };
const served = (description) => decodeServedServer(serverObject({ name: 'a', ...description }));
const setting = { readyState: 'Ready', locate: (server) => located(server, pod, node) };

describe("a server's address and ports", () => {
  it('take the first type of address that the Node has, in any order', () => {
    holds(fc.shuffledSubarray(TYPES, { minLength: 1 }), (types) => {
      const addressOf = (type) => `192.0.2.${TYPES.indexOf(type)}`;
      const addresses = [
        { type: 'ExternalIP', address: 'junk' },
        ...types.map((type) => ({ type, address: addressOf(type) })),
      ];
      expect(publicAddress({ addresses })).toBe(addressOf(TYPES.find((type) => types.includes(type))));
    });
  });

  it.each([
    ['the spec', { hostPort: 7001 }, {}, 7001],
    [
      'the Pod',
      { hostPort: 7001 },
      {
        ports: [
          { containerPort: 1, protocol: 'TCP', hostPort: 9 },
          { containerPort: 1, protocol: 'UDP', hostPort: 7002 },
        ],
      },
      7002,
    ],
    ['the container, with no port policy', { portPolicy: 'None', hostPort: 7001 }, {}, 1],
    ['the container, on the host network', {}, { usesHostNetwork: true }, 1],
  ])('take a port from %s', (_source, declared, ofPod, port) => {
    const server = served({ ...UNSCHEDULED, spec: { ports: [{ name: 'p', containerPort: 1, ...declared }] } });
    expect(located(server, { ...pod, ...ofPod }, node).ports).toEqual([{ name: 'p', port }]);
  });

  it('must be known before it is Ready', () => {
    const server = served({ ...UNSCHEDULED, spec: { ports: [{ name: 'p', containerPort: 1 }] } });
    expect(() => ready(setting)(server, server)).toThrow('has no hostPort');
  });
});

describe('UpdateList', () => {
  const update = (server, change) => updateList('names', change)(server, server).lists.get('names');
  const listOf = (capacity) => ({ lists: { names: { capacity, values: [] } } });

  it('goes up to the largest capacity that the CRD has let in', () => {
    expect(update(served(listOf(5000)), { values: ['a'] })).toEqual({ capacity: 5000, values: ['a'] });
    const shrunk = served({ ...listOf(10), spec: listOf(5000) });
    expect(update(shrunk, { capacity: 5000n }).capacity).toBe(5000);
    expect(() => update(shrunk, { capacity: 5001n })).toThrow('from 0 to 5000');
    expect(() => update(served(listOf(10)), { capacity: 1001n })).toThrow('from 0 to 1000');
  });
});

describe('changes of state', () => {
  const anyEdit = fc.constantFrom(
    ready(setting),
    allocate(setting, 'stamp'),
    reserve(setting, 5),
    endReservation(setting, 9),
    end('Shutdown'),
    end('Unhealthy'),
  );

  it('never leave Shutdown or Unhealthy, nor offer a server without an address', () => {
    holds(fc.array(anyEdit), (edits) => {
      const first = served(UNSCHEDULED);
      edits.reduce((before, edit) => {
        const after = edit(before, first);
        if (['Shutdown', 'Unhealthy'].includes(before.state)) expect(after).toBe(before);
        if (['Ready', 'Reserved', 'Allocated'].includes(after.state))
          expect([after.address, after.ports.length]).toEqual(['192.0.2.1', 1]);
        expect(after.reservedUntil !== undefined).toBe(after.state === 'Reserved');
        return after;
      }, first);
    });
  });

  it('do not end a reservation that has become an allocation', () => {
    const server = served({ state: 'Allocated', reservedUntil: new Date(1).toISOString() });
    expect(endReservation(setting, 9)(server, server)).toBe(server);
  });
});

describe('parsers', () => {
  it('find no Pod in a token that names none', () => {
    const jwt = fc.jsonValue().map((payload) => `a.${Buffer.from(JSON.stringify(payload)).toString('base64url')}.c`);
    holds(fc.oneof(fc.string(), jwt), (token) => expect(claimsOf(token)).toBeUndefined());
  });

  it('cut gRPC into whole messages wherever the chunks end', () => {
    holds(fc.array(fc.uint8Array({ maxLength: 20 })), fc.integer({ min: 1, max: 30 }), (messages, size) => {
      const frames = messages.map((bytes) => Buffer.from([0, 0, 0, 0, bytes.length, ...bytes]));
      const stream = Buffer.concat([...frames, Buffer.from([0, 0, 0, 0, 9, 1])]);
      const got = [];
      const push = frameSplitter((frame) => got.push(frame));
      for (let at = 0; at < stream.length; at += size) push(stream.subarray(at, at + size));
      expect(got).toEqual(frames);
    });
  });
});
