// Seeds become manifests, so that they are checked as files are.
import { Field } from '../base/parsing/field.js';
import { readNode, type NodeManifest } from '../dev/manifests/manifests.js';
import { readTemplate, type Template } from '../dev/manifests/template.js';
import { FLEET_LABEL } from '../model/game-server.js';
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
  const given = new Field(seed, 'json', 'server').only(SERVER_FIELDS).get('ports');
  if (Array.isArray(given.value)) throw given.invalid('must give each port by its name, as in { game: 7777 }');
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
  const spec = {
    counters,
    lists,
    ports: Object.entries(ports).map(([name, hostPort]) => ({
      name,
      hostPort,
      portPolicy: hostPort ? 'Static' : 'Dynamic',
    })),
  };
  const manifest = new Field({ metadata, spec, status }, 'json', 'server');
  const template = readTemplate(manifest.get('metadata'), manifest, { unused: () => undefined });
  // A cluster lets this in, but in a test it is a slip.
  for (const [key, { count, capacity }] of template.server.counters) {
    if (count > capacity)
      throw manifest.get('counters').get(key).get('count').invalid(`${count} is above the capacity, ${capacity}`);
  }
  return template;
}

export function nodeFrom(seed: NodeSeed, known: NodeManifest | undefined): NodeManifest {
  new Field(seed, 'json', 'node').only(['name', 'labels', 'ready', 'cordoned']);
  const {
    name,
    labels = Object.fromEntries(known?.labels ?? []),
    ready = known?.ready ?? true,
    cordoned = known?.cordoned,
  } = seed;
  const status = { conditions: [{ type: 'Ready', status: ready }] };
  const node = readNode(
    new Field({ metadata: { name, labels }, spec: { unschedulable: cordoned }, status }, 'json', 'node'),
  );
  return { ...node, addresses: known?.addresses ?? [], taints: known?.taints ?? [] };
}
