// Seeds become manifests, so that they are checked as files are.
import { FLEET_LABEL } from '../allocation/game-server.js';
import { Field } from '../input/field.js';
import { readNode, type NodeManifest } from '../memory/manifests.js';
import { readTemplate, type Template } from '../memory/template.js';
import type { NodeSeed, ServerSeed } from './types.js';

const SERVER_FIELDS = [
  'name',
  'namespace',
  'fleet',
  'labels',
  'annotations',
  'state',
  'nodeName',
  'address',
  'ports',
  'counters',
  'lists',
];

export function templateFrom(seed: ServerSeed, number: number): Template {
  new Field(seed, 'json', 'server').only(SERVER_FIELDS);
  const {
    fleet,
    name = `${fleet ?? 'server'}-${number}`,
    namespace,
    labels,
    annotations,
    ports = { default: 0 },
    counters,
    lists,
    ...status
  } = seed;
  const metadata = { name, namespace, annotations, labels: { ...(fleet && { [FLEET_LABEL]: fleet }), ...labels } };
  const spec = { counters, lists, ports: Object.entries(ports).map(([name, hostPort]) => ({ name, hostPort })) };
  const manifest = new Field({ metadata, spec, status }, 'json', 'server');
  return readTemplate(manifest.get('metadata'), manifest);
}

export function nodeFrom(seed: NodeSeed): NodeManifest {
  new Field(seed, 'json', 'node').only(['name', 'labels', 'ready', 'cordoned']);
  const { name, labels, ready = true, cordoned } = seed;
  const status = { conditions: [{ type: 'Ready', status: ready }] };
  return readNode(new Field({ metadata: { name, labels }, spec: { unschedulable: cordoned }, status }, 'json', 'node'));
}
