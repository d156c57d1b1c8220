// Reads a GameServer manifest, or a Fleet's template for one.
import { isIP } from 'node:net';
import { quote } from '../../protocol/errors.js';
import type { Field } from '../../base/parsing/field.js';
import { readLabels, readNamespace } from '../../input/read-request.js';
import { settingsIn } from '../../model/ending-rule.js';
import {
  MAX_LIST_CAPACITY,
  FLEET_LABEL,
  RESERVED_PREFIX,
  type Address,
  type Counter,
  type GameServer,
  type List,
} from '../../model/game-server.js';
import { isSubdomain } from '../../model/labels.js';
import type { Scheduling } from '../../model/request.js';
import { readPodTemplate, type PodTemplate } from './pod-template.js';
import { readPort, readPorts, type PortPlan } from './ports.js';
import { choice, type Reading } from './reading.js';

const DEV_ADDRESS = 'agones.dev/dev-address';
const DEFAULT_CAPACITY = 1000n;
const SDK_PORTS = { grpcPort: 9357, httpPort: 9358 };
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
  readonly pod: PodTemplate;
  readonly ports: readonly PortPlan[];
  readonly scheduling: Scheduling;
  readonly health: {
    readonly disabled: boolean;
    readonly periodSeconds: number;
    readonly failureThreshold: number;
    readonly initialDelaySeconds: number;
  };
  readonly sdkPorts: Readonly<typeof SDK_PORTS>;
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

export const readScheduling = (field: Field): Scheduling => choice(field, ['Packed', 'Distributed']);

function readDevAddress(annotations: Field): string {
  const field = annotations.get(DEV_ADDRESS);
  if (!field.isAbsent && !isIP(field.string())) throw field.invalid(`${quote(field.string())} is not an IP address`);
  return field.string();
}

/** To Agones a 0 is as good as no number, and it fills in defaults only where health is checked. */
function readHealth(health: Field, { unused, isRun }: Reading): Template['health'] {
  health.only(['disabled', 'periodSeconds', 'failureThreshold', 'initialDelaySeconds']);
  const disabled = health.get('disabled').boolean();
  if (!disabled && !isRun) unused(health, 'pings are judged only with --run');
  const numberIn = (name: string, otherwise: number) =>
    Number(health.get(name).natural()) || (disabled ? 0 : otherwise);
  return {
    disabled,
    periodSeconds: numberIn('periodSeconds', 5),
    failureThreshold: numberIn('failureThreshold', 3),
    initialDelaySeconds: numberIn('initialDelaySeconds', 5),
  };
}

function readSdkPorts(sdkServer: Field, { unused, isAttached }: Reading): Template['sdkPorts'] {
  unused(sdkServer.only(['logLevel', 'grpcPort', 'httpPort']).get('logLevel'), 'there is no sidecar');
  const portIn = (name: keyof typeof SDK_PORTS) => {
    if (!isAttached) unused(sdkServer.get(name), 'only --attach serves the SDK on fixed ports');
    return readPort(sdkServer.get(name)) || SDK_PORTS[name];
  };
  return { grpcPort: portIn('grpcPort'), httpPort: portIn('httpPort') };
}

function readCounter(field: Field): Counter {
  const capacity = field.only(['count', 'capacity']).get('capacity');
  return { count: field.get('count').natural(), capacity: capacity.isAbsent ? DEFAULT_CAPACITY : capacity.natural() };
}

/** A capacity has no limit here, because that is a value of Agones' chart. */
function readList(field: Field): List {
  const capacity = field.only(['values', 'capacity']).get('capacity');
  return {
    capacity: capacity.isAbsent ? MAX_LIST_CAPACITY : Number(capacity.natural()),
    values: [...new Set(field.get('values').strings())],
  };
}

export function readName(metadata: Field): string {
  const prefix = metadata.get('generateName').string();
  const name = metadata.get('name').string() || (prefix && prefix + Math.random().toString(36).slice(2, 7));
  if (!isSubdomain(name))
    throw metadata.get('name').invalid(name ? `${quote(name)} is not a valid name` : 'is required');
  return name;
}

/** `identity` gives the name and namespace; `body` is a GameServer, or a Fleet's template. */
export function readTemplate(identity: Field, body: Field, reading: Reading): Template {
  const metadata = body.get('metadata');
  const spec = body.get('spec').only(SPEC_FIELDS);
  const status = body.get('status');
  const current = (name: string) => (status.get(name).isAbsent ? spec : status).get(name);
  const annotations = metadata.get('annotations').map((value) => value.string());
  const devAddress = readDevAddress(metadata.get('annotations'));
  const ports = readPorts(spec, status, devAddress !== '', reading);
  const pod = readPodTemplate(spec, reading);
  reading.unused(spec.get('players'), 'player tracking is not served; use a counter or a list');
  reading.unused(spec.get('eviction'), 'nothing is evicted');
  return {
    pod,
    ports,
    scheduling: readScheduling(spec.get('scheduling')),
    health: readHealth(spec.get('health'), reading),
    sdkPorts: readSdkPorts(spec.get('sdkServer'), reading),
    isOutside: devAddress !== '',
    server: {
      namespace: namespaceIn(identity),
      name: readName(identity),
      uid: '',
      version: '',
      state: status.get('state').value === '' ? 'Ready' : status.get('state').enum(STATES),
      generation: 1,
      hasCopiedLedger: false,
      // Ending it loses nothing that a restart does not bring back.
      owner: readLabels(metadata.get('labels')).get(FLEET_LABEL) ?? readName(identity),
      ...settingsIn(Object.fromEntries(annotations)),
      deleting: !metadata.get('deletionTimestamp').isAbsent,
      labels: readLabels(metadata.get('labels')),
      annotations: new Map([...annotations].filter(([key]) => !key.startsWith(RESERVED_PREFIX))),
      nodeName: status.get('nodeName').string() || devAddress || pod.nodeName,
      address: devAddress || status.get('address').string(),
      addresses: readAddresses(status),
      declaresPorts: ports.length > 0,
      ports: ports.map(({ name, port }) => ({ name, port })),
      counters: current('counters').map(readCounter),
      lists: current('lists').map(readList),
      ledger: undefined,
    },
  };
}
