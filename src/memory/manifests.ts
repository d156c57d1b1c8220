import { FLEET_LABEL, idOf, type Address, type ClusterNode } from '../allocation/game-server.js';
import { readDocuments } from '../input/documents.js';
import { Field } from '../input/field.js';
import { readLabels } from '../input/read-request.js';
import { MAX_REPLICAS, readPolicy, type Policy, type Scaling } from './autoscaling.js';
import { namespaceIn, readAddresses, readName, readTemplate, type Template } from './template.js';

const FLEET_FIELDS = ['replicas', 'template', 'scheduling', 'strategy', 'priorities', 'allocationOverflow'];

export interface FleetManifest {
  readonly template: Template;
  /** How many Ready servers it starts with. */
  readonly replicas: number;
  /** Without one, it keeps `replicas` spare. */
  readonly scaling?: Scaling;
}

export interface NodeManifest extends ClusterNode {
  readonly addresses: readonly Address[];
  /** The keys of those that keep Pods away. */
  readonly taints: readonly string[];
}

export interface Manifests {
  readonly fleets: FleetManifest[];
  readonly servers: Template[];
  readonly nodes: NodeManifest[];
  /** Each document that has no effect, with the reason if that is not just its kind. */
  readonly skipped: string[];
}

interface Documents extends Manifests {
  readonly autoscalers: { readonly label: string; readonly fleetId: string; readonly policy: Policy }[];
}

function readFleet(fleet: Field, defaultReplicas: number): FleetManifest {
  const spec = fleet.get('spec').only(FLEET_FIELDS);
  if (spec.get('template').isAbsent) throw spec.get('template').invalid('is required');
  const replicas = spec.get('replicas').isAbsent ? defaultReplicas : Number(spec.get('replicas').natural());
  if (replicas > MAX_REPLICAS) throw spec.get('replicas').invalid(`must be at most ${MAX_REPLICAS}`);
  const template = readTemplate(fleet.get('metadata'), spec.get('template').only(['metadata', 'spec']));
  const { server } = template;
  return {
    template: { ...template, server: { ...server, labels: new Map(server.labels).set(FLEET_LABEL, server.name) } },
    replicas,
  };
}

export function readNode(node: Field): NodeManifest {
  const [metadata, spec, status] = [node.get('metadata'), node.get('spec'), node.get('status')];
  const readiness = status
    .get('conditions')
    .list()
    .find((each) => each.get('type').value === 'Ready');
  const taints = spec
    .get('taints')
    .list()
    .filter((each) => each.get('effect').value !== 'PreferNoSchedule');
  return {
    name: readName(metadata),
    labels: readLabels(metadata.get('labels')),
    // Without quotes, YAML makes a boolean of True.
    ready: [undefined, 'True', true].some((each) => each === readiness?.get('status').value),
    cordoned: spec.get('unschedulable').boolean(),
    addresses: readAddresses(status),
    taints: taints.map((each) => each.get('key').string()),
  };
}

function collect(field: Field, into: Documents, defaultReplicas: number, impliedKind = ''): void {
  const isArray = Array.isArray(field.value);
  const kind = isArray ? 'List' : field.get('kind').string() || impliedKind;
  const label = () => `${kind} ${field.get('metadata').get('name').string()}`.trim();
  if (kind.endsWith('List')) {
    for (const item of (isArray ? field : field.get('items')).list())
      collect(item, into, defaultReplicas, kind.slice(0, -4));
  } else if (kind === 'Fleet') into.fleets.push(readFleet(field, defaultReplicas));
  else if (kind === 'GameServer') into.servers.push(readTemplate(field.get('metadata'), field));
  else if (kind === 'Node') into.nodes.push(readNode(field));
  else if (kind === 'FleetAutoscaler') {
    const spec = field.get('spec');
    const fleetId = idOf({ namespace: namespaceIn(field.get('metadata')), name: spec.get('fleetName').string() });
    into.autoscalers.push({ label: label(), fleetId, policy: readPolicy(spec.get('policy')) });
  } else if (kind) into.skipped.push(label());
  else throw field.get('kind').invalid('is required, such as Fleet or GameServer');
}

function collectAll(documents: readonly unknown[], into: Documents, defaultReplicas: number): Documents {
  for (const [index, document] of documents.entries())
    collect(new Field(document, 'json', `document ${index + 1}`), into, defaultReplicas);
  return into;
}

const noDocuments = (): Documents => ({ fleets: [], servers: [], nodes: [], skipped: [], autoscalers: [] });

function withAutoscalers({ autoscalers, ...manifests }: Documents, defaultReplicas: number): Manifests {
  const { fleets, skipped } = manifests;
  const places = new Map(fleets.map(({ template }, index) => [idOf(template.server), index]));
  for (const { label, fleetId, policy } of autoscalers) {
    const index = places.get(fleetId) ?? -1;
    const fleet = fleets[index];
    if (!fleet || fleet.scaling) {
      skipped.push(`${label} (${fleet ? `Fleet ${fleetId} has one already` : `there is no Fleet ${fleetId}`})`);
      continue;
    }
    const scaling = policy(fleet.template.server);
    if (typeof scaling === 'string') {
      skipped.push(`${label} (${scaling})`);
      // A Fleet that leaves its size to an autoscaler is not meant to stay empty.
      fleets[index] = { ...fleet, replicas: fleet.replicas || defaultReplicas };
    } else fleets[index] = { ...fleet, scaling, replicas: scaling([]) };
  }
  return manifests;
}

export const readManifests = (documents: readonly unknown[], defaultReplicas: number): Manifests =>
  withAutoscalers(collectAll(documents, noDocuments(), defaultReplicas), defaultReplicas);

export function loadManifests(files: readonly string[], defaultReplicas: number): Manifests {
  const all = noDocuments();
  for (const file of files) readDocuments(file, (documents) => collectAll(documents, all, defaultReplicas));
  const manifests = withAutoscalers(all, defaultReplicas);
  const { fleets, servers, nodes, skipped } = manifests;
  if (fleets.length + servers.length === 0) {
    throw new Error(
      `${files.join(', ')}: no Fleet or GameServer found${skipped.length > 0 ? `, only ${skipped.join(', ')}` : ''}`,
    );
  }
  const seen = new Set<string>();
  for (const id of [
    ...fleets.map(({ template }) => `Fleet ${idOf(template.server)}`),
    ...servers.map(({ server }) => `GameServer ${idOf(server)}`),
    ...nodes.map(({ name }) => `Node ${name}`),
  ]) {
    if (seen.has(id)) throw new Error(`${files.join(', ')}: ${id} is defined twice`);
    seen.add(id);
  }
  return manifests;
}

export function builtInManifests(replicas: number): Manifests {
  const spec = {
    ports: [{ name: 'default' }],
    counters: { players: { capacity: 10 } },
    lists: { names: { capacity: 10 } },
  };
  return readManifests([{ kind: 'Fleet', metadata: { name: 'demo' }, spec: { template: { spec } } }], replicas);
}
