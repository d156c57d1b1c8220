import { filesAt, readDocuments } from '../../base/parsing/documents.js';
import { Field } from '../../base/parsing/field.js';
import { readLabels } from '../../input/read-request.js';
import { idOf, type Address, type ClusterNode } from '../../model/game-server.js';
import { readPolicy, readSyncMs, type FleetView, type Policy } from './autoscaling.js';
import { admitted, readFleet, type FleetManifest } from './fleet-manifest.js';
import { readTaint, type Taint } from './pod-template.js';
import { isEmpty, withoutNulls, type Games, type Reading } from './reading.js';
import { namespaceIn, readAddresses, readName, readTemplate, type Template } from './template.js';
import { UnusedFields } from './unused-fields.js';

const NO_SERVERS: FleetView = { servers: new Map(), allocated: new Map(), removable: () => [] };

export interface ManifestSetup extends Games {
  /** For a Fleet without `replicas`, which on a cluster has none. */
  readonly replicas?: number | undefined;
  /** For an empty Fleet whose autoscaler cannot be followed. */
  readonly standInReplicas: number;
}

export interface NodeManifest extends ClusterNode {
  readonly addresses: readonly Address[];
  /** Those that keep Pods away. */
  readonly taints: readonly Taint[];
}

export interface Manifests {
  readonly fleets: FleetManifest[];
  readonly servers: Template[];
  readonly nodes: NodeManifest[];
  /** Each document or field that has no effect, with the reason if that is not just its kind. */
  readonly skipped: string[];
}

interface Autoscaler {
  readonly label: string;
  readonly fleetId: string;
  readonly policy: Policy;
  readonly syncMs: number;
}

export function readNode(node: Field): NodeManifest {
  const [metadata, spec, status] = [node.get('metadata'), node.get('spec'), node.get('status')];
  const readiness = status
    .get('conditions')
    .list()
    .find((each) => each.get('type').value === 'Ready');
  const taints = spec.get('taints').list();
  return {
    name: readName(metadata),
    labels: readLabels(metadata.get('labels')),
    // Without quotes, YAML makes a boolean of True.
    ready: [undefined, 'True', true].some((each) => each === readiness?.get('status').value),
    cordoned: spec.get('unschedulable').boolean(),
    addresses: readAddresses(status),
    taintKeys: taints.map((each) => each.get('key').string()),
    taints: taints.filter((each) => each.get('effect').value !== 'PreferNoSchedule').map(readTaint),
  };
}

/** Takes in documents one after another, as `kubectl apply` does. */
class Collector {
  readonly skipped: string[] = [];
  private readonly fleets = new Map<string, FleetManifest>();
  private readonly servers = new Map<string, Template>();
  private readonly nodes = new Map<string, NodeManifest>();
  private readonly autoscalers = new Map<string, Autoscaler>();
  private readonly unused = new UnusedFields();

  constructor(private readonly setup: ManifestSetup) {}

  readonly add = (documents: readonly unknown[]): void => {
    for (const [index, document] of documents.entries())
      this.collect(new Field(document, 'json', `document ${index + 1}`));
  };

  finish(): Manifests {
    for (const autoscaler of this.autoscalers.values()) this.attach(autoscaler);
    const [fleets, servers, nodes] = [[...this.fleets.values()], [...this.servers.values()], [...this.nodes.values()]];
    const unplaced = [
      ...fleets.map(({ template }) => ['Fleet', template] as const),
      ...servers.map((template) => ['GameServer', template] as const),
    ].filter(([, { server }]) => !server.nodeName);
    for (const [kind, { scheduling, server }] of unplaced) {
      if (scheduling === 'Distributed' && nodes.length < 2)
        this.unused.add(`${kind} ${server.name}`, 'spec.scheduling', 'give it Nodes to spread its servers over');
    }
    return { fleets, servers, nodes, skipped: [...this.skipped, ...this.unused.lines()] };
  }

