// Reads a GameServer manifest, or a Fleet's template for one.
import { isIP } from 'node:net';
import { quote } from '../allocation/errors.js';
import {
  MAX_LIST_CAPACITY,
  RESERVED_PREFIX,
  type Address,
  type Counter,
  type GameServer,
  type List,
  type StringMap,
} from '../allocation/game-server.js';
import { isSubdomain } from '../allocation/labels.js';
import type { Field } from '../input/field.js';
import { readLabels, readNamespace } from '../input/read-request.js';

const DEV_ADDRESS = 'agones.dev/dev-address';
const DEFAULT_CAPACITY = 1000n;
export const STATES = [
  'Ready',
  'Allocated',
  'Reserved',
  'PortAllocation',
  'Creating',
  'Starting',
  'Scheduled',
  'RequestReady',
  'Shutdown',
  'Error',
  'Unhealthy',
] as const;
const SPEC_FIELDS = [
  'ports',
  'counters',
  'lists',
  'container',
  'health',
  'scheduling',
  'sdkServer',
  'players',
  'eviction',
  'immutableReplicas',
  'template',
];

/** A server that may still lack a node, an address and port numbers. */
export interface Template {
  readonly server: GameServer;
  /** The labels that its Node must have. */
  readonly nodeSelector: StringMap;
  /** The keys of the taints that it tolerates. An empty one stands for all. */
  readonly tolerations: readonly string[];
  /** Its ports that no other server on its node may have. */
  readonly hostPorts: readonly number[];
  /** What its game listens on inside a container, port by port. 0 where the manifest does not say. */
  readonly containerPorts: readonly number[];
  readonly health: {
    readonly disabled: boolean;
    readonly periodSeconds: number;
    readonly failureThreshold: number;
    readonly initialDelaySeconds: number | undefined;
  };
  /** Its game runs on somebody's own machine, at its dev-address. */
  readonly isOutside: boolean;
}

export const namespaceIn = (metadata: Field): string =>
  metadata.get('namespace').isAbsent ? 'default' : readNamespace(metadata.get('namespace'));

export const readAddresses = (status: Field): Address[] =>
  status
    .get('addresses')
    .list()
    .map((each) => ({ type: each.get('type').string(), address: each.get('address').string() }));

function readPort(field: Field): number {
  if (field.natural() > 65535n) throw field.invalid('must be at most 65535');
  return Number(field.natural());
}

function readDevAddress(annotations: Field): string {
  const field = annotations.get(DEV_ADDRESS);
  if (!field.isAbsent && !isIP(field.string())) throw field.invalid(`${quote(field.string())} is not an IP address`);
  return field.string();
}

function readHealth(health: Field): Template['health'] {
  const numberIn = (name: string) => Number(health.get(name).natural());
  return {
    disabled: health.get('disabled').boolean(),
    periodSeconds: numberIn('periodSeconds'),
    failureThreshold: numberIn('failureThreshold'),
    initialDelaySeconds: health.get('initialDelaySeconds').isAbsent ? undefined : numberIn('initialDelaySeconds'),
  };
}

function readCounter(field: Field): Counter {
  const count = field.only(['count', 'capacity']).get('count').natural();
  const capacity = field.get('capacity').isAbsent ? DEFAULT_CAPACITY : field.get('capacity').natural();
  if (count > capacity) throw field.get('count').invalid(`${count} is above the capacity, ${capacity}`);
  return { count, capacity };
}

function readList(field: Field): List {
  const limit = field.only(['values', 'capacity']).get('capacity');
  const capacity = limit.isAbsent ? MAX_LIST_CAPACITY : Number(limit.natural());
  if (capacity > MAX_LIST_CAPACITY) throw limit.invalid(`must be at most ${MAX_LIST_CAPACITY}`);
  return { capacity, values: [...new Set(field.get('values').strings())] };
}

export function readName(metadata: Field): string {
  const prefix = metadata.get('generateName').string();
  const name = metadata.get('name').string() || (prefix && prefix + Math.random().toString(36).slice(2, 7));
  if (!isSubdomain(name))
    throw metadata.get('name').invalid(name ? `${quote(name)} is not a valid name` : 'is required');
  return name;
}

/** `identity` gives the name and namespace; `body` is a GameServer, or a Fleet's template. */
export function readTemplate(identity: Field, body: Field): Template {
  const metadata = body.get('metadata');
  const spec = body.get('spec').only(SPEC_FIELDS);
  const status = body.get('status');
  const current = (name: string) => (status.get(name).isAbsent ? spec : status).get(name);
  const annotations = metadata.get('annotations').map((value) => value.string());
  const declared = spec.get('ports').list();
  const isDirect = (port: Field | undefined) => port?.get('portPolicy').value === 'None';
  const isListed = !status.get('ports').isAbsent;
  const ports = current('ports')
    .list()
    .map((port) => ({
      name: port.get('name').string(),
      port: readPort(port.get(isListed ? 'port' : isDirect(port) ? 'containerPort' : 'hostPort')),
    }));
  const pod = spec.get('template').get('spec');
  const devAddress = readDevAddress(metadata.get('annotations'));
  return {
    nodeSelector: readLabels(pod.get('nodeSelector')),
    tolerations: pod
      .get('tolerations')
      .list()
      .map((each) => each.get('key').string()),
    hostPorts: ports.flatMap(({ port }, index) => (port && !isDirect(declared[index]) ? [port] : [])),
    containerPorts: declared.map((port) => readPort(port.get('containerPort'))),
    health: readHealth(spec.get('health')),
    isOutside: devAddress !== '',
    server: {
      namespace: namespaceIn(identity),
      name: readName(identity),
      uid: '',
      version: '',
      state: status.get('state').value === '' ? 'Ready' : status.get('state').enum(STATES),
      stateSetElsewhere: true,
      ledgerSetElsewhere: false,
      // Ending it loses nothing that a restart does not bring back.
      isOwned: true,
      deleting: !metadata.get('deletionTimestamp').isAbsent,
      labels: readLabels(metadata.get('labels')),
      annotations: new Map([...annotations].filter(([key]) => !key.startsWith(RESERVED_PREFIX))),
      nodeName: status.get('nodeName').string() || devAddress,
      address: devAddress || status.get('address').string(),
      addresses: readAddresses(status),
      declaresPorts: ports.length > 0,
      ports,
      counters: current('counters').map(readCounter),
      lists: current('lists').map(readList),
      ledger: undefined,
    },
  };
}
