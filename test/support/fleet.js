import { Field } from '../../dist/base/parsing/field.js';
import { readRequest } from '../../dist/input/read-request.js';
import { decodeGameServer } from '../../dist/store/kubernetes/game-server-json.js';

export const OWNER = {
  apiVersion: 'agones.dev/v1',
  kind: 'GameServerSet',
  name: 'arena-1',
  uid: '5e5e5e5e-5e5e-5e5e-5e5e-5e5e5e5e5e5e',
  controller: true,
};

/** A GameServer object, as a Fleet leaves it, from a short description. */
export function serverObject({
  name,
  namespace = 'default',
  node = 'node-0',
  labels,
  annotations,
  portless,
  ownerless,
  spec,
  ...status
}) {
  const resources = { cpu: '500m', memory: '512Mi' };
  const container = {
    name: 'game',
    image: 'example.com/game:1',
    resources: { requests: resources, limits: resources },
  };
  return {
    apiVersion: 'agones.dev/v1',
    kind: 'GameServer',
    metadata: {
      name,
      namespace,
      labels: { 'agones.dev/fleet': 'arena', ...labels },
      annotations,
      ownerReferences: ownerless ? undefined : [OWNER],
    },
    spec: {
      container: 'game',
      ports: portless
        ? []
        : [{ name: 'default', portPolicy: 'Dynamic', containerPort: 7654, hostPort: 7001, protocol: 'UDP' }],
      health: { periodSeconds: 5, failureThreshold: 3, initialDelaySeconds: 5 },
      template: { spec: { containers: [container] } },
      ...spec,
    },
    status: {
      state: 'Ready',
      nodeName: node,
      address: '203.0.113.7',
      addresses: [{ type: 'ExternalIP', address: '203.0.113.7' }],
      ports: [{ name: 'default', port: 7001 }],
      ...status,
    },
  };
}

/** The same, in the domain's form. */
export const server = (description) => decodeGameServer(serverObject(description));

export const request = (json = {}) => readRequest(new Field({ namespace: 'default', ...json }, 'json'));

/** Takes a seat on an Allocated server with room, or else opens a Ready one. */
export function seatRequest(extra = {}, matchLabels = {}) {
  const selector = { matchLabels, counters: { players: { minAvailable: 1 } } };
  return {
    gameServerSelectors: [{ ...selector, gameServerState: 'ALLOCATED' }, selector],
    counters: { players: { action: 'Increment', amount: 1 } },
    ...extra,
  };
}

export const seats = (capacity, count = 0) => ({ counters: { players: { count, capacity } } });

/** A seeded generator of numbers in [0, 1). */
export function seeded(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}
