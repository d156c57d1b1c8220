import type { V1Pod, V1Secret, V1Service } from '../../store/kubernetes/stock-objects.js';
import { messageOf } from '../../protocol/errors.js';
import { parseBoolean } from '../../base/parsing/boolean.js';
import { OPERATOR_SECRET } from '../../issuer/objects.js';
import type { ApiClient } from '../../store/kubernetes/client/api-client.js';
import { describeReply } from '../../store/kubernetes/client/api-exchange.js';
import { pathOf } from '../../store/kubernetes/objects.js';

const RELEASE_LABEL = 'app.kubernetes.io/instance';
const ALLOCATORS = `?labelSelector=${encodeURIComponent('app.kubernetes.io/component=allocator')}`;
const TIMEOUT_MS = 15_000;

/** One release of the chart. */
export interface Installation {
  readonly pod: { readonly namespace: string; readonly name: string; readonly port: number };
  readonly usesTls: boolean;
  /** What the chart's certificates are issued for. */
  serverName(): Promise<string | undefined>;
  clientFiles(): Promise<Record<'ca' | 'cert' | 'key', string | undefined>>;
}

class Refused extends Error {}

async function get<T>(api: ApiClient, what: string, path: string): Promise<T> {
  const reply = await api.request({ method: 'GET', path, timeoutMs: TIMEOUT_MS }).catch((error: unknown) => {
    throw new Error(`cannot reach the Kubernetes API server: ${messageOf(error)}`, { cause: error });
  });
  if (reply.status === 200) return JSON.parse(reply.text) as T;
  throw new (reply.status === 403 ? Refused : Error)(`cannot read ${what}: ${describeReply(reply)}`);
}

const listOf = async <T>(api: ApiClient, resource: string, namespace: string) =>
  (await get<{ items: T[] }>(api, resource, pathOf('/api/v1', resource, namespace) + ALLOCATORS)).items;

const containerOf = ({ spec }: V1Pod) =>
  spec?.containers.find(({ name, args }) => name === 'allocator' && args?.[0] === 'serve');
const releaseOf = ({ metadata }: V1Pod | V1Service) =>
  `${metadata?.namespace ?? ''}/${metadata?.labels?.[RELEASE_LABEL] ?? ''}`;
const isReady = ({ status }: V1Pod) =>
  status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True');

function deploymentOf({ metadata }: V1Pod): string {
  const replicaSet = metadata?.ownerReferences?.[0]?.name ?? '';
  return replicaSet.slice(0, replicaSet.lastIndexOf('-'));
}

/** `wanted` is a namespace, or namespace/release. Without it, the cluster must have just one release. */
export async function findInstallation(
  api: ApiClient,
  wanted: string | undefined,
  ownNamespace: string,
): Promise<Installation> {
  const [namespace = '', release] = wanted?.split('/') ?? [];
  let where = wanted ? `in ${wanted}` : 'in any namespace';
  const listed = await listOf<V1Pod>(api, 'pods', namespace).catch((error: unknown) => {
    if (namespace || !(error instanceof Refused)) throw error;
    where = `in ${ownNamespace}, and Pods may not be listed everywhere. Pass --installation NAMESPACE`;
    return listOf<V1Pod>(api, 'pods', ownNamespace).catch(() => []);
  });
  const pods = listed.filter((pod) => containerOf(pod) && (release === undefined || releaseOf(pod) === wanted));
  const releases = [...new Set(pods.map(releaseOf))];
  if (releases.length === 0) throw new Error(`there are no Pods of Usher's chart ${where}`);
  if (releases.length > 1)
    throw new Error(`Usher is installed several times. Pass --installation with one of: ${releases.join(', ')}`);

  // One that is not ready can still say why.
  const running = pods.filter(({ status, metadata }) => status?.phase === 'Running' && !metadata?.deletionTimestamp);
  const pod = running.find(isReady) ?? running[0];
  if (!pod) throw new Error(`no Pod of ${releases.join()} is running`);
  const name = pod.metadata?.name ?? '';
  const home = pod.metadata?.namespace ?? '';
  const { ports, env } = containerOf(pod) ?? {};
  const port = ports?.find((each) => each.name === 'grpc')?.containerPort;
  if (port === undefined) throw new Error(`${releases.join()} does not serve gRPC, which this command needs`);

  return {
    pod: { namespace: home, name, port },
    usesTls: parseBoolean(env?.find((each) => each.name === 'DISABLE_TLS')?.value ?? '') !== true,
    async serverName() {
      const services = await listOf<V1Service>(api, 'services', home);
      const servesApi = ({ spec }: V1Service) => spec?.ports?.some(({ targetPort }) => targetPort === port);
      const service = services.find((each) => releaseOf(each) === releaseOf(pod) && servesApi(each));
      return service && `${service.metadata?.name ?? ''}.${home}.svc`;
    },
    async clientFiles() {
      const read = (secret: string) =>
        get<V1Secret>(api, `the Secret ${home}/${secret}`, pathOf('/api/v1', 'secrets', home, secret));
      const [own, matchmakers] = [
        pod.metadata?.annotations?.[OPERATOR_SECRET],
        () => read(`${deploymentOf(pod)}-client`),
      ];
      // Someone may have the right to read only the matchmakers' Secret.
      const { data } = await (own ? read(own).catch(matchmakers) : matchmakers()).catch((error: unknown) => {
        throw new Error(`${messageOf(error)}. To use other certificates, pass --tls-dir`, { cause: error });
      });
      const file = (key: string) => data?.[key] && Buffer.from(data[key], 'base64').toString();
      return { ca: file('ca.crt'), cert: file('tls.crt'), key: file('tls.key') };
    },
  };
}
