import { pathOf } from '../../dist/store/kubernetes/objects.js';
import { tlsFiles } from './pki.js';

export const policiesPath = (namespace, name) =>
  pathOf('/apis/multicluster.agones.dev/v1', 'gameserverallocationpolicies', namespace, name);
export const base64 = (text) => Buffer.from(text).toString('base64');

export function addPolicy(cluster, namespace, { name, priority = 1, weight = 1, labels, ...connectionInfo }) {
  return cluster.must('POST', policiesPath(namespace), {
    apiVersion: 'multicluster.agones.dev/v1',
    kind: 'GameServerAllocationPolicy',
    metadata: { name, labels },
    spec: { priority, weight, connectionInfo: { clusterName: name, namespace, ...connectionInfo } },
  });
}

/** Creates or replaces a Secret that holds a client's certificate. */
export async function putClientSecret(cluster, namespace, name, identity) {
  const secret = { metadata: { name }, stringData: tlsFiles(identity) };
  const { status } = await cluster.api('PUT', pathOf('/api/v1', 'secrets', namespace, name), secret);
  if (status !== 200) await cluster.must('POST', pathOf('/api/v1', 'secrets', namespace), secret);
}
