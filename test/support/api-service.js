// Usher behind a real API server's aggregator.
import { send } from './http.js';
import { mountSecret, tlsFiles } from './pki.js';
import { base64 } from './policies.js';
import { freePort, until } from './processes.js';
import { startReplica } from './replica.js';

export const GROUP_PATH = '/apis/allocation.agones.dev/v1';
export const API_SERVICE_PATH = '/apis/apiregistration.k8s.io/v1/apiservices/v1.allocation.agones.dev';
export const BACKEND_NAME = 'backend.default.svc';
const SERVICES_PATH = '/api/v1/namespaces/default/services';

export const allocationsPath = (namespace) => `${GROUP_PATH}/namespaces/${namespace}/gameserverallocations`;
export const allocationObject = (spec, metadata) => ({
  apiVersion: 'allocation.agones.dev/v1',
  kind: 'GameServerAllocation',
  metadata,
  spec,
});

export const apiServiceTo = (service, caBundle) => ({
  metadata: { name: 'v1.allocation.agones.dev' },
  spec: {
    group: 'allocation.agones.dev',
    version: 'v1',
    groupPriorityMinimum: 1000,
    versionPriority: 15,
    caBundle,
    service,
  },
});

/** The Role of Kubernetes' own that the Agones chart binds. */
export const readerRole = async (cluster) => ({
  namespace: 'kube-system',
  ...(await cluster.must(
    'GET',
    '/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/roles/extension-apiserver-authentication-reader',
  )),
});

export async function unregisterBackend(cluster) {
  for (const path of [API_SERVICE_PATH, `${SERVICES_PATH}/backend`]) await cluster.api('DELETE', path);
}

/** Without a Service's `spec`, the API server calls this port on loopback, which no endpoint may name. */
export async function registerBackend(cluster, port, spec = { type: 'ExternalName', externalName: '127.0.0.1' }) {
  await unregisterBackend(cluster);
  await cluster.must('POST', SERVICES_PATH, { metadata: { name: 'backend' }, spec });
  await cluster.must(
    'POST',
    API_SERVICE_PATH.replace(/\/[^/]+$/, ''),
    apiServiceTo({ name: 'backend', namespace: 'default', port }, base64(cluster.pki.ca.cert)),
  );
  await until('the APIService', async () => (await cluster.api('GET', GROUP_PATH)).status === 200);
}

/** A token with the rights that the chart grants once the APIService is on. */
export const backendAccount = (cluster, { allocator, ...values } = {}) =>
  cluster.chartAccount({ ...values, allocator: { ...allocator, apiService: { enabled: true } } });

/** A replica with APISERVICE_PORT, behind the API server. */
export async function startBackend(cluster, { env, values, token, ...options } = {}) {
  const apiServicePort = await freePort();
  const replica = await startReplica(cluster, {
    token: token ?? (await backendAccount(cluster, values)),
    env: {
      APISERVICE_PORT: apiServicePort,
      CONTROL_PLANE_TLS_DIR: mountSecret(tlsFiles(cluster.pki.issueServer([BACKEND_NAME, '127.0.0.1']))),
      ...env,
    },
    ...options,
  });
  await registerBackend(cluster, apiServicePort);
  return Object.assign(replica, { apiServicePort });
}

/** Creates a GameServerAllocation through the API server, as a matchmaker's ServiceAccount unless there is a `token`. */
export async function createAllocation(cluster, namespace, body, { query = '', headers, token, ...options } = {}) {
  const authorization = `Bearer ${token ?? (await cluster.matchmakerAccount())}`;
  return send(`https://127.0.0.1:${cluster.port}${allocationsPath(namespace)}${query}`, {
    body,
    ca: cluster.pki.ca.cert,
    headers: { authorization, 'content-type': 'application/json', ...headers },
    ...options,
  });
}
