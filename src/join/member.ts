// What `usher join` and `usher check` find in one cluster. It changes nothing.
import type {
  V1APIGroupList,
  V1APIResourceList,
  V1ConfigMap,
  V1Deployment,
  V1Pod,
  V1PodSpec,
  V1Service,
} from '../store/kubernetes/stock-objects.js';
import { VERSION } from '../base/version.js';
import { NamedObject } from '../issuer/objects.js';
import { Secrets } from '../issuer/secrets.js';
import { messageOf } from '../protocol/errors.js';
import { ApiClient } from '../store/kubernetes/client/api-client.js';
import type { Connection } from '../store/kubernetes/client/credentials.js';
import { fromKubeconfig } from '../store/kubernetes/client/kubeconfig-connection.js';
import { loadKubeconfig } from '../store/kubernetes/client/kubeconfig.js';
import { forwardPort } from '../store/kubernetes/client/port-forward.js';
import { pathOf } from '../store/kubernetes/objects.js';

export const USER_AGENT = `usher/${VERSION}`;
/** GKE's own comes first, because a cluster there may serve the other too, and nothing would read it. */
const EXPORT_GROUPS = ['net.gke.io', 'multicluster.x-k8s.io'];
const LABEL = 'app.kubernetes.io';

export interface Release {
  readonly namespace: string;
  readonly name: string;
}

export const settingIn = (pod: V1PodSpec | undefined, name: string): string | undefined =>
  pod?.containers[0]?.env?.find((each) => each.name === name)?.value;

export const releaseOf = ({ metadata }: V1Deployment): Release => ({
  namespace: metadata?.namespace ?? '',
  name: metadata?.labels?.[`${LABEL}/instance`] ?? '',
});

export const portOf = (pod: V1PodSpec | undefined, name: string): number | undefined =>
  pod?.containers[0]?.ports?.find((each) => each.name === name)?.containerPort;

/** One cluster, through a kubeconfig context. */
export class Member {
  readonly api: ApiClient;
  readonly secrets: Secrets;

  private constructor(
    readonly context: string,
    readonly connection: Connection,
  ) {
    this.api = new ApiClient(connection, USER_AGENT);
    this.secrets = new Secrets(this.api);
  }

  static async open(kubeconfig: string | undefined, context: string | undefined): Promise<Member> {
    return new Member(context ?? 'current', fromKubeconfig(await loadKubeconfig(kubeconfig, context)));
  }

  read<T>(path: string, what: string): Promise<T | undefined> {
    return new NamedObject<T>(this.api, path, what).read();
  }

  /** The chart's objects of one component. Without a release, those of all. */
  async list<T>(base: string, resource: string, component: string, release?: Partial<Release>): Promise<T[]> {
    const labels = [`${LABEL}/component=${component}`, ...(release?.name ? [`${LABEL}/instance=${release.name}`] : [])];
    const path = `${pathOf(base, resource, release?.namespace ?? '')}?labelSelector=${encodeURIComponent(labels.join())}`;
    return (await this.read<{ items: T[] }>(path, resource))?.items ?? [];
  }

  async allocators(release?: Partial<Release>): Promise<V1Deployment[]> {
    const all = await this.list<V1Deployment>('/apis/apps/v1', 'deployments', 'allocator', release);
    return all.filter(({ spec }) => spec?.template.spec?.containers[0]?.args?.[0] === 'serve');
  }

  /** The Secret that the release's certificates are issued from. Undefined if they are someone else's, or there are none. */
  async caSecretOf(allocator: V1Deployment): Promise<string | undefined> {
    const [issuer] = await this.list<V1Deployment>('/apis/apps/v1', 'deployments', 'issuer', releaseOf(allocator));
    // Under cert-manager, the allocator mounts the CA's own certificate.
    const mounted = allocator.spec?.template.spec?.volumes
      ?.flatMap(({ projected }) => projected?.sources ?? [])
      .find(({ secret }) => secret?.items?.some(({ key, path }) => key === 'tls.crt' && path === 'usher-chart-ca.crt'));
    return settingIn(issuer?.spec?.template.spec, 'CA_SECRET') ?? mounted?.secret?.name;
  }

  /** The files in one of a Pod's volumes, as the API server has them now. */
  async filesIn({ metadata, spec }: V1Pod, volume: string): Promise<Record<string, string | undefined>> {
    const namespace = metadata?.namespace ?? '';
    const { secret, configMap, projected } = spec?.volumes?.find(({ name }) => name === volume) ?? {};
    const sources = projected?.sources ?? [{ secret: secret && { ...secret, name: secret.secretName }, configMap }];
    const files: Record<string, string | undefined> = {};
    for (const source of sources) {
      const { name, items } = source.secret ?? source.configMap ?? {};
      if (name === undefined) continue;
      const stored: Record<string, string | undefined> | undefined = source.secret
        ? (await this.secrets.read(namespace, name)).files
        : (await this.read<V1ConfigMap>(pathOf('/api/v1', 'configmaps', namespace, name), `the ConfigMap ${name}`))
            ?.data;
      Object.assign(files, items ? Object.fromEntries(items.map(({ key, path }) => [path, stored?.[key]])) : stored);
    }
    return files;
  }

  /** Uses a port-forward. A failure of that is named in place of what it causes. */
  async through<T>({ metadata }: V1Pod, port: number, use: (address: string) => Promise<T>): Promise<T> {
    const pod = { namespace: metadata?.namespace ?? '', name: metadata?.name ?? '', port };
    const tunnel = await forwardPort(this.connection, USER_AGENT, pod);
    try {
      return await use(tunnel.address);
    } catch (error) {
      throw tunnel.failure === undefined
        ? error
        : new Error(`the port-forward failed: ${tunnel.failure}`, { cause: error });
    } finally {
      tunnel.close();
    }
  }

  /** The Service that callers dial. */
  async serviceOf(allocator: V1Deployment): Promise<V1Service | undefined> {
    const port = portOf(allocator.spec?.template.spec, 'grpc') ?? portOf(allocator.spec?.template.spec, 'rest');
    const services = await this.list<V1Service>('/api/v1', 'services', 'allocator', releaseOf(allocator));
    return services.find(({ spec }) => spec?.ports?.some(({ targetPort }) => targetPort === port));
  }

  /** Where the cluster serves a kind, as its groups prefer. */
  async findKind(resource: string, groups: readonly string[]) {
    const served = (await this.read<V1APIGroupList>('/apis', 'the API groups'))?.groups ?? [];
    for (const group of groups.flatMap((wanted) => served.filter(({ name }) => name === wanted))) {
      for (const { groupVersion, version } of [group.preferredVersion ?? [], group.versions].flat()) {
        const { resources = [] } = (await this.read<V1APIResourceList>(`/apis/${groupVersion}`, groupVersion)) ?? {};
        if (resources.some(({ name }) => name === resource)) return { apiGroup: group.name, version };
      }
    }
    return undefined;
  }

  findServiceExport() {
    return this.findKind('serviceexports', EXPORT_GROUPS);
  }
}

/** Asks every cluster at once. A failure names its context. */
export const inEach = <Each extends { readonly context: string }, Result>(
  members: readonly Each[],
  ask: (member: Each) => Promise<Result>,
): Promise<Result[]> =>
  Promise.all(
    members.map((member) =>
      ask(member).catch((error: unknown) => {
        throw new Error(`context ${member.context}: ${messageOf(error)}`, { cause: error });
      }),
    ),
  );
