import { quote } from '../allocation/errors.js';
import {
  FLEET_LABEL,
  idOf,
  MAX_LIST_CAPACITY,
  RESERVED_PREFIX,
  type Counter,
  type GameServer,
  type List,
  type StringMap,
} from '../allocation/game-server.js';
import { isSubdomain } from '../allocation/labels.js';
import { readDocuments } from '../input/documents.js';
import { Field } from '../input/field.js';
import { readLabels, readNamespace } from '../input/read-request.js';

const DEFAULT_CAPACITY = 1000n;
const MAX_REPLICAS = 1_000_000;
const STATES = [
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
const FLEET_FIELDS = ['replicas', 'template', 'scheduling', 'strategy', 'priorities', 'allocationOverflow'];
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
}

export interface Manifests {
  readonly fleets: { readonly template: Template; readonly replicas: number }[];
  readonly servers: Template[];
  /** Objects of other kinds. */
  readonly skipped: string[];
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

function readName(metadata: Field): string {
  const prefix = metadata.get('generateName').string();
  const name = metadata.get('name').string() || (prefix && prefix + Math.random().toString(36).slice(2, 7));
  if (!isSubdomain(name))
    throw metadata.get('name').invalid(name ? `${quote(name)} is not a valid name` : 'is required');
  return name;
}

/** `identity` gives the name and namespace; `body` is a GameServer, or a Fleet's template. */
function readTemplate(identity: Field, body: Field): Template {
  const metadata = body.get('metadata');
  const spec = body.get('spec').only(SPEC_FIELDS);
  const status = body.get('status');
  const current = (name: string) => (status.get(name).isAbsent ? spec : status).get(name);
  const annotations = metadata.get('annotations').map((value) => value.string());
  const declaredPort = (port: Field) =>
    port.get(port.get('portPolicy').value === 'None' ? 'containerPort' : 'hostPort');
  const numberOf = (port: Field) =>
    Number((status.get('ports').isAbsent ? declaredPort(port) : port.get('port')).natural());
  const ports = current('ports').list();
  return {
    nodeSelector: readLabels(spec.get('template').get('spec').get('nodeSelector')),
    server: {
      namespace: identity.get('namespace').isAbsent ? 'default' : readNamespace(identity.get('namespace')),
      name: readName(identity),
      uid: '',
      version: '',
      state: status.get('state').value === '' ? 'Ready' : status.get('state').enum(STATES),
      stateSetElsewhere: true,
      deleting: !metadata.get('deletionTimestamp').isAbsent,
      labels: readLabels(metadata.get('labels')),
      annotations: new Map([...annotations].filter(([key]) => !key.startsWith(RESERVED_PREFIX))),
      nodeName: status.get('nodeName').string(),
      address: status.get('address').string(),
      addresses: status
        .get('addresses')
        .list()
        .map((each) => ({ type: each.get('type').string(), address: each.get('address').string() })),
      declaresPorts: ports.length > 0,
      ports: ports.map((each) => ({ name: each.get('name').string(), port: numberOf(each) })),
      counters: current('counters').map(readCounter),
      lists: current('lists').map(readList),
      ledger: undefined,
    },
  };
}

function readFleet(fleet: Field, defaultReplicas: number): Manifests['fleets'][number] {
  const spec = fleet.get('spec').only(FLEET_FIELDS);
  if (spec.get('template').isAbsent) throw spec.get('template').invalid('is required');
  const replicas = spec.get('replicas').isAbsent ? defaultReplicas : Number(spec.get('replicas').natural());
  if (replicas > MAX_REPLICAS) throw spec.get('replicas').invalid(`must be at most ${MAX_REPLICAS}`);
  const { server, nodeSelector } = readTemplate(fleet.get('metadata'), spec.get('template').only(['metadata', 'spec']));
  const labels = new Map(server.labels).set(FLEET_LABEL, server.name);
  return { template: { server: { ...server, labels }, nodeSelector }, replicas };
}

function collect(field: Field, into: Manifests, defaultReplicas: number, impliedKind = ''): void {
  const isArray = Array.isArray(field.value);
  const kind = isArray ? 'List' : field.get('kind').string() || impliedKind;
  if (kind.endsWith('List')) {
    for (const item of (isArray ? field : field.get('items')).list())
      collect(item, into, defaultReplicas, kind.slice(0, -4));
  } else if (kind === 'Fleet') into.fleets.push(readFleet(field, defaultReplicas));
  else if (kind === 'GameServer') into.servers.push(readTemplate(field.get('metadata'), field));
  else if (kind) into.skipped.push(`${kind} ${field.get('metadata').get('name').string()}`.trim());
  else throw field.get('kind').invalid('is required: Fleet or GameServer');
}

export function readManifests(documents: readonly unknown[], defaultReplicas: number): Manifests {
  const manifests: Manifests = { fleets: [], servers: [], skipped: [] };
  for (const [index, document] of documents.entries()) {
    collect(new Field(document, 'json', `document ${index + 1}`), manifests, defaultReplicas);
  }
  return manifests;
}

export function loadManifests(files: readonly string[], defaultReplicas: number): Manifests {
  const parts = files.map((file) => readDocuments(file, (documents) => readManifests(documents, defaultReplicas)));
  const fleets = parts.flatMap((part) => part.fleets);
  const servers = parts.flatMap((part) => part.servers);
  const skipped = parts.flatMap((part) => part.skipped);
  if (fleets.length + servers.length === 0) {
    throw new Error(
      `${files.join(', ')}: no Fleet or GameServer found${skipped.length > 0 ? `, only ${skipped.join(', ')}` : ''}`,
    );
  }
  for (const [kind, templates] of Object.entries({
    Fleet: fleets.map(({ template }) => template),
    GameServer: servers,
  })) {
    const seen = new Set<string>();
    for (const id of templates.map(({ server }) => idOf(server))) {
      if (seen.has(id)) throw new Error(`${files.join(', ')}: ${kind} ${id} is defined twice`);
      seen.add(id);
    }
  }
  return { fleets, servers, skipped };
}

export function builtInManifests(replicas: number): Manifests {
  const spec = {
    ports: [{ name: 'default' }],
    counters: { players: { capacity: 10 } },
    lists: { names: { capacity: 10 } },
  };
  return readManifests([{ kind: 'Fleet', metadata: { name: 'demo' }, spec: { template: { spec } } }], replicas);
}
