// Fleets and GameServerSets, with CRDs that keep whatever they are given.
import { fleetsPath, serverSetsPath } from '../../dist/store/kubernetes/fleet-json.js';

export async function addFleetCrds(cluster, kinds = ['Fleet', 'GameServerSet'], group = 'agones.dev') {
  for (const kind of kinds) {
    const plural = `${kind.toLowerCase()}s`;
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    await cluster.addCrd({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.${group}` },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind, plural },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    });
  }
}

const create = (cluster, path, kind, metadata, spec) =>
  cluster.must('POST', path, { apiVersion: 'agones.dev/v1', kind, metadata, spec });

export const addFleetObject = (cluster, namespace, metadata, spec) =>
  create(cluster, fleetsPath(namespace), 'Fleet', metadata, spec);

export const addServerSet = (cluster, namespace, name, fleet, template) =>
  create(
    cluster,
    serverSetsPath(namespace),
    'GameServerSet',
    { name, labels: { 'agones.dev/fleet': fleet } },
    { template },
  );