  private collect(given: Field, impliedKind = ''): void {
    const isArray = Array.isArray(given.value);
    const kind = isArray ? 'List' : given.get('kind').string() || impliedKind;
    if (kind === '') throw given.get('kind').invalid('is required, such as Fleet or GameServer');
    if (kind.endsWith('List')) {
      for (const item of (isArray ? given : given.get('items')).list()) this.collect(item, kind.slice(0, -4));
      return;
    }
    const metadata = given.get('metadata');
    const label = `${kind} ${metadata.get('name').string() || metadata.get('generateName').string()}`.trim();
    if (!['Fleet', 'GameServer', 'FleetAutoscaler', 'Node'].includes(kind)) {
      this.skipped.push(label);
      return;
    }
    const note = (path: string, why: string) => {
      this.unused.add(label, path.slice(given.path.length + 1), why);
    };
    const object = withoutNulls(given, (path) => {
      note(path, 'Kubernetes drops a key without a value');
    });
    const reading: Reading = {
      ...this.setup,
      unused: (field, why) => {
        if (!isEmpty(field)) note(field.path, why);
      },
    };
    const keep = <T>(all: Map<string, T>, id: string, value: T) => {
      if (all.has(id)) this.skipped.push(`the earlier ${kind} ${id} (it is defined twice, and the last one wins)`);
      all.set(id, value);
    };

    if (kind === 'Fleet') {
      const fleet = readFleet(object, this.setup.replicas ?? 0, reading);
      keep(this.fleets, idOf(fleet.template.server), fleet);
    } else if (kind === 'GameServer') {
      const template = admitted(readTemplate(object.get('metadata'), object, reading));
      keep(this.servers, idOf(template.server), template);
    } else if (kind === 'Node') {
      const node = readNode(object);
      keep(this.nodes, node.name, node);
    } else {
      const [spec, namespace] = [object.get('spec').only(['fleetName', 'policy', 'sync']), namespaceIn(metadata)];
      keep(this.autoscalers, idOf({ namespace, name: readName(metadata) }), {
        label,
        fleetId: idOf({ namespace, name: spec.get('fleetName').string() }),
        policy: readPolicy(spec.get('policy'), reading),
        syncMs: readSyncMs(spec.get('sync')),
      });
    }
  }

  private attach({ label, fleetId, policy, syncMs }: Autoscaler): void {
    const fleet = this.fleets.get(fleetId);
    if (!fleet || fleet.autoscaler) {
      this.skipped.push(`${label} (${fleet ? `Fleet ${fleetId} has one already` : `there is no Fleet ${fleetId}`})`);
      return;
    }
    const scaling = policy(fleet.template.server, fleet.limits);
    if (scaling) {
      const replicas = scaling(NO_SERVERS) ?? fleet.replicas;
      this.fleets.set(fleetId, { ...fleet, autoscaler: { scaling, syncMs }, replicas });
    } else {
      // A Fleet that leaves its size to an autoscaler is not meant to stay empty.
      const replicas = fleet.replicas || this.setup.standInReplicas;
      this.fleets.set(fleetId, { ...fleet, replicas });
      this.skipped.push(`${label} (no policy of it can be followed, so Fleet ${fleetId} stays at ${replicas} servers)`);
    }
  }
}

export function readManifests(documents: readonly unknown[], setup: ManifestSetup): Manifests {
  const collector = new Collector(setup);
  collector.add(documents);
  return collector.finish();
}

/** Each path is a file, a folder, or "-" for standard input. */
export function loadManifests(paths: readonly string[], setup: ManifestSetup): Manifests {
  const collector = new Collector(setup);
  for (const file of paths.flatMap(filesAt)) readDocuments(file, collector.add, (what) => collector.skipped.push(what));
  const manifests = collector.finish();
  const { fleets, servers, skipped } = manifests;
  if (fleets.length + servers.length === 0) {
    throw new Error(
      `${paths.join(', ')}: no Fleet or GameServer found${skipped.length > 0 ? `, only ${skipped.join(', ')}` : ''}`,
    );
  }
  return manifests;
}

export function builtInManifests(replicas: number): Manifests {
  const spec = {
    ports: [{ name: 'default' }],
    counters: { players: { capacity: 10 } },
    lists: { names: { capacity: 10 } },
  };
  const demo = { kind: 'Fleet', metadata: { name: 'demo' }, spec: { replicas, template: { spec } } };
  const manifests = readManifests([demo], { standInReplicas: 0 });
  return { ...manifests, fleets: manifests.fleets.map((fleet) => ({ ...fleet, refills: true })) };
}
